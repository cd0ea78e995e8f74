// Interposes the calls that take paths, so that programs find our devices in sysfs and
// /dev/infiniband alongside the kernel's.

#include <alloca.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit Next<int(const char*, int, ...)> next_open{"open"};
constinit Next<int(int, const char*, int, ...)> next_openat{"openat"};
constinit Next<FILE*(const char*, const char*)> next_fopen{"fopen"};
constinit Next<DIR*(const char*)> next_opendir{"opendir"};
constinit Next<dirent*(DIR*)> next_readdir{"readdir"};
constinit Next<int(DIR*)> next_closedir{"closedir"};
constinit Next<int(int, const char*, int, unsigned, struct statx*)> next_statx{"statx"};
constinit Next<int(const char*, int)> next_access{"access"};
constinit Next<int(int, const char*, int, int)> next_faccessat{"faccessat"};
constinit Next<int(int, int, int)> next_socket{"socket"};

bool may_be_ours(int folder, const char* path) {
  // libc's headers declare paths as non-null, yet a null path fails with EFAULT. `volatile` keeps
  // the compiler from removing the null check.
  if (const char* volatile unchecked = path; !unchecked || *path == '\0') return false;
  const auto starts_with = [&](const char* prefix) {
    return std::strncmp(path, prefix, std::strlen(prefix)) == 0;
  };
  if (*path != '/') return role_of(folder) == Role::folder;
  return starts_with("/sys/class/infiniband") || starts_with("/dev/infiniband");
}

// Loads the provider from the shim's own directory. It is not inlined, so that its callers need no
// stack space for the path.
[[gnu::noinline]] void load_provider() {
  Dl_info self{};
  dladdr(&hooks, &self);
  const auto folder_length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  // The path is not on the heap, because a call of `free` from within the shim could bypass an
  // allocator that was loaded before the shim.
  const size_t size = folder_length + sizeof "/libverbena-rdmav34.so";
  auto* path = static_cast<char*>(alloca(size));
  (void)std::snprintf(path, size, "%.*s/libverbena-rdmav34.so", folder_length, self.dli_fname);
  if (!dlopen(path, RTLD_NOW))
    dprintf(STDERR_FILENO, "verbena: %s\n", dlerror());  // NOLINT(concurrency-mt-unsafe)
}

int open_ours(int folder, const char* path, int flags) {
  if (!may_be_ours(folder, path)) return not_ours;
  if (!hooks) load_provider();
  return hooks ? call(&Hooks::open, folder, path, flags) : not_ours;
}

// Wraps a descriptor from `open_ours` in a FILE or DIR. Closes the descriptor if that fails.
template <class Wrap>
auto stream_of(int fd, Wrap wrap) {
  const auto stream = fd >= 0 ? wrap(fd) : nullptr;
  if (fd >= 0 && !stream) close(fd);
  return stream;
}

// Implements calls such as stat and access. An emulated path is opened and passed to `ours` as a
// descriptor. For any other path, `theirs` makes the real call.
template <class Ours, class Theirs>
int examine(int folder, const char* path, Ours ours, Theirs theirs) {
  const int fd = open_ours(folder, path, O_PATH | O_CLOEXEC);
  if (fd < 0) return fd == not_ours ? theirs() : -1;
  const os::Uncancellable uncancellable;
  const int result = ours(fd);
  close(fd);
  return result;
}

// Implements stat and its variants. It makes the system call itself, since the functions of glibc
// differ from release to release. Our paths have a constant modification time, because libibverbs
// treats a sysfs directory whose time has changed as a new device.
int status_of(int folder, const char* path, struct stat* status, int flags) {
  const auto ours = [&](int fd) {
    const int result = fstat(fd, status);
    if (result == 0) status->st_mtim = {};
    return result;
  };
  return examine(folder, path, ours, [&] {
    return static_cast<int>(next_syscall(SYS_newfstatat, folder, path, status, flags));
  });
}

mode_t mode_argument(int flags, va_list rest) {
  return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

}  // namespace

