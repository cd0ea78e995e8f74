// Interposes the calls that examine a file without opening it.

#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "shim/places.hpp"

namespace verbena::shim {
namespace {

using GetAttribute = ssize_t(const char*, const char*, void*, size_t);
using ListAttributes = ssize_t(const char*, char*, size_t);

constinit Next<int(int, const char*, int, unsigned, struct statx*)> next_statx{"statx"};
constinit Next<int(const char*, int)> next_access{"access"};
constinit Next<int(const char*, int)> next_euidaccess{"euidaccess"};
constinit Next<int(int, const char*, int, int)> next_faccessat{"faccessat"};
constinit Next<char*(const char*, char*)> next_realpath{"realpath"};
constinit Next<int(const char*, struct statfs*)> next_statfs{"statfs"};
constinit Next<int(const char*, struct statvfs*)> next_statvfs{"statvfs"};
constinit Next<GetAttribute> next_getxattr{"getxattr"};
constinit Next<GetAttribute> next_lgetxattr{"lgetxattr"};
constinit Next<ListAttributes> next_listxattr{"listxattr"};
constinit Next<ListAttributes> next_llistxattr{"llistxattr"};

bool follows_links(int flags) { return (flags & AT_SYMLINK_NOFOLLOW) == 0; }

bool names_the_descriptor(const char* path, int flags) {
  const char* volatile unchecked = path;
  return (flags & AT_EMPTY_PATH) != 0 && (!unchecked || *path == '\0');
}

[[gnu::noinline]] bool status_of_stand_in(int fd, struct stat& status) {
  Place place;  // NOLINT(*-member-init): `locate_stand_in` fills it.
  const bool is_found = locate_stand_in(fd, place);
  if (is_found) status = place.status;
  return is_found;
}

// Replaces the kernel's status of a descriptor, if that is one of ours. Returns true if it was.
bool correct_status(int fd, struct stat& status) {
  if (role_of(fd) == Role::cm) {  // librdmacm accepts only a character device.
    status.st_mode = S_IFCHR | DEFFILEMODE;
    status.st_rdev = null_device;
    return true;
  }
  return status.st_nlink == 0 && (S_ISDIR(status.st_mode) || role_of(fd) == Role::attribute) &&
         status_of_stand_in(fd, status);
}

// These two make the system call themselves, since glibc's functions differ between its releases.
int status_of(int fd, struct stat* status) {
  const auto result = static_cast<int>(next_syscall(SYS_fstat, fd, status));
  if (result == 0) correct_status(fd, *status);
  return result;
}

int status_of(int folder, const char* path, struct stat* status, int flags) {
  const auto ours = [&](const Place& place) {
    *status = place.status;
    return 0;
  };
  const int result =
      at_path(folder, path, follows_links(flags), ours, [&](int in, const char* real) {
        return static_cast<int>(next_syscall(SYS_newfstatat, in, real, status, flags));
      });
  if (result == 0 && names_the_descriptor(path, flags)) correct_status(folder, *status);
  return result;
}

int extend(const struct stat& status, struct statx& extended) {
  extended = {};
  extended.stx_mask = STATX_BASIC_STATS;
  extended.stx_blksize = static_cast<std::uint32_t>(status.st_blksize);
  extended.stx_nlink = static_cast<std::uint32_t>(status.st_nlink);
  extended.stx_mode = static_cast<std::uint16_t>(status.st_mode);
  extended.stx_ino = status.st_ino;
  extended.stx_size = status.st_size;
  extended.stx_blocks = status.st_blocks;
  extended.stx_rdev_major = major(status.st_rdev);
  extended.stx_rdev_minor = minor(status.st_rdev);
  extended.stx_dev_major = major(status.st_dev);
  extended.stx_dev_minor = minor(status.st_dev);
  return 0;
}

// Everyone has the rights of others, which are the low bits of the mode.
auto allows(int wanted) {
  return [wanted](const Place& place) {
    return (place.status.st_mode & wanted) == static_cast<mode_t>(wanted) ? 0 : refuse(EACCES);
  };
}

// This makes the system call itself, because allocators read links while they start, and looking up
// the real function could allocate.
ssize_t read_link(int folder, const char* path, char* target, size_t room) {
  const auto ours = [&](const Place& place) -> ssize_t {
    if (!S_ISLNK(place.status.st_mode)) return refuse(EINVAL);
    const size_t length = std::min(std::strlen(place.target.data()), room);
    std::memcpy(target, place.target.data(), length);
    return static_cast<ssize_t>(length);
  };
  return at_path(folder, path, false, ours, [&](int in, const char* real) {
    const ssize_t length = next_syscall(SYS_readlinkat, in, real, target, room);
    const size_t decoded = length > 0 ? decode_stand_in(target, length) : 0;
    return decoded != 0 ? static_cast<ssize_t>(decoded) : length;
  });
}

// Implements a call that takes a path and nothing else that the shim needs.
template <class Ours, class Function, class... Rest>
auto forward_unless(Ours ours, bool follows, Next<Function>& next, const char* path, Rest... rest) {
  return at_path(AT_FDCWD, path, follows, ours,
                 [&](int /*folder*/, const char* real) { return next(real, rest...); });
}

const char* mount_of(const Place& place) { return place.path[1] == 's' ? "/sys" : "/dev"; }

ssize_t has_no_attribute(const Place& /*place*/) { return refuse(ENODATA); }
ssize_t lists_no_attribute(const Place& /*place*/) { return 0; }

}  // namespace

VERBENA_INTERPOSE int fstat(int fd, struct stat* status) noexcept { return status_of(fd, status); }
VERBENA_ALIAS_64(fstat);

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

// The names of those four before glibc 2.33, which ThreadSanitizer still calls.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
VERBENA_INTERPOSE int __fxstat(int /*version*/, int fd, struct stat* status) noexcept {
  return status_of(fd, status);
}
VERBENA_ALIAS_64(__fxstat);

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
                            struct statx* extended) noexcept {
  const int result = at_path(
      folder, path, follows_links(flags),
      [&](const Place& place) { return extend(place.status, *extended); },
      [&](int in, const char* real) { return next_statx(in, real, flags, mask, extended); });
  if (result != 0 || !names_the_descriptor(path, flags)) return result;
  struct stat status {};
  status.st_mode = extended->stx_mode;
  status.st_nlink = extended->stx_nlink;
  return correct_status(folder, status) ? extend(status, *extended) : 0;
}

