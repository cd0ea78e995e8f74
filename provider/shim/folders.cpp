// Interposes the calls that list and enter folders. A DIR is always glibc's own, but the entries of
// our folders come from the provider, and a folder above them gets ours after the kernel's.

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "shim/places.hpp"

namespace verbena::shim {
namespace {

using Filter = int (*)(const dirent*);
using Order = int (*)(const dirent**, const dirent**);

constinit Next<DIR*(const char*)> next_opendir{"opendir"};
constinit Next<dirent*(DIR*)> next_readdir{"readdir"};
constinit Next<int(DIR*, dirent*, dirent**)> next_readdir_r{"readdir_r"};
constinit Next<void(DIR*)> next_rewinddir{"rewinddir"};
constinit Next<long(DIR*)> next_telldir{"telldir"};
constinit Next<void(DIR*, long)> next_seekdir{"seekdir"};
constinit Next<int(DIR*)> next_closedir{"closedir"};
constinit Next<int(int, const char*, dirent***, Filter, Order)> next_scandirat{"scandirat"};
constinit Next<char*(char*, size_t)> next_getcwd{"getcwd"};
constinit Next<char*()> next_get_current_dir_name{"get_current_dir_name"};

// The rewind drops whatever the provider still has for an earlier descriptor with this number.
bool is_listed_by_us(int fd) {
  if (!is_among_ours(fd) || !has_provider()) return false;
  if (role_of(fd) != Role::folder) call(&Hooks::seek_folder, fd, 0);
  return true;
}

dirent* next_entry(DIR* stream) {
  const int fd = dirfd(stream);
  if (is_listed_by_us(fd)) return call(&Hooks::next_entry, fd);
  dirent* real = next_readdir(stream);
  return real ? real : next_added_entry(fd);
}

void seek_to(DIR* stream, long position) {
  const int fd = dirfd(stream);
  if (is_listed_by_us(fd)) return call(&Hooks::seek_folder, fd, position);
  if (is_near(fd)) examine_again(fd);
  position == 0 ? next_rewinddir(stream) : next_seekdir(stream, position);
}

// An entry of glibc's is only as long as its name.
dirent* copy_entry(const dirent& entry, void* to) {
  const size_t size = offsetof(dirent, d_name) + std::strlen(entry.d_name) + 1;
  return static_cast<dirent*>(std::memcpy(to, &entry, size));
}

DIR* open_stream(int folder, const char* path) {
  const int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
  DIR* stream = fd >= 0 ? fdopendir(fd) : nullptr;
  if (fd >= 0 && !stream) close(fd);
  return stream;
}

// A call of `free` from within the shim could bypass an allocator that was loaded before the shim.
int abandon(dirent** entries, int count) {
  const auto release = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "free"));
  while (count > 0) release(entries[--count]);
  release(entries);
  return refuse(ENOMEM);
}

int scan(DIR* stream, dirent*** result, Filter filter, Order order) {
  size_t room = 0;
  while (next_entry(stream)) ++room;
  auto** entries = static_cast<dirent**>(std::calloc(room + 1, sizeof(void*)));
  if (!entries) return -1;
  int count = 0;
  seek_to(stream, 0);
  for (size_t index = 0; index < room; ++index) {
    const dirent* entry = next_entry(stream);
    if (!entry || (filter && filter(entry) == 0)) continue;
    void* memory = std::malloc(sizeof *entry);
    if (!memory) return abandon(entries, count);
    entries[count++] = copy_entry(*entry, memory);
  }
  if (order) std::qsort(entries, count, sizeof(void*), reinterpret_cast<comparison_fn_t>(order));
  *result = entries;
  return count;
}

// The kernel says that a stand-in has been removed, and gives it no path.
[[gnu::noinline]] char* stand_in_directory(char* buffer, size_t room) {
  PathBuffer path;  // NOLINT(*-member-init): `path_of` fills it.
  if (path_of(AT_FDCWD, path) != Named::stand_in) return refuse<char*>(ENOENT);
  const size_t size = std::strlen(path.data()) + 1;
  if (room != 0 && room < size) return refuse<char*>(ERANGE);
  if (!buffer) buffer = static_cast<char*>(std::malloc(std::max(room, size)));
  return buffer ? static_cast<char*>(std::memcpy(buffer, path.data(), size)) : nullptr;
}

}  // namespace

