#include "os/output.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "os/thread.hpp"
#include "os/uncancellable.hpp"

namespace verbena::os {
namespace {

template <class Write>
ssize_t without_signals(Write write) {
  const Uncancellable uncancellable;
  const SignalsBlocked blocked;
  const ssize_t result = write();
  if (const int error = errno; result < 0 && (error == EFBIG || error == EPIPE)) {
    sigset_t raised{};
    sigaddset(&raised, error == EFBIG ? SIGXFSZ : SIGPIPE);
    const timespec no_wait{};
    sigtimedwait(&raised, nullptr, &no_wait);
    errno = error;
  }
  return result;
}

// A short write sets no errno.
bool is_whole(ssize_t written, std::size_t size) {
  if (written >= 0 && std::cmp_less(written, size)) errno = ENOSPC;
  return std::cmp_equal(written, size);
}

}  // namespace

bool write_parts(int fd, std::span<const iovec> parts) {
  std::size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  const auto count = static_cast<int>(parts.size());
  return is_whole(without_signals([&] { return writev(fd, parts.data(), count); }), size);
}

bool write_at(const Fd& file, Bytes bytes, off_t offset) {
  const auto write = [&] { return pwrite(file.get(), bytes.data(), bytes.size(), offset); };
  return is_whole(without_signals(write), bytes.size());
}

bool resize(const Fd& file, off_t size) {
  return without_signals([&] { return ftruncate(file.get(), size); }) == 0;
}

bool append_record(const Fd& file, Bytes record) {
  const ssize_t written =
      without_signals([&] { return write(file.get(), record.data(), record.size()); });
  if (written > 0 && written != std::ssize(record)) {
    struct stat status {};
    const off_t end = lseek(file.get(), 0, SEEK_CUR);
    if (fstat(file.get(), &status) == 0 && status.st_size == end) resize(file, end - written);
  }
  return is_whole(written, record.size());
}

}  // namespace verbena::os
