#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "shim/hooks.hpp"

// Our files and folders exist in no file system, so a program that opens or enters one gets a
// stand-in. For a file that is a memfd. For a folder it is an empty one that has been removed
// again, and so cannot be left behind. The stand-in's name holds the path that it stands for. The
// kernel keeps that name through dup, fork, exec and fchdir, and shows it in /proc.

namespace verbena::shim {

inline constexpr std::string_view stand_in_mark = "verbena-sysfs";
inline constexpr char stand_in_separator = ':';  // In place of each slash.

// The number of /dev/null, which stands in for our device nodes.
inline constexpr dev_t null_device = 0x103;

// Turns the target of a link in /proc into the path that it stands for, in place. Returns the new
// length, or 0 if the link does not lead to a stand-in.
inline std::size_t decode_stand_in(char* link, std::size_t length) {
  constexpr std::string_view removed = " (deleted)";
  std::string_view path{link, length};
  const std::size_t mark = path.ends_with(removed) ? path.find(stand_in_mark) : length;
  if (mark >= length) return 0;
  path.remove_prefix(mark + stand_in_mark.size());
  path.remove_suffix(removed.size());
  if (!path.starts_with(stand_in_separator)) return 0;
  for (const char letter : path) *link++ = letter == stand_in_separator ? '/' : letter;
  return path.size();
}

enum class Named : std::uint8_t { unknown, real, stand_in };

// Finds the path of a descriptor, or of the working directory for AT_FDCWD.
inline Named path_of(int fd, PathBuffer& path) {
  constexpr std::string_view descriptors = "/proc/thread-self/fd/";
  std::array<char, 40> link{};
  std::to_chars(std::ranges::copy(descriptors, link.begin()).out, link.end(), fd);
  const long length =
      syscall(SYS_readlinkat, AT_FDCWD, fd == AT_FDCWD ? "/proc/thread-self/cwd" : link.data(),
              path.data(), path.size());
  if (length <= 0 || length == std::ssize(path)) return Named::unknown;
  const std::size_t decoded = decode_stand_in(path.data(), length);
  path[decoded != 0 ? decoded : length] = '\0';
  return decoded != 0 ? Named::stand_in : Named::real;
}

}  // namespace verbena::shim