VERBENA_INTERPOSE DIR* opendir(const char* path) {
  return may_be_ours(AT_FDCWD, path) ? open_stream(AT_FDCWD, path) : next_opendir(path);
}

VERBENA_INTERPOSE dirent* readdir(DIR* stream) { return next_entry(stream); }
VERBENA_ALIAS_64(readdir);

VERBENA_INTERPOSE int readdir_r(DIR* stream, dirent* entry, dirent** result) {
  if (!is_near(dirfd(stream))) return next_readdir_r(stream, entry, result);
  const dirent* next = next_entry(stream);
  *result = next ? copy_entry(*next, entry) : nullptr;
  return 0;
}
VERBENA_ALIAS(readdir64_r, readdir_r);

// Ours come one at a time.
VERBENA_INTERPOSE ssize_t getdents64(int fd, void* buffer, size_t room) noexcept {
  const bool is_ours = is_listed_by_us(fd);
  const ssize_t size = is_ours ? 0 : next_syscall(SYS_getdents64, fd, buffer, room);
  if (size != 0 || !is_near(fd)) return size;
  if (room < sizeof(dirent)) return refuse(EINVAL);
  const dirent* next = is_ours ? call(&Hooks::next_entry, fd) : next_added_entry(fd);
  return next ? copy_entry(*next, buffer)->d_reclen : 0;
}

VERBENA_INTERPOSE void rewinddir(DIR* stream) noexcept { seek_to(stream, 0); }
VERBENA_INTERPOSE void seekdir(DIR* stream, long position) noexcept { seek_to(stream, position); }

VERBENA_INTERPOSE long telldir(DIR* stream) noexcept {
  const int fd = dirfd(stream);
  return is_listed_by_us(fd) ? call(&Hooks::tell_folder, fd) : next_telldir(stream);
}

VERBENA_INTERPOSE int closedir(DIR* stream) {
  if (DIR* volatile unchecked = stream) disown(dirfd(unchecked));
  return next_closedir(stream);
}

VERBENA_INTERPOSE int scandirat(int folder, const char* path, dirent*** result, Filter filter,
                                Order order) {
  if (!may_be_ours(folder, path)) return next_scandirat(folder, path, result, filter, order);
  DIR* stream = open_stream(folder, path);
  if (!stream) return -1;
  const int count = is_near(dirfd(stream)) ? scan(stream, result, filter, order)
                                           : next_scandirat(folder, path, result, filter, order);
  closedir(stream);
  return count;
}
VERBENA_ALIAS_64(scandirat);

VERBENA_INTERPOSE int scandir(const char* path, dirent*** result, Filter filter, Order order) {
  return scandirat(AT_FDCWD, path, result, filter, order);
}
VERBENA_ALIAS_64(scandir);

VERBENA_INTERPOSE int fchdir(int fd) noexcept {
  const auto result = static_cast<int>(next_syscall(SYS_fchdir, fd));
  if (result == 0 && is_near(fd)) examine_again(AT_FDCWD);
  return result;
}

VERBENA_INTERPOSE int chdir(const char* path) noexcept {
  if (!may_be_ours(AT_FDCWD, path)) return static_cast<int>(next_syscall(SYS_chdir, path));
  const int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return -1;
  const int result = fchdir(fd);
  close(fd);
  return result;
}

VERBENA_INTERPOSE char* getcwd(char* buffer, size_t room) noexcept {
  char* real = next_getcwd(buffer, room);
  return real || errno != ENOENT ? real : stand_in_directory(buffer, room);
}

VERBENA_INTERPOSE char* get_current_dir_name() noexcept {
  char* real = next_get_current_dir_name();
  return real || errno != ENOENT ? real : stand_in_directory(nullptr, 0);
}

}  // namespace verbena::shim
