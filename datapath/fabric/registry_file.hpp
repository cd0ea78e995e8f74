#pragma once

#include <unistd.h>

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "fabric/home.hpp"
#include "fabric/version.hpp"
#include "os/fd.hpp"

namespace verbena::fabric {

// Selects where QP numbers start. They are normally random, since other hosts remember the numbers
// of processes that have exited. Under --trace they repeat from run to run, so that a user can name
// the QP to trace.
enum class Numbering : std::uint8_t { random, repeatable };

// The file through which processes share a device. A process owns something in it by
// holding a lock on a byte range, and the kernel releases that lock however the process ends. A
// process waits for a lock only while it joins, and never for one that a running member holds, so a
// stopped member blocks nobody.
//
// The file is read and written rather than mapped, so that a full file system, or a member that
// truncates it, causes an error and not a SIGBUS.
class RegistryFile {
 public:
  // The offset of each part. The last three parts hold no data: they are only ranges to lock, far
  // past the end of the file.
  static constexpr off_t version_at = 0;  // The version comes first in every release.
  static constexpr off_t cursor_at = 4;
  static constexpr off_t secret_at = 8;
  static constexpr off_t totals_at = 64;
  static constexpr off_t records_at = 1024;
  static constexpr off_t blocks_at = off_t{1} << 48;
  static constexpr off_t ports_at = off_t{1} << 52;
  static constexpr off_t marks_at = off_t{1} << 61;

  struct Range {
    off_t start = 0;
    off_t length = 1;
  };
  enum class Lock : std::uint8_t { shared, exclusive };

  explicit RegistryFile(Home home, Numbering numbering = Numbering::random);

  const Home& home() const { return home_; }
  Numbering numbering() const { return numbering_; }
  RegistryFile(const RegistryFile&) = delete;
  ~RegistryFile() { leave(); }

  // Leaves the fabric, and removes the file if no other process uses it.
  void leave();
  // A random number that only the fabric's processes know. It authenticates UDP steering probes.
  std::uint64_t secret() const { return read<std::uint64_t>(secret_at); }
  // The user as whom this process joined. It may have changed its user ID since it joined.
  uid_t user() const { return user_; }

  // Returns the number of bytes read.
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
    if (!try_write(at, value)) os::fail("write the QP registry in " + home_.folder());
  }

  // Returns false if another process holds a conflicting lock. This process's own locks never
  // conflict: the new lock replaces them.
  [[nodiscard]] bool try_lock(Range range, Lock lock) const;
  void unlock(Range range) const;
  bool is_locked_by_another(Range range) const;

  // A claim is an exclusive lock on one byte that also excludes this process's other threads.
  [[nodiscard]] bool try_claim(off_t at);
  void release(off_t at);
  bool is_claimed(off_t at) const;

 private:
  std::vector<std::string> our_files() const;
  bool try_open_private();
  bool try_open_shared();
  bool try_join();
  void initialise() const;
  bool try_write_bytes(off_t at, Bytes bytes) const;

  const uid_t user_ = geteuid();
  const Numbering numbering_;
  const Home home_;
  std::string path_;  // It has a random suffix if another user has taken the usual name.
  os::Fd file_;
  mutable std::mutex mutex_;
  std::set<off_t> claimed_;
};

}  // namespace verbena::fabric
