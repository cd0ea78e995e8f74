#include "files/files.hpp"

#include <boost/container_hash/hash.hpp>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "os/output.hpp"
#include "os/thread.hpp"
#include "process/process.hpp"
#include "rdma_cm/event_channel.hpp"
#include "shim/stand_in.hpp"

namespace verbena::provider::files {
namespace {

int fail_with(int error) {
  errno = error;
  return -1;
}

bool copy_text(const std::string& text, shim::PathBuffer& buffer) {
  buffer[text.copy(buffer.data(), buffer.size() - 1)] = '\0';
  return text.size() < buffer.size();
}

// Our entries claim to be in the file system of /sys or /dev, so that a walk does not stop at them.
struct stat status_of(const sysfs::Resolved& found) {
  const sysfs::Node& node = found.node;
  struct stat parent {};
  syscall(SYS_newfstatat, AT_FDCWD, found.path.substr(0, 4).c_str(), &parent, 0);
  struct stat status {};
  status.st_dev = parent.st_dev;
  status.st_ino = inode_of(found.path);
  status.st_nlink = 1;
  status.st_blksize = getpagesize();
  if (node.type == S_IFREG) {
    status.st_mode = S_IFREG | 0444;
    status.st_size = getpagesize();
    status.st_blocks = status.st_size / S_BLKSIZE;  // Or `cp` would take the rest for a hole.
  } else if (node.type == S_IFCHR) {
    status.st_mode = S_IFCHR | DEFFILEMODE;
    status.st_rdev = shim::null_device;
  } else if (node.type == S_IFLNK) {
    status.st_mode = S_IFLNK | ACCESSPERMS;
  } else {
    status.st_mode = S_IFDIR | 0755;
    status.st_nlink = 2;
    for (const auto& [name, entry] : node.entries())
      if (entry.type == S_IFDIR) ++status.st_nlink;
  }
  return status;
}

std::string stand_in_name(std::string path) {
  std::ranges::replace(path, '/', shim::stand_in_separator);
  return std::string{shim::stand_in_mark} + path;
}

os::Fd open_folder(const std::string& path, int flags) {
  const std::string name =
      fmt::format("/{:x}-{}", os::random<std::uint64_t>(), stand_in_name(path));
  const os::SignalsBlocked until_it_is_removed;
  for (const char* parent : {"/dev/shm", "/tmp"}) {
    const std::string stand_in = parent + name;
    if (mkdir(stand_in.c_str(), 0555) != 0) continue;
    os::Fd folder = os::Fd::low(::open(stand_in.c_str(), flags & (O_PATH | O_CLOEXEC)));
    rmdir(stand_in.c_str());
    if (folder) return folder;
    break;
  }
  os::fail(fmt::format("open {}, which needs a writable /dev/shm or /tmp", path));
}

void fill(const os::Fd& file, const std::string& text) {
  if (!os::write_at(file, std::as_bytes(std::span{text}), 0) || !os::resize(file, std::ssize(text)))
    os::fail("write a sysfs attribute");
}

os::Fd open_file(const sysfs::Resolved& found, int flags) {
  const std::string text = (flags & O_PATH) != 0 ? "" : found.node.text();
  os::Fd file = os::Fd::low(
      memfd_create(stand_in_name(found.path).c_str(), (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0));
  if (!file) os::fail("create a sysfs attribute");
  fill(file, text);
  Process::get().claim(file.get(), shim::Role::attribute, nullptr);
  return file;
}

os::Fd open_device_node(const std::string& path, int flags) {
  if (path.ends_with("/rdma_cm") && (flags & O_PATH) == 0) return rdma_cm::EventChannel::open();
  os::Fd node = os::Fd::low(::open("/dev/null", flags & ~O_CREAT));
  if (!node) os::fail("open /dev/null");
  return node;
}

}  // namespace

sysfs::Resolved resolve(std::string_view path, bool follows) {
  return sysfs::resolve(root_of(Process::get().source()), path, follows);
}

ino_t inode_of(std::string_view path) { return boost::hash_range(path.begin(), path.end()) | 1; }

int look_up(const char* path, bool follows, shim::Place& place) {
  const sysfs::Resolved found = resolve(path, follows);
  if (found.error != 0) return fail_with(found.error);
  if (!copy_text(found.path, place.path)) return fail_with(ENAMETOOLONG);
  place.is_real = found.is_real;
  if (found.is_real) return 0;
  place.status = status_of(found);
  if (found.node.type == S_IFLNK) copy_text(found.node.text(), place.target);
  return 0;
}

int open(const char* path, int flags) {
  const sysfs::Resolved found = resolve(path, false);
  const mode_t type = found.node.type;
  if (type == 0) return fail_with(ENOENT);
  if ((flags & O_DIRECTORY) != 0 && type != S_IFDIR) return fail_with(ENOTDIR);
  if ((flags & O_PATH) == 0) {
    const bool writes = (flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY;
    if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return fail_with(EEXIST);
    if (type == S_IFLNK) return fail_with(ELOOP);
    if (writes && type != S_IFCHR) return fail_with(type == S_IFDIR ? EISDIR : EACCES);
  }
  if (type == S_IFCHR) return open_device_node(found.path, flags).release();
  return (type == S_IFDIR ? open_folder(found.path, flags) : open_file(found, flags)).release();
}

void refresh(int fd, const char* path) {
  const sysfs::Node node = resolve(path, false).node;
  // If there is no descriptor to spare, the file keeps its text.
  if (const os::Fd file = os::Fd::low(fcntl(fd, F_DUPFD_CLOEXEC, 0)); file && node.type == S_IFREG)
    fill(file, node.text());
}

}  // namespace verbena::provider::files
