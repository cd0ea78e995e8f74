#include "tools/env_format.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <boost/locale/encoding_utf.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "config/option_text.hpp"

namespace verbena::tools {
namespace {

[[noreturn]] void refuse(const char* format, const Variable& variable, const char* reason) {
  throw Error{EINVAL,
              "--format {} cannot hold {}, whose value {}; change the value, or use `verbena run`",
              format, variable.name, reason};
}

// The readers of these files refuse or alter other bytes.
void require_text(const char* format, const Variable& variable) {
  if (boost::locale::conv::utf_to_utf<char>(variable.value) != variable.value)
    refuse(format, variable, "is not UTF-8");
  const auto is_control = [](unsigned char c) {
    return (c < ' ' && c != '\t' && c != '\n') || c == 0x7f;
  };
  if (std::ranges::any_of(variable.value, is_control))
    refuse(format, variable, "has a control character");
}

std::string for_shell(const Variable& variable) {
  std::string quoted;
  for (const char c : variable.value) quoted += c == '\'' ? R"('\'')" : std::string{c};
  return fmt::format("export {}='{}'", variable.name, quoted);
}

std::string for_systemd(const Variable& variable) {
  require_text("systemd", variable);
  std::string quoted;
  for (const char c : variable.value) {
    if (c == '"' || c == '\\' || c == '$' || c == '`') quoted += '\\';
    quoted += c;
  }
  return fmt::format("{}=\"{}\"", variable.name, quoted);
}

// Docker has no quoting: the value is the rest of the line.
std::string for_docker(const Variable& variable) {
  constexpr std::size_t longest_line = (64 << 10) - 2;
  require_text("docker", variable);
  std::string line = variable.name + '=' + variable.value;
  if (line.find('\n') != std::string::npos) refuse("docker", variable, "has a line break");
  if (line.size() > longest_line) refuse("docker", variable, "does not fit in a line of 64 KiB");
  return line;
}

// A value of several lines ends at a delimiter, which the value must not contain.
std::string for_github(const Variable& variable) {
  require_text("github", variable);
  if (variable.value.find('\n') == std::string::npos) return variable.name + '=' + variable.value;
  std::string delimiter = "END";
  while (variable.value.find(delimiter) != std::string::npos) delimiter += '_';
  return fmt::format("{0}<<{1}\n{2}\n{1}", variable.name, delimiter, variable.value);
}

}  // namespace

const EnvFormat& EnvFormat::named(const std::string& name) {
  constexpr auto names = std::to_array<std::string_view>({"sh", "systemd", "docker", "github"});
  static constexpr auto formats = std::to_array<EnvFormat>({{for_shell, Destination::here},
                                                            {for_systemd, Destination::elsewhere},
                                                            {for_docker, Destination::elsewhere},
                                                            {for_github, Destination::here}});
  return formats.at(choose("--format", "format", boost::trim_copy(name), names));
}

}  // namespace verbena::tools
