#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "os/fd.hpp"

namespace verbena::fabric {

// Where a fabric keeps its registry file, and so who can be a member.
struct Home {
  static constexpr std::size_t max_fabric_length = 64;

  // Returns the home for these values of --fabric and --fabric-dir, in this network namespace.
  static Home of(std::string_view fabric, const std::filesystem::path& shared_folder);
  // Returns the prefix that the file names of all of this user's private fabrics share.
  static std::string prefix_of_this_user();

  bool is_shared() const { return !shared_folder.empty(); }
  std::string folder() const { return is_shared() ? shared_folder.native() : "/dev/shm"; }

  // Throws an Error unless this process may write to the shared folder.
  void check_writable() const;
  // Opens the file in the shared folder. If there is none, it makes one that exactly those who may
  // write to the folder can open. Returns an empty Fd if another process was quicker.
  os::Fd open_shared_file() const;

  // The file's name, after a slash. If it is empty, the registry is private to one object.
  std::string name;
  std::filesystem::path shared_folder;  // Empty for a fabric that is private to a user.
  // Shows outsiders how the fabric differs from theirs, as "USER/HASH" or "shared/HASH".
  std::string label;
};

}  // namespace verbena::fabric