VERBENA_INTERPOSE int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  const int fd = open_ours(AT_FDCWD, path, flags);
  return fd != not_ours ? fd : next_open(path, flags, mode);
}
VERBENA_ALIAS_64(open);

VERBENA_INTERPOSE int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  const int fd = open_ours(folder, path, flags);
  return fd != not_ours ? fd : next_openat(folder, path, flags, mode);
}
VERBENA_ALIAS_64(openat);

VERBENA_INTERPOSE FILE* fopen(const char* path, const char* mode) {
  const int fd = open_ours(AT_FDCWD, path, (*mode == 'r' ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
  if (fd == not_ours) return next_fopen(path, mode);
  disown(fd);  // fclose bypasses our close, so drop the role here.
  return stream_of(fd, [&](int ours) { return fdopen(ours, mode); });
}
VERBENA_ALIAS_64(fopen);

VERBENA_INTERPOSE DIR* opendir(const char* path) {
  const int fd = open_ours(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return fd != not_ours ? stream_of(fd, fdopendir) : next_opendir(path);
}

VERBENA_INTERPOSE dirent* readdir(DIR* stream) {
  const int fd = dirfd(stream);
  return role_of(fd) == Role::folder ? call(&Hooks::next_entry, fd) : next_readdir(stream);
}
VERBENA_ALIAS_64(readdir);

VERBENA_INTERPOSE int closedir(DIR* stream) {
  if (DIR* volatile unchecked = stream) disown(dirfd(unchecked));
  return next_closedir(stream);
}

VERBENA_INTERPOSE int stat(const char* path, struct stat* status) noexcept {
  return status_of(AT_FDCWD, path, status, 0);
}
VERBENA_ALIAS_64(stat);

VERBENA_INTERPOSE int lstat(const char* path, struct stat* status) noexcept {
  return status_of(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
VERBENA_ALIAS_64(lstat);

VERBENA_INTERPOSE int fstatat(int folder, const char* path, struct stat* status,
                              int flags) noexcept {
  return status_of(folder, path, status, flags);
}
VERBENA_ALIAS_64(fstatat);

// The names of those three before glibc 2.33.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
VERBENA_INTERPOSE int __xstat(int /*version*/, const char* path, struct stat* status) noexcept {
  return status_of(AT_FDCWD, path, status, 0);
}
VERBENA_ALIAS_64(__xstat);

VERBENA_INTERPOSE int __lxstat(int /*version*/, const char* path, struct stat* status) noexcept {
  return status_of(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
VERBENA_ALIAS_64(__lxstat);

VERBENA_INTERPOSE int __fxstatat(int /*version*/, int folder, const char* path, struct stat* status,
                                 int flags) noexcept {
  return status_of(folder, path, status, flags);
}
VERBENA_ALIAS_64(__fxstatat);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

VERBENA_INTERPOSE int statx(int folder, const char* path, int flags, unsigned mask,
                            struct statx* status) noexcept {
  return examine(
      folder, path, [&](int fd) { return next_statx(fd, "", AT_EMPTY_PATH, mask, status); },
      [&] { return next_statx(folder, path, flags, mask, status); });
}

VERBENA_INTERPOSE int access(const char* path, int mode) noexcept {
  return examine(
      AT_FDCWD, path, [](int /*fd*/) { return 0; }, [&] { return next_access(path, mode); });
}

VERBENA_INTERPOSE int faccessat(int folder, const char* path, int mode, int flags) noexcept {
  return examine(
      folder, path, [](int /*fd*/) { return 0; },
      [&] { return next_faccessat(folder, path, mode, flags); });
}

// Hides the kernel's RDMA netlink service, because libibverbs looks for devices in sysfs only if
// that service is absent. Programs that have not loaded libibverbs, such as iproute2's `rdma`, can
// still use the service.
VERBENA_INTERPOSE int socket(int family, int type, int protocol) noexcept {
  const bool is_hidden = family == AF_NETLINK && protocol == NETLINK_RDMA &&
                         dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  if (!is_hidden) return next_socket(family, type, protocol);
  errno = EPROTONOSUPPORT;
  return -1;
}

}  // namespace verbena::shim
