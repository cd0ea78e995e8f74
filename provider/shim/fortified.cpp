// A program that is built with _FORTIFY_SOURCE calls these, and glibc's would not go on to the
// functions that we interpose. Each makes glibc's check, and has glibc report a failure.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "shim/interpose.hpp"

namespace verbena::shim {

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[noreturn]] void __chk_fail();

VERBENA_INTERPOSE int __open_2(const char* path, int flags) {
  if (needs_mode(flags)) __chk_fail();
  return open(path, flags);
}
VERBENA_ALIAS(__open64_2, __open_2);

VERBENA_INTERPOSE int __openat_2(int folder, const char* path, int flags) {
  if (needs_mode(flags)) __chk_fail();
  return openat(folder, path, flags);
}
VERBENA_ALIAS(__openat64_2, __openat_2);

VERBENA_INTERPOSE ssize_t __read_chk(int fd, void* buffer, size_t size, size_t room) {
  if (size > room) __chk_fail();
  return read(fd, buffer, size);
}

VERBENA_INTERPOSE ssize_t __pread_chk(int fd, void* buffer, size_t size, off_t offset,
                                      size_t room) {
  if (size > room) __chk_fail();
  return pread(fd, buffer, size, offset);
}
VERBENA_ALIAS(__pread64_chk, __pread_chk);

VERBENA_INTERPOSE ssize_t __recv_chk(int fd, void* buffer, size_t size, size_t room, int flags) {
  if (size > room) __chk_fail();
  return recv(fd, buffer, size, flags);
}

VERBENA_INTERPOSE ssize_t __recvfrom_chk(int fd, void* buffer, size_t size, size_t room, int flags,
                                         sockaddr* from, socklen_t* from_size) {
  if (size > room) __chk_fail();
  return recvfrom(fd, buffer, size, flags, from, from_size);
}

VERBENA_INTERPOSE ssize_t __readlink_chk(const char* path, char* target, size_t size,
                                         size_t room) noexcept {
  if (size > room) __chk_fail();
  return readlink(path, target, size);
}

VERBENA_INTERPOSE ssize_t __readlinkat_chk(int folder, const char* path, char* target, size_t size,
                                           size_t room) noexcept {
  if (size > room) __chk_fail();
  return readlinkat(folder, path, target, size);
}

VERBENA_INTERPOSE char* __realpath_chk(const char* path, char* resolved, size_t room) noexcept {
  if (room < PATH_MAX) __chk_fail();
  return realpath(path, resolved);
}

VERBENA_INTERPOSE char* __getcwd_chk(char* buffer, size_t size, size_t room) noexcept {
  if (size > room) __chk_fail();
  return getcwd(buffer, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace verbena::shim
