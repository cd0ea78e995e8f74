#include "fabric/home.hpp"

#include <boost/container_hash/hash.hpp>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <system_error>
#include <vector>

#include "base/error.hpp"
#include "base/registration.hpp"
#include "os/random.hpp"

namespace verbena::fabric {
namespace {

constexpr const char* acl_attribute = "system.posix_acl_access";
constexpr std::uint32_t no_id = ACL_UNDEFINED_ID;

// Says for each entry of an access control list, by its tag and ID, whether it allows writing. The
// order of the map is the one that the kernel requires.
using Writers = std::map<std::pair<std::uint16_t, std::uint32_t>, bool>;

// The kernel's format of an ACL.
struct Acl {
  posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
  std::array<posix_acl_xattr_entry, 128> entries{};
};

// Names the folder's owner and group by their IDs, since the file may have others.
Writers writers_of(const std::filesystem::path& folder, const struct stat& status) {
  // If there is an ACL, the group's bits of the mode are its mask.
  const bool mask = (status.st_mode & S_IWGRP) != 0;
  Writers writers{{{ACL_GROUP, status.st_gid}, mask}};
  Acl acl;
  getxattr(folder.c_str(), acl_attribute, &acl, sizeof acl);
  for (const auto& [tag, rights, id] : acl.entries) {
    const bool writes = mask && (rights & ACL_WRITE) != 0;
    if (tag == ACL_GROUP_OBJ) writers[{ACL_GROUP, status.st_gid}] = writes;
    if (tag == ACL_USER || tag == ACL_GROUP) writers[{tag, id}] = writes;
  }
  writers[{ACL_USER, status.st_uid}] = (status.st_mode & S_IWUSR) != 0;
  writers[{ACL_OTHER, no_id}] = (status.st_mode & S_IWOTH) != 0;
  return writers;
}

// The mode alone serves most folders. The ACL adds the users and groups that the mode cannot name.
// Where the file system has no ACLs those are refused, and nobody is let in by mistake.
void open_to_writers(const os::Fd& file, const std::filesystem::path& folder) {
  struct stat status {};
  os::check(stat(folder.c_str(), &status), "examine the --fabric-dir folder");
  Writers writers = writers_of(folder, status);
  const bool has_group = fchown(file.get(), status.st_uid, status.st_gid) == 0 ||
                         fchown(file.get(), ~uid_t{}, status.st_gid) == 0;
  const bool others = writers[{ACL_OTHER, no_id}];
  const bool group = has_group ? writers[{ACL_GROUP, status.st_gid}] : others;
  os::check(fchmod(file.get(), 0600 | (group ? 060 : 0) | (others ? 06 : 0)),
            "share the QP registry");

  writers.insert(
      {{{ACL_USER_OBJ, no_id}, true}, {{ACL_GROUP_OBJ, no_id}, group}, {{ACL_MASK, no_id}, true}});
  Acl acl;
  std::size_t count = 0;
  for (const auto& [who, writes] : writers)
    if (count < acl.entries.size())
      acl.entries[count++] = {who.first, static_cast<std::uint16_t>(writes ? 06 : 0), who.second};
  fsetxattr(file.get(), acl_attribute, &acl, sizeof acl.header + count * sizeof acl.entries[0], 0);
}

}  // namespace

// A fabric name may contain any byte but a file name may not, so unsafe bytes are percent-encoded.
Home Home::of(std::string_view fabric, const std::filesystem::path& shared_folder) {
  struct stat network {};
  os::check(stat("/proc/thread-self/ns/net", &network), "identify the network namespace in /proc");
  const bool is_shared = !shared_folder.empty();
  std::string name =
      (is_shared ? "/verbena-shared-" : prefix_of_this_user()) + std::to_string(network.st_ino);
  if (!fabric.empty()) name += '-';
  for (const unsigned char byte : fabric)
    name += byte > '/' && byte <= 'z' ? fmt::format("{:c}", byte) : fmt::format("%{:02x}", byte);
  return {name, shared_folder,
          fmt::format("{}/{:x}", is_shared ? "shared" : std::to_string(geteuid()),
                      boost::hash_range(fabric.begin(), fabric.end()))};
}

std::string Home::prefix_of_this_user() { return fmt::format("/verbena-{}-", geteuid()); }

void Home::check_writable() const {
  if (eaccess((folder() + "/.").c_str(), W_OK | X_OK) == 0) return;
  const int error = errno;
  throw Error{error, "--fabric-dir {:?}: {}; give a folder that each member may write to", folder(),
              std::generic_category().message(error)};
}

// The file gets its name only once it has its permissions, so that no member is refused meanwhile.
os::Fd Home::open_shared_file() const {
  check_writable();
  const std::string path = folder() + name;
  const std::string step = fmt::format("open the QP registry {:?}", path);
  os::Fd file{open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW)};
  if (file) return file;
  if (errno != ENOENT) os::fail(step);

  const std::string draft = fmt::format("{}/.verbena-{:x}", folder(), os::random<std::uint64_t>());
  file = {open(draft.c_str(), O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR), step};
  const Registration removal{[&draft] { unlink(draft.c_str()); }};
  open_to_writers(file, shared_folder);
  if (link(draft.c_str(), path.c_str()) == 0) return file;
  if (errno != EEXIST) os::fail(step);
  return {};
}

}  // namespace verbena::fabric
