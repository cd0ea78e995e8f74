#include "link/shm/registry_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/error.hpp"
#include "link/shm/version.hpp"

namespace verbena::shm {
namespace {

// Every member holds a shared lock on this, so whoever gets an exclusive one is alone.
constexpr RegistryFile::Range membership{RegistryFile::version_at, 8};

bool set_lock(const os::Fd& file, RegistryFile::Range range, short type,
              int command = F_OFD_SETLK) {
  const flock request{.l_type = type, .l_start = range.start, .l_len = range.length};
  return TEMP_FAILURE_RETRY(fcntl(file.get(), command, &request)) == 0;
}

bool is_unlinked(const os::Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

}  // namespace

RegistryFile::RegistryFile(std::string name) : name_{std::move(name)} {
  if (name_.empty()) {
    file_ = {memfd_create("verbena-registry", MFD_CLOEXEC), "create the QP registry"};
    initialise();
    return;
  }
  while (!try_join()) {
  }
  if (const auto theirs = read<std::uint32_t>(version_at); theirs != version)
    throw Error{EPROTO,
                "running processes use another release of verbena (shared memory version {}, not "
                "{}); stop them, use one release for all, or pass --fabric NAME",
                theirs, version};
}

// False if the last member removed the file under us.
bool RegistryFile::try_join() {
  const std::string step = "open the QP registry /dev/shm" + name_;
  file_ = {shm_open(name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR), step};
  struct stat status {};
  os::check(fstat(file_.get(), &status), "examine the QP registry");
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    throw Error{EACCES, "/dev/shm{} is not private to this user; remove it", name_};

  if (set_lock(file_, membership, F_WRLCK)) initialise();
  if (!set_lock(file_, membership, F_RDLCK, F_OFD_SETLKW)) os::fail("lock the QP registry");
  // One that was alone may also have died before it could write anything.
  if (read<std::uint32_t>(version_at) == 0) return false;
  return !is_unlinked(file_);
}

void RegistryFile::initialise() const {
  std::random_device random;
  os::check(ftruncate(file_.get(), 0), "empty the QP registry");
  write(secret_at, std::uniform_int_distribution<std::uint64_t>{}(random));
  write(cursor_at, std::uint32_t{random()});
  write(version_at, version);
}

void RegistryFile::leave() {
  if (name_.empty()) return;
  unlock(membership);
  if (set_lock(file_, membership, F_WRLCK) && !is_unlinked(file_)) shm_unlink(name_.c_str());
  unlock(membership);
}

std::size_t RegistryFile::read(off_t at, MutableBytes into) const {
  return os::check(pread(file_.get(), into.data(), into.size(), at), "read the QP registry");
}

bool RegistryFile::try_write_bytes(off_t at, Bytes bytes) const {
  return pwrite(file_.get(), bytes.data(), bytes.size(), at) == std::ssize(bytes);
}

bool RegistryFile::try_lock(Range range, Lock lock) const {
  if (set_lock(file_, range, lock == Lock::shared ? F_RDLCK : F_WRLCK)) return true;
  if (errno != EAGAIN && errno != EACCES) os::fail("lock the QP registry");
  return false;
}

void RegistryFile::unlock(Range range) const { set_lock(file_, range, F_UNLCK); }

bool RegistryFile::is_locked_by_another(Range range) const {
  flock request{.l_type = F_WRLCK, .l_start = range.start, .l_len = range.length};
  os::check(fcntl(file_.get(), F_OFD_GETLK, &request), "examine the QP registry");
  return request.l_type != F_UNLCK;
}

bool RegistryFile::try_lease(off_t at) {
  std::scoped_lock lock{mutex_};
  return !leased_.contains(at) && try_lock({at}, Lock::exclusive) && leased_.insert(at).second;
}

void RegistryFile::release(off_t at) {
  std::scoped_lock lock{mutex_};
  unlock({at});
  leased_.erase(at);
}

bool RegistryFile::is_leased(off_t at) const {
  std::scoped_lock lock{mutex_};
  return leased_.contains(at) || is_locked_by_another({at});
}

}  // namespace verbena::shm