VERBENA_INTERPOSE int access(const char* path, int mode) noexcept {
  return forward_unless(allows(mode), true, next_access, path, mode);
}

VERBENA_INTERPOSE int euidaccess(const char* path, int mode) noexcept {
  return forward_unless(allows(mode), true, next_euidaccess, path, mode);
}
VERBENA_ALIAS(eaccess, euidaccess);

VERBENA_INTERPOSE int faccessat(int folder, const char* path, int mode, int flags) noexcept {
  return at_path(folder, path, follows_links(flags), allows(mode),
                 [&](int in, const char* real) { return next_faccessat(in, real, mode, flags); });
}

VERBENA_INTERPOSE ssize_t readlink(const char* path, char* target, size_t room) noexcept {
  return read_link(AT_FDCWD, path, target, room);
}

VERBENA_INTERPOSE ssize_t readlinkat(int folder, const char* path, char* target,
                                     size_t room) noexcept {
  return read_link(folder, path, target, room);
}

VERBENA_INTERPOSE char* realpath(const char* path, char* resolved) noexcept {
  const auto ours = [&](const Place& place) {
    return resolved ? std::strcpy(resolved, place.path.data()) : strdup(place.path.data());
  };
  return forward_unless(ours, true, next_realpath, path, resolved);
}

VERBENA_INTERPOSE char* canonicalize_file_name(const char* path) noexcept {
  return realpath(path, nullptr);
}

VERBENA_INTERPOSE int statfs(const char* path, struct statfs* status) noexcept {
  const auto ours = [&](const Place& place) { return next_statfs(mount_of(place), status); };
  return forward_unless(ours, true, next_statfs, path, status);
}
VERBENA_ALIAS_64(statfs);

VERBENA_INTERPOSE int statvfs(const char* path, struct statvfs* status) noexcept {
  const auto ours = [&](const Place& place) { return next_statvfs(mount_of(place), status); };
  return forward_unless(ours, true, next_statvfs, path, status);
}
VERBENA_ALIAS_64(statvfs);

// `ls -l` asks for a file's extended attributes.

VERBENA_INTERPOSE ssize_t getxattr(const char* path, const char* name, void* value,
                                   size_t room) noexcept {
  return forward_unless(has_no_attribute, true, next_getxattr, path, name, value, room);
}

VERBENA_INTERPOSE ssize_t lgetxattr(const char* path, const char* name, void* value,
                                    size_t room) noexcept {
  return forward_unless(has_no_attribute, false, next_lgetxattr, path, name, value, room);
}

VERBENA_INTERPOSE ssize_t listxattr(const char* path, char* names, size_t room) noexcept {
  return forward_unless(lists_no_attribute, true, next_listxattr, path, names, room);
}

VERBENA_INTERPOSE ssize_t llistxattr(const char* path, char* names, size_t room) noexcept {
  return forward_unless(lists_no_attribute, false, next_llistxattr, path, names, room);
}

}  // namespace verbena::shim
