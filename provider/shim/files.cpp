// Interposes the calls that open and read files, so that programs find our devices in sysfs and
// /dev/infiniband alongside the kernel's.

#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "shim/places.hpp"

namespace verbena::shim {
namespace {

constinit Next<int(const char*, int, ...)> next_open{"open"};
constinit Next<int(int, const char*, int, ...)> next_openat{"openat"};
constinit Next<FILE*(const char*, const char*)> next_fopen{"fopen"};
constinit Next<FILE*(const char*, const char*, FILE*)> next_freopen{"freopen"};
constinit Next<ssize_t(int, void*, size_t, off_t)> next_pread{"pread"};
constinit Next<int(FILE*, long, int)> next_fseek{"fseek"};
constinit Next<void(FILE*)> next_rewind{"rewind"};

// Resolves this function at load time, because signal handlers may call it.
[[gnu::constructor]] void look_up_pread() { next_pread.get(); }

mode_t mode_argument(int flags, va_list rest) {
  return needs_mode(flags) ? va_arg(rest, mode_t) : 0;
}

template <class Theirs>
int open_at(int folder, const char* path, int flags, Theirs theirs) {
  if (!may_be_ours(folder, path)) return theirs(folder, path);
  const auto ours = [&](const Place& place) {
    return call(&Hooks::open, place.path.data(), flags);
  };
  const int fd = at_located_path(folder, path, (flags & O_NOFOLLOW) == 0, ours, theirs);
  if (fd >= 0) examine_again(fd);
  return fd;
}

int open_for_stream(const Place& place, const char* mode) {
  const bool writes = *mode != 'r' || std::strchr(mode, '+') != nullptr;
  return call(&Hooks::open, place.path.data(), (writes ? O_RDWR : O_RDONLY) | O_CLOEXEC);
}

}  // namespace

// The role may be stale, because fclose bypasses our close and the number may have been reused.
bool refresh_attribute(int fd, bool is_at_start) {
  PathBuffer path;  // NOLINT(*-member-init): `path_of` fills it.
  const int error = errno;
  const bool is_attribute = path_of(fd, path) == Named::stand_in;
  if (!is_attribute) claim(fd, Role::none);
  if (is_attribute && is_at_start) call(&Hooks::refresh, fd, path.data());
  errno = error;
  return is_attribute;
}

VERBENA_INTERPOSE int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  return open_at(AT_FDCWD, path, flags,
                 [&](int /*folder*/, const char* real) { return next_open(real, flags, mode); });
}
VERBENA_ALIAS_64(open);

VERBENA_INTERPOSE int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  return open_at(folder, path, flags,
                 [&](int in, const char* real) { return next_openat(in, real, flags, mode); });
}
VERBENA_ALIAS_64(openat);

VERBENA_INTERPOSE FILE* fopen(const char* path, const char* mode) {
  const auto ours = [&](const Place& place) {
    const int fd = open_for_stream(place, mode);
    if (role_of(fd) != Role::attribute) disown(fd);  // fclose bypasses our close.
    FILE* stream = fd >= 0 ? fdopen(fd, mode) : nullptr;
    if (fd >= 0 && !stream) close(fd);
    return stream;
  };
  return at_path(AT_FDCWD, path, true, ours,
                 [&](int /*folder*/, const char* real) { return next_fopen(real, mode); });
}
VERBENA_ALIAS_64(fopen);

VERBENA_INTERPOSE FILE* freopen(const char* path, const char* mode, FILE* stream) {
  const auto theirs = [&](int /*folder*/, const char* real) {
    return next_freopen(real, mode, stream);
  };
  const auto ours = [&](const Place& place) {
    const int fd = open_for_stream(place, mode);
    if (fd < 0) return refuse<FILE*>(errno);
    FILE* reopened = theirs(AT_FDCWD, "/dev/null");
    if (reopened) dup2(fd, fileno(reopened));
    close(fd);
    return reopened;
  };
  return at_path(AT_FDCWD, path, true, ours, theirs);
}
VERBENA_ALIAS_64(freopen);

// sysfs makes an attribute's text anew for each read from its start. Monitors rely on that, and
// keep the file open. `read` is in descriptors.cpp.

VERBENA_INTERPOSE ssize_t pread(int fd, void* buffer, size_t size, off_t offset) {
  if (role_of(fd) == Role::attribute) refresh_attribute(fd, offset == 0);
  return next_pread(fd, buffer, size, offset);
}
VERBENA_ALIAS_64(pread);

VERBENA_INTERPOSE int fseek(FILE* stream, long offset, int whence) {
  if (const int fd = stream->_fileno; role_of(fd) == Role::attribute)
    refresh_attribute(fd, offset == 0 && whence == SEEK_SET);
  return next_fseek(stream, offset, whence);
}

VERBENA_INTERPOSE void rewind(FILE* stream) {
  if (const int fd = stream->_fileno; role_of(fd) == Role::attribute) refresh_attribute(fd, true);
  next_rewind(stream);
}

}  // namespace verbena::shim
