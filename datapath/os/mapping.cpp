#include "os/mapping.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "base/error.hpp"
#include "os/output.hpp"
#include "os/scheduling.hpp"

namespace verbena::os {
namespace {

// Has the kernel access the word at `address`, so that a bad page gives an error and not a signal.
// FUTEX_WAKE_OP atomically adds 0 to the word, which cannot undo another thread's store. It may
// wake a thread that waits on a word with the odd value below, and waiters allow for that.
bool touch(std::uintptr_t address, bool writable) {
  constexpr int odd_value = 1789;
  constexpr long add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, odd_value);
  std::uint32_t unused = 0;
  if (writable)
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0L, 0L, address, add_nothing) >= 0;
  // This compares the word, and then wakes and requeues nobody.
  return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, &unused, 0L) >= 0 ||
         errno == EAGAIN;
}

}  // namespace

Fd create_sealed_memory(const char* name, std::size_t least, std::size_t size) {
  rlimit limit{};
  check(getrlimit(RLIMIT_FSIZE, &limit), "read the limit for the size of files");
  if (limit.rlim_cur < size) size = std::max<std::size_t>(limit.rlim_cur & -getpagesize(), least);
  Fd memory{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"};
  if (!resize(memory, static_cast<off_t>(size))) fail("size shared memory");
  check(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
        "seal shared memory");
  return memory;
}

Mapping::Mapping(const Fd& memory, std::size_t least, std::size_t size) {
  const int seals = check(fcntl(memory.get(), F_GET_SEALS), "read the seals of shared memory");
  struct stat status {};
  check(fstat(memory.get(), &status), "read the size of shared memory");
  const auto shared = static_cast<std::size_t>(status.st_size);
  if (!(seals & F_SEAL_SHRINK) || shared < least || shared > size)
    throw Error{EPROTO, "shared memory from a peer is not sealed at {} to {} bytes", least, size};

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("map shared memory");
  if (mmap(start, shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(), 0) !=
      start) {
    munmap(start, size);
    fail("map shared memory");
  }
  madvise(start, size, MADV_DONTFORK);
  bytes_ = {static_cast<std::byte*>(start), size};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

// MADV_POPULATE_WRITE would do this in one call, but Linux has it only from 5.14, and neither
// gVisor nor qemu-user has it.
bool populate(Bytes range, bool writable) {
  const auto start = reinterpret_cast<std::uintptr_t>(range.data());
  if (range.empty() || start + range.size() < start) return range.empty();
  const std::uintptr_t page_size = getpagesize();
  // Valgrind would report each word that is not initialised.
  VALGRIND_DISABLE_ERROR_REPORTING;
  std::uintptr_t page = start & -page_size;
  while (page < start + range.size() && touch(page, writable)) page += page_size;
  VALGRIND_ENABLE_ERROR_REPORTING;
  return page >= start + range.size();
}

// Linux lists shared memory that has no file, such as a memfd's, as a deleted file.
bool is_backed_by_files(Bytes range) {
  auto next = reinterpret_cast<std::uintptr_t>(range.data());
  const std::uintptr_t end = next + range.size();
  std::ifstream mappings{"/proc/thread-self/maps"};
  std::uintptr_t from = 0;
  std::uintptr_t to = 0;
  char dash = 0;
  for (std::string rights, rest; next < end &&
                                 mappings >> std::hex >> from >> dash >> to >> rights &&
                                 std::getline(mappings, rest);) {
    if (to <= next) continue;
    if (from > next || !rights.ends_with('s') || rest.ends_with(" (deleted)")) return false;
    next = to;
  }
  return next >= end;
}

// libc's msync is a cancellation point, which a poll must not be.
bool write_back(Bytes range) {
  const auto start = reinterpret_cast<std::uintptr_t>(range.data());
  const std::uintptr_t page = start & -getpagesize();
  return syscall(SYS_msync, page, start - page + range.size(), long{MS_SYNC}) == 0;
}

bool guarded_copy(std::byte* to, Bytes from) {
  const iovec local{to, from.size()};
  const iovec remote{const_cast<std::byte*>(from.data()), from.size()};
  // This passes the thread ID and not the process ID, because the main thread may have exited. It
  // bypasses the libc wrapper, because AddressSanitizer would report a copy into a freed block as a
  // bug in the program.
  return syscall(SYS_process_vm_readv, thread_id(), &local, 1L, &remote, 1L, 0L) ==
         std::ssize(from);
}

}  // namespace verbena::os
