#include "tools/subcommand.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include "base/error.hpp"
#include "config/option_text.hpp"

namespace verbena::tools {
namespace {

[[noreturn]] void refuse_flag(CLI::App& app, const std::string& word) {
  std::vector<std::string_view> names;
  for (const CLI::Option* option : app.get_options())
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  const std::string flag = word.substr(0, word.find('='));
  const std::size_t dashes = std::min(flag.find_first_not_of('-'), flag.size());
  throw Error{EINVAL, "unknown flag {:?}, and the nearest is --{}; see `{} --help`", word,
              names[nearest_to(flag.substr(dashes), names)], app.get_name()};
}

// A flag such as --check takes its value only after '='. After a space, the value would be run as
// the command.
void refuse_stray_value(Arguments arguments, const std::vector<std::string>& command) {
  if (command.empty()) return;
  const auto is = [&](const char* word) { return boost::iequals(command.front(), word); };
  const bool precedes_the_command = command.size() > 1 && command[1] == "--";
  const bool is_switch =
      is("on") || is("off") || (precedes_the_command && (is("yes") || is("true")));
  if (!parse_qpn(command.front()) && !is("fatal") && !is_switch) return;
  const std::string_view before = arguments[arguments.size() - command.size() - 1];
  for (const OptionInfo& option : option_table)
    if (option.implied && boost::iequals(before, option.flag))
      throw Error{EINVAL, "{0} takes its value after '=', as in {0}={1}", option.flag,
                  command.front()};
}

}  // namespace

bool parse_or_help(CLI::App& app, Arguments arguments) {
  for (CLI::Option* option : app.get_options()) option->ignore_case();
  app.allow_extras();
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error{EINVAL, "{}; see `{} --help`", error.what(), app.get_name()};
  }

  const std::vector<std::string> rest = app.remaining();
  if (rest.empty() || rest.front() == "--") return true;
  if (rest.front().starts_with('-')) refuse_flag(app, rest.front());
  if (app.get_prefix_command()) return true;
  throw Error{EINVAL, "{:?} is one word too many; see `{} --help`", rest.front(), app.get_name()};
}

std::optional<Request> parse_request(Arguments arguments, const char* description,
                                     const std::function<void(CLI::App&)>& add_own_flags) {
  Request request;
  CLI::App app{description, fmt::format("verbena {}", arguments[0])};
  // Everything from the first word that is not a flag is passed to the command unchanged.
  app.prefix_command();
  if (add_own_flags) add_own_flags(app);
  for (const OptionInfo& option : option_table) {
    std::string& value = request.options.*option.member;
    const std::string help = fmt::format("{} [{}]", option.help, option.variable);
    if (option.implied) {
      app.add_flag(fmt::format("{}{{{}}}", option.flag, option.implied), value, help);
      continue;
    }
    app.add_option(option.flag, value, help)
        ->type_name(option.value_name)
        ->multi_option_policy(option.is_list ? CLI::MultiOptionPolicy::Join
                                             : CLI::MultiOptionPolicy::Throw)
        ->check([](const std::string& given) { return given.empty() ? "needs a value" : ""; });
  }
  if (!parse_or_help(app, arguments)) return std::nullopt;

  request.command = app.remaining();
  refuse_stray_value(arguments, request.command);
  if (!request.command.empty() && request.command.front() == "--")
    request.command.erase(request.command.begin());
  return request;
}

}  // namespace verbena::tools
