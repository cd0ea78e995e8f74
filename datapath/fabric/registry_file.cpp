#include "fabric/registry_file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "os/output.hpp"
#include "os/random.hpp"
#include "os/uncancellable.hpp"

namespace verbena::fabric {
namespace {

// Every process that has joined holds a shared lock on these bytes. So a process that gets an
// exclusive lock on them is the file's only user.
constexpr RegistryFile::Range membership{RegistryFile::version_at, 8};

bool set_lock(const os::Fd& file, RegistryFile::Range range, short type,
              int command = F_OFD_SETLK) {
  const struct flock request { .l_type = type, .l_start = range.start, .l_len = range.length };
  return TEMP_FAILURE_RETRY(fcntl(file.get(), command, &request)) == 0;
}

bool is_unlinked(const os::Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

// Any user can create any name in /dev/shm, so our files are recognised by their owner as well as
// by their prefix.
std::vector<std::string> files_of_this_user(const std::string& prefix) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir("/dev/shm"), closedir};
  if (!folder) os::fail("look for the QP registry in /dev/shm");
  std::vector<std::string> names;
  while (const dirent* entry = readdir(folder.get())) {  // NOLINT(concurrency-mt-unsafe): its own.
    std::string name = std::string{'/'} + entry->d_name;
    struct stat status {};
    if (name.starts_with(prefix) &&
        fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_uid == geteuid() && S_ISREG(status.st_mode))
      names.push_back(std::move(name));
  }
  return names;
}

bool remove_if_unused(const os::Fd& file, const std::string& path) {
  const bool is_unused = set_lock(file, membership, F_WRLCK) && !is_unlinked(file);
  if (is_unused) unlink(path.c_str());
  set_lock(file, membership, F_UNLCK);
  return is_unused;
}

// Removes the files of fabrics whose last process was killed before it could remove its own.
void remove_abandoned_files() noexcept try {
  for (const std::string& name : files_of_this_user(Home::prefix_of_this_user()))
    remove_if_unused(os::Fd{shm_open(name.c_str(), O_RDWR | O_CLOEXEC, 0)}, "/dev/shm" + name);
} catch (const std::exception&) {  // A later process will remove them when it leaves.
}

}  // namespace

RegistryFile::RegistryFile(Home home, Numbering numbering)
    : numbering_{numbering}, home_{std::move(home)} {
  if (home_.name.empty()) {
    file_ = {memfd_create("verbena-registry", MFD_CLOEXEC), "create the QP registry"};
    initialise();
    return;
  }
  try {
    while (!try_join()) file_ = {};
  } catch (const Error& error) {
    if (error.code() == ENOSPC || error.code() == EFBIG) leave();  // Or the empty file would stay.
    throw;
  }
  if (const auto theirs = read<std::uint32_t>(version_at); theirs != version)
    throw Error{EPROTO,
                "running processes use another release of verbena (shared memory version {}, not "
                "{}); stop them, use one release for all, or pass --fabric NAME",
                theirs, version};
}

std::vector<std::string> RegistryFile::our_files() const {
  const std::string& stem = home_.name;
  std::vector<std::string> names = files_of_this_user(stem);
  std::erase_if(names, [&](const auto& name) { return name != stem && name[stem.size()] != '.'; });
  return names;
}

// Both return false if another process created or removed the file in the meantime.
bool RegistryFile::try_open_private() {
  const std::vector<std::string> ours = our_files();
  std::string name = ours.empty() ? home_.name : ours.front();
  struct stat status {};
  if (ours.empty() && lstat((home_.folder() + name).c_str(), &status) == 0)
    name += fmt::format(".{:016x}", os::random<std::uint64_t>());
  path_ = home_.folder() + name;

  const int creation = ours.empty() ? O_CREAT | O_EXCL : 0;
  file_ = os::Fd{shm_open(name.c_str(), O_RDWR | O_CLOEXEC | creation, S_IRUSR | S_IWUSR)};
  if (!file_ && errno == (ours.empty() ? EEXIST : ENOENT)) return false;
  if (!file_) os::fail("open the QP registry " + path_);

  os::check(fstat(file_.get(), &status), "examine the QP registry");
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    throw Error{EACCES, "{} is not private to this user; remove it", path_};
  return true;
}

// A file that killed processes have left is made anew, as the folder's permissions may have
// changed.
bool RegistryFile::try_open_shared() {
  path_ = home_.folder() + home_.name;
  file_ = home_.open_shared_file();
  if (file_ && lseek(file_.get(), 0, SEEK_END) != 0) remove_if_unused(file_, path_);
  return file_ && !is_unlinked(file_);
}

// Returns false if the file was removed in the meantime, and the caller retries. A private file is
// initialised only after a directory scan has found no other file for this fabric. So if two are
// created at the same time, at least one of them is removed again.
bool RegistryFile::try_join() {
  if (!(home_.is_shared() ? try_open_shared() : try_open_private())) return false;
  if (set_lock(file_, membership, F_WRLCK) && !is_unlinked(file_)) {
    if (home_.is_shared() || our_files().size() == 1)
      initialise();
    else
      unlink(path_.c_str());
  }
  if (!set_lock(file_, membership, F_RDLCK, F_OFD_SETLKW)) os::fail("lock the QP registry");
  // The process that held the exclusive lock may have died before it initialised the file.
  if (read<std::uint32_t>(version_at) == 0) return false;
  return !is_unlinked(file_);
}

void RegistryFile::initialise() const {
  os::check(ftruncate(file_.get(), 0), "empty the QP registry");
  write(secret_at, os::random<std::uint64_t>());
  write(cursor_at, numbering_ == Numbering::random ? os::random<std::uint32_t>() : 0U);
  write(version_at, version);
}

void RegistryFile::leave() {
  if (path_.empty()) return;
  unlock(membership);
  if (remove_if_unused(file_, path_)) remove_abandoned_files();
}

std::size_t RegistryFile::read(off_t at, MutableBytes into) const {
  const os::Uncancellable uncancellable;
  return os::check(pread(file_.get(), into.data(), into.size(), at), "read the QP registry");
}

bool RegistryFile::try_write_bytes(off_t at, Bytes bytes) const {
  return os::write_at(file_, bytes, at);
}

bool RegistryFile::try_lock(Range range, Lock lock) const {
  if (set_lock(file_, range, lock == Lock::shared ? F_RDLCK : F_WRLCK)) return true;
  if (errno != EAGAIN && errno != EACCES) os::fail("lock the QP registry");
  return false;
}

void RegistryFile::unlock(Range range) const { set_lock(file_, range, F_UNLCK); }

bool RegistryFile::is_locked_by_another(Range range) const {
  struct flock request {
    .l_type = F_WRLCK, .l_start = range.start, .l_len = range.length
  };
  os::check(fcntl(file_.get(), F_OFD_GETLK, &request), "examine the QP registry");
  return request.l_type != F_UNLCK;
}

bool RegistryFile::try_claim(off_t at) {
  std::scoped_lock lock{mutex_};
  return !claimed_.contains(at) && try_lock({at}, Lock::exclusive) && claimed_.insert(at).second;
}

void RegistryFile::release(off_t at) {
  std::scoped_lock lock{mutex_};
  unlock({at});
  claimed_.erase(at);
}

bool RegistryFile::is_claimed(off_t at) const {
  std::scoped_lock lock{mutex_};
  return claimed_.contains(at) || is_locked_by_another({at});
}

}  // namespace verbena::fabric
