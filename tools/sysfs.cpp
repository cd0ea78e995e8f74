#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "control/query.hpp"
#include "sysfs/tree.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {
namespace {

namespace fs = std::filesystem;
using provider::sysfs::Node;

// Each file and link is replaced in one step, so that a program may read while the copy is renewed.
// NOLINTNEXTLINE(misc-no-recursion): the tree is ten levels deep.
void write_node(const Node& node, const fs::path& path) {
  if (node.type == S_IFDIR) {
    create_directory(path);
    for (const auto& [name, entry] : node.entries()) write_node(entry, path / name);
    return;
  }
  const fs::path draft = path.parent_path() / ".verbena-draft";
  remove(draft);
  if (node.type == S_IFLNK)
    fs::create_symlink(node.text(), draft);
  else if (!(std::ofstream{draft} << node.text() << std::flush))
    os::fail(fmt::format("write {:?}", path.string()));
  rename(draft, path);
}

}  // namespace

int sysfs(Arguments arguments) {
  const auto request = parse_request(
      arguments, "Copies the device's part of /sys into the FOLDER that follows the flags.");
  if (!request) return 0;
  if (request->command.size() != 1 || request->command.front().empty())
    throw Error{EINVAL, "give one folder after the flags, as in `verbena sysfs /tmp/sys`"};
  const Config config = Config::parse(request->options);
  Port port{config, host_interfaces()};
  const DeviceCounters counters = fabric_counters(fabric::Registry{config.home()});
  const provider::sysfs::Source source{config, [&] { return port; }, [&] { return counters; }};
  const fs::path folder = request->command.front();
  try {
    create_directories(folder);
    write_node(root_of(source).entries().at("sys"), folder);
  } catch (const fs::filesystem_error& error) {
    throw Error{error.code().value(), "cannot write {:?}: {}", error.path1().string(),
                error.code().message()};
  }
  return 0;
}

}  // namespace verbena::tools
