#include "sysfs/tree.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <vector>

#include "os/output.hpp"
#include "process/process.hpp"
#include "sysfs/attributes.hpp"

namespace verbena::provider {
namespace {

namespace fs = std::filesystem;

using Listing = std::map<std::string, unsigned char>;  // Maps each name to its d_type.

// This uses a raw system call, because the shim would forward libc's openat back to us.
os::Fd open_real(const fs::path& path, int flags) {
  return os::Fd::low(
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC)));
}

os::Fd open_device_node(int flags) {
  os::Fd node = os::Fd::low(open("/dev/null", flags));
  if (!node) os::fail("open /dev/null");
  return node;
}

// Serves readdir for an open emulated directory.
class Folder final : public Descriptor {
 public:
  Folder(fs::path path, const Listing& listing) : path_{std::move(path)} {
    for (const auto& [name, type] : listing) {
      dirent& entry = entries_.emplace_back(
          dirent{.d_ino = entries_.size() + 1, .d_reclen = sizeof(dirent), .d_type = type});
      name.copy(entry.d_name, sizeof entry.d_name - 1);
    }
  }

  const fs::path& path() const { return path_; }
  dirent* next_entry() override { return next_ < entries_.size() ? &entries_[next_++] : nullptr; }

 private:
  const fs::path path_;
  std::vector<dirent> entries_;
  std::size_t next_ = 0;
};

void add_real_entries(const os::Fd& folder, Listing& listing) {
  alignas(dirent) std::array<std::byte, 512> buffer{};
  for (ssize_t size = 0;
       (size = syscall(SYS_getdents64, folder.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent*>(&buffer[at]);
      listing.emplace(entry->d_name, entry->d_type);
      at += entry->d_reclen;
    }
  }
}

// Opens an emulated directory. If the directory also really exists, its real file descriptor is
// used, so that the real entries can be opened relative to it. Otherwise the descriptor of any
// directory serves as a placeholder.
os::Fd open_folder(const fs::path& path, Listing listing, int flags) {
  require((flags & O_ACCMODE) == O_RDONLY, "it is a folder", EISDIR);
  listing.insert({{".", DT_DIR}, {"..", DT_DIR}});
  os::Fd fd = open_real(path, O_RDONLY | O_DIRECTORY);
  if (fd) add_real_entries(fd, listing);
  if (!fd) fd = open_real(own_folder(), O_RDONLY | O_DIRECTORY);
  // After chroot or setuid, the library's directory may be out of reach.
  if (!fd) fd = open_real("/", O_RDONLY | O_DIRECTORY);
  if (!fd) os::fail("open a folder");
  Process::get().claim(fd.get(), shim::Role::folder, std::make_shared<Folder>(path, listing));
  return fd;
}

os::Fd open_text(const std::string& text, int flags) {
  require((flags & O_DIRECTORY) == 0, "it is a file", ENOTDIR);
  require((flags & O_ACCMODE) == O_RDONLY, "it can only be read", EACCES);
  os::Fd file = os::Fd::low(memfd_create("verbena-sysfs", MFD_CLOEXEC));
  const std::string line = text + '\n';
  if (!file || !os::write_at(file, std::as_bytes(std::span{line}), 0))
    os::fail("create a sysfs attribute");
  fchmod(file.get(), S_IRUSR | S_IRGRP | S_IROTH);
  Process::get().claim(file.get(), shim::Role::attribute, nullptr);
  return file;
}

// Opens a file or subdirectory of `files`. `below` is `path` relative to the directory that holds
// `files`.
os::Fd open_among(const Files& files, const fs::path& path, const fs::path& below, int flags) {
  if (const auto file = files.find(below.native()); file != files.end())
    return open_text(file->second, flags);

  const std::string prefix = below == "." ? "" : below.native() + '/';
  Listing listing;
  for (auto file = files.lower_bound(prefix);
       file != files.end() && file->first.starts_with(prefix); ++file) {
    const std::string rest = file->first.substr(prefix.size());
    const std::size_t slash = rest.find('/');
    listing.emplace(rest.substr(0, slash), slash == std::string::npos ? DT_REG : DT_DIR);
  }
  require(!listing.empty(), "no such attribute", ENOENT);
  return open_folder(path, std::move(listing), flags);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

fs::path absolute_path(int folder, const char* path) {
  const fs::path start = *path == '/' ? fs::path{} : Process::get().find<Folder>(folder)->path();
  const fs::path normal = (start / path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

std::optional<os::Fd> open_in_tree(const fs::path& path, int flags) {
  const fs::path devices = "/sys/class/infiniband";
  const fs::path verbs = "/sys/class/infiniband_verbs";
  const fs::path nodes = "/dev/infiniband";
  Process& process = Process::get();

  Listing listing;
  for (Device device; device.index < process.config().devices; ++device.index) {
    const std::string node = device.node_name();
    if (const fs::path own = devices / device.name(); is_within(path, own))
      return open_among(attributes_of(device, process.port()), path, path.lexically_relative(own),
                        flags);
    if (const fs::path own = verbs / node; is_within(path, own))
      return open_among(node_attributes_of(device), path, path.lexically_relative(own), flags);
    if (path == nodes / node) return open_device_node(flags);
    listing.emplace(path == devices ? device.name() : node, path == nodes ? DT_CHR : DT_DIR);
  }

  if (path == verbs / "abi_version") return open_text("6", flags);
  if (path == nodes / "rdma_cm") return open_device_node(flags);
  if (path == verbs) listing.emplace("abi_version", DT_REG);
  if (path == nodes) listing.emplace("rdma_cm", DT_CHR);
  if (path == devices || path == verbs || path == nodes) return open_folder(path, listing, flags);
  return std::nullopt;
}

}  // namespace verbena::provider
