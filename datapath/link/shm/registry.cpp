#include "link/shm/registry.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <random>

#include "base/error.hpp"

namespace verbena::shm {
namespace {

// The file is an array of 64-bit entries, one for each block. Block 0 holds the management QPs and
// the last holds the multicast QP, so neither is leased, and entry 0 can serve as the header.
// It is read and written rather than mapped, so a full /dev/shm is an error and not a SIGBUS.
constexpr std::uint32_t leasable_blocks = wire::max_qpn / Registry::block_size - 1;
constexpr std::uint32_t header_entry = 0;
constexpr off_t entry_size = sizeof(std::uint64_t);

struct Header {
  std::uint32_t version = 0;  // First in every release.
  std::uint32_t last_leased = 0;
};
static_assert(sizeof(Header) == entry_size);

// Memberships follow the blocks, and are leased like them.
struct Membership {
  wire::Gid group;
  Endpoint member = Endpoint::none;
};
constexpr std::uint32_t first_membership = (wire::max_qpn + 1) / Registry::block_size;
constexpr std::uint32_t membership_entries = sizeof(Membership) / entry_size;

// A mark is only a lock, far past the end of the file.
constexpr off_t entry_of_mark(std::uint64_t name) {
  constexpr std::uint64_t first_mark = std::uint64_t{1} << 58;
  return static_cast<off_t>(first_mark + name % first_mark);
}

template <class T>
T read_entry(const os::Fd& file, off_t index) {
  T entry{};
  os::check(pread(file.get(), &entry, sizeof entry, index * entry_size), "read the QP registry");
  return entry;
}

template <class T>
void write_entry(const os::Fd& file, off_t index, const T& entry) {
  os::check(pwrite(file.get(), &entry, sizeof entry, index * entry_size),
            "write the QP registry in /dev/shm");
}

bool lock_entry(const os::Fd& file, off_t index, short type, int command = F_OFD_SETLK) {
  const flock range{.l_type = type, .l_start = index * entry_size, .l_len = entry_size};
  return TEMP_FAILURE_RETRY(fcntl(file.get(), command, &range)) == 0;
}

bool is_unlinked(const os::Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

}  // namespace

std::string Registry::shared_name() {
  struct stat network {};
  os::check(stat("/proc/self/ns/net", &network), "identify the network namespace in /proc");
  return fmt::format("/verbena-{}-{}", geteuid(), network.st_ino);
}

Registry::Registry(std::string name) : name_{std::move(name)} {
  if (name_.empty()) {
    file_ = {memfd_create("verbena-registry", MFD_CLOEXEC), "create the QP registry"};
    write_header();
    return;
  }
  while (!try_join()) {
  }
  if (const auto theirs = read_entry<Header>(file_, header_entry).version; theirs != version)
    throw Error{EPROTO,
                "running processes use another release of verbena (shared memory version {}, not "
                "{}); stop them, or use one release for all",
                theirs, version};
}

// Every member holds a shared lock on the header, so whoever gets an exclusive one is alone. False
// if the last member removed the file under us.
bool Registry::try_join() {
  file_ = {shm_open(name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
           "open the QP registry /dev/shm" + name_};
  struct stat status {};
  os::check(fstat(file_.get(), &status), "examine the QP registry");
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    throw Error{EACCES, "/dev/shm{} is not private to this user; remove it", name_};

  if (lock_entry(file_, header_entry, F_WRLCK)) write_header();
  if (!lock_entry(file_, header_entry, F_RDLCK, F_OFD_SETLKW)) os::fail("lock the QP registry");
  return !is_unlinked(file_);
}

void Registry::write_header() const {
  write_entry(file_, header_entry, Header{version, std::random_device{}() % leasable_blocks});
}

void Registry::leave() {
  if (name_.empty()) return;
  lock_entry(file_, header_entry, F_UNLCK);
  if (lock_entry(file_, header_entry, F_WRLCK) && !is_unlinked(file_)) shm_unlink(name_.c_str());
  lock_entry(file_, header_entry, F_UNLCK);
}

std::shared_ptr<const Registry::Block> Registry::lease(Endpoint owner) {
  std::shared_ptr<const Block> block;  // Before the lock, since dropping it takes the lock.
  std::scoped_lock lock{mutex_};
  // Two processes may read the same cursor. The entry's lock then decides.
  std::uint32_t index = read_entry<Header>(file_, header_entry).last_leased;
  for (std::uint32_t tries = 0; tries < leasable_blocks; ++tries) {
    index = index % leasable_blocks + 1;
    if (!try_lease(index)) continue;
    block = std::make_shared<const Block>(*this, index);
    write_entry(file_, index, owner);
    write_entry(file_, header_entry, Header{version, index});
    return block;
  }
  throw Error{ENOMEM, "all QP numbers of this host are in use"};
}

Endpoint Registry::find(wire::Qpn qpn) const {
  const std::uint32_t index = static_cast<std::uint32_t>(qpn) / block_size;
  return index == header_entry ? Endpoint::none : read_entry<Endpoint>(file_, index);
}

Hold Registry::join(const wire::Gid& group, Endpoint member) {
  std::uint32_t index = first_membership;
  for (std::scoped_lock lock{mutex_}; !try_lease(index);) index += membership_entries;
  Hold hold = hold_until([this, index] {
    const Membership none;  // If this fails, senders waste a copy on us, as on a dead member.
    (void)!pwrite(file_.get(), &none, sizeof none, index * entry_size);
    release(index);
  });
  write_entry(file_, index, Membership{group, member});
  return hold;
}

std::vector<Endpoint> Registry::members_of(const wire::Gid& group) const {
  std::vector<Endpoint> members;
  std::array<Membership, 128> chunk;
  for (off_t at = first_membership * entry_size;; at += sizeof chunk) {
    const ssize_t size = std::max(pread(file_.get(), chunk.data(), sizeof chunk, at), ssize_t{0});
    for (const Membership& one : std::span{chunk}.first(size / sizeof(Membership)))
      if (one.group == group && one.member != Endpoint::none) members.push_back(one.member);
    if (size != sizeof chunk) return members;
  }
}

Hold Registry::mark(std::uint64_t name) {
  if (!lock_entry(file_, entry_of_mark(name), F_RDLCK)) os::fail("lock the QP registry");
  return hold_until([this, name] { lock_entry(file_, entry_of_mark(name), F_UNLCK); });
}

bool Registry::is_marked_by_another(std::uint64_t name) const {
  flock range{.l_type = F_WRLCK, .l_start = entry_of_mark(name) * entry_size, .l_len = entry_size};
  os::check(fcntl(file_.get(), F_OFD_GETLK, &range), "examine the QP registry");
  return range.l_type != F_UNLCK;
}

bool Registry::try_lease(std::uint32_t index) {
  if (leased_.contains(index)) return false;
  if (lock_entry(file_, index, F_WRLCK)) return leased_.insert(index).second;
  if (errno != EAGAIN && errno != EACCES) os::fail("lock the QP registry");
  return false;
}

void Registry::release(std::uint32_t index) {
  std::scoped_lock lock{mutex_};
  lock_entry(file_, index, F_UNLCK);
  leased_.erase(index);
}

}  // namespace verbena::shm
