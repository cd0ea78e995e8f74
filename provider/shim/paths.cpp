// Discovery: where libibverbs looks for a kernel's devices, it finds verbena0.

#include <dirent.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit Next<int(const char*, int, ...)> next_open{"open64"};
constinit Next<int(int, const char*, int, ...)> next_openat{"openat64"};
constinit Next<DIR*(const char*)> next_opendir{"opendir"};
constinit Next<int(const char*, void*)> next_stat{"stat64"};
constinit Next<int(int, int, int)> next_socket{"socket"};

// What follows `prefix`, or null.
const char* after(const char* prefix, const char* path) {
  // libc promises the compiler that no path is null, but answers EFAULT for one that is.
  const char* volatile unchecked = path;
  const size_t length = std::strlen(prefix);
  return unchecked && std::strncmp(path, prefix, length) == 0 ? path + length : nullptr;
}

// Our sysfs lies beside this library. Kept out of line, so that other calls need no large frame.
template <class Call>
[[gnu::noinline]] auto call_with_our_sysfs(const char* path, Call call) {
  Dl_info self{};
  dladdr(&hooks, &self);
  const auto folder_length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  std::array<char, PATH_MAX + 1> ours{};  // One more, so that what is cut short is too long.
  (void)std::snprintf(ours.data(), ours.size(), "%.*s%s", folder_length, self.dli_fname, path);
  return call(ours.data());
}

// libibverbs wants a character device whose number matches sysfs, and any will do.
template <class Call>
auto redirect(const char* path, Call call) {
  if (after("/sys/class/infiniband", path)) return call_with_our_sysfs(path, call);
  const char* rest = after("/dev/infiniband/uverbs0", path);
  return call(rest && *rest == '\0' ? "/dev/null" : path);
}

template <class Call>
int open_path(const char* path, Call call) {
  const Hooks* provider = hooks.load();
  if (const char* name = after("/sys/class/infiniband/verbena0/", path); name && provider)
    if (const int fd = provider->open_attribute(name); fd >= 0 || errno != ENOENT) return fd;
  return redirect(path, call);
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
  return open_path(path, [&](const char* real) { return next_open(real, flags, mode); });
}

VERBENA_INTERPOSE int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  return open_path(path, [&](const char* real) { return next_openat(folder, real, flags, mode); });
}

VERBENA_INTERPOSE DIR* opendir(const char* path) {
  return redirect(path, [](const char* real) { return next_opendir(real); });
}

VERBENA_INTERPOSE int stat(const char* path, struct stat* status) noexcept {
  return redirect(path, [&](const char* real) { return next_stat(real, status); });
}

// libibverbs reads sysfs only if the kernel's RDMA netlink service is absent.
VERBENA_INTERPOSE int socket(int family, int type, int protocol) noexcept {
  if (family != AF_NETLINK || protocol != NETLINK_RDMA) return next_socket(family, type, protocol);
  errno = EPROTONOSUPPORT;
  return -1;
}

// On a 64-bit system these are the same functions.
static_assert(sizeof(void*) == 8);
VERBENA_INTERPOSE [[gnu::alias("open")]] int open64(const char* path, int flags, ...);
VERBENA_INTERPOSE [[gnu::alias("openat")]] int openat64(int folder, const char* path, int flags,
                                                        ...);
VERBENA_INTERPOSE int stat64(const char* path, struct stat64* status) noexcept {
  return redirect(path, [&](const char* real) { return next_stat(real, status); });
}

}  // namespace verbena::shim
