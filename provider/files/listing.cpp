#include "files/listing.hpp"

#include <unistd.h>

#include <map>

#include "files/files.hpp"
#include "os/directory.hpp"
#include "process/process.hpp"
#include "shim/stand_in.hpp"

namespace verbena::provider::files {

std::shared_ptr<Listing> Listing::of(int fd) {
  Process& process = Process::get();
  auto listing = process.try_find<Listing>(fd);
  if (!listing) process.claim(fd, shim::Role::folder, listing = std::make_shared<Listing>(fd));
  return listing;
}

void Listing::rewind(int fd) { Process::get().claim(fd, shim::Role::folder, nullptr); }

Listing::Listing(int fd) {
  shim::PathBuffer buffer{};
  const shim::Named named = shim::path_of(fd, buffer);
  const std::string path = buffer.data();
  std::map<std::string, std::pair<ino_t, unsigned char>> all{
      {".", {inode_of(path), DT_DIR}}, {"..", {inode_of(path.substr(0, path.rfind('/'))), DT_DIR}}};
  if (named != shim::Named::stand_in) {
    lseek(fd, 0, SEEK_SET);
    os::for_each_entry(fd, [&](const dirent64& entry) {
      all[entry.d_name] = {entry.d_ino, entry.d_type};
    });
  }
  if (const sysfs::Node folder = resolve(path, false).node; folder.type == S_IFDIR)
    for (const auto& [name, node] : folder.entries())
      all.insert({name, {inode_of(fmt::format("{}/{}", path, name)), IFTODT(node.type)}});

  for (const auto& [name, facts] : all) {
    dirent& entry = entries_.emplace_back(
        dirent{facts.first, std::ssize(entries_) + 1, sizeof(dirent), facts.second});
    name.copy(entry.d_name, sizeof entry.d_name - 1);
  }
}

}  // namespace verbena::provider::files
