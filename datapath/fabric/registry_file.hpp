#pragma once

#include <unistd.h>

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "fabric/version.hpp"
#include "os/fd.hpp"

namespace verbena::fabric {

// Where QP numbers start. They are normally random, since other hosts remember the numbers of
// processes that have gone. Under --trace they repeat from run to run, so that a user can name one.
enum class Numbering : std::uint8_t { random, repeatable };

// The file through which processes share a device. Whatever a process owns in it is a lock on some
// bytes, which the kernel drops however the process ends. No lock is ever waited for while a member
// runs, so a stopped process holds up nobody.
//
// It is read and written rather than mapped, so a full /dev/shm is an error and not a SIGBUS.
class RegistryFile {
 public:
  // Where each part starts. The last three are only locks, far past the end of the file.
  static constexpr off_t version_at = 0;  // First in every release.
  static constexpr off_t cursor_at = 4;
  static constexpr off_t secret_at = 8;
  static constexpr off_t key_at = 16;
  static constexpr off_t records_at = 64;
  static constexpr off_t blocks_at = off_t{1} << 48;
  static constexpr off_t ports_at = off_t{1} << 52;
  static constexpr off_t marks_at = off_t{1} << 61;

  struct Range {
    off_t start = 0;
    off_t length = 1;
  };
  enum class Lock : std::uint8_t { shared, exclusive };

  // How the name of each of this user's fabrics starts.
  static std::string prefix_of_this_user();

  // With an empty name the file is private to this object.
  explicit RegistryFile(std::string name, Numbering numbering = Numbering::random);

  Numbering numbering() const { return numbering_; }
  RegistryFile(const RegistryFile&) = delete;
  ~RegistryFile() { leave(); }

  // Removes the file, if no other process uses it.
  void leave();
  // A random number that only the members know.
  std::uint64_t secret() const { return read<std::uint64_t>(secret_at); }
  // Another, which is shown only to members.
  FabricKey key() const { return read<FabricKey>(key_at); }
  // Whose fabric it is. This process may have become another user since it joined.
  uid_t user() const { return user_; }

  // Says how many bytes there were.
  std::size_t read(off_t at, MutableBytes into) const;
  template <class T>
  T read(off_t at) const {
    T value{};
    read(at, std::as_writable_bytes(std::span{&value, 1}));
    return value;
  }
  template <class T>
  [[nodiscard]] bool try_write(off_t at, const T& value) const {
    return try_write_bytes(at, std::as_bytes(std::span{&value, 1}));
  }
  template <class T>
  void write(off_t at, const T& value) const {
    if (!try_write(at, value)) os::fail("write the QP registry in /dev/shm");
  }

  // False if another process is in the way. Our own locks never are: they are replaced.
  [[nodiscard]] bool try_lock(Range range, Lock lock) const;
  void unlock(Range range) const;
  bool is_locked_by_another(Range range) const;

  // An exclusive lock on one byte, which keeps this process's other threads out too.
  [[nodiscard]] bool try_claim(off_t at);
  void release(off_t at);
  bool is_claimed(off_t at) const;

 private:
  std::vector<std::string> our_files() const;
  bool try_open();
  bool try_join();
  void initialise() const;
  bool try_write_bytes(off_t at, Bytes bytes) const;

  const uid_t user_ = geteuid();
  const Numbering numbering_;
  const std::string stem_;
  std::string name_;  // The stem, with a suffix if another user has taken that.
  os::Fd file_;
  mutable std::mutex mutex_;
  std::set<off_t> claimed_;
};

}  // namespace verbena::fabric
