#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <span>

#include "base/bytes.hpp"
#include "os/fd.hpp"

// Write functions that never deliver SIGXFSZ or SIGPIPE, which would kill the program, and that are
// not pthread cancellation points. Each returns false and sets errno unless it succeeds in full.

namespace verbena::os {

bool write_parts(int fd, std::span<const iovec> parts);
bool write_at(const Fd& file, Bytes bytes, off_t offset);
bool resize(const Fd& file, off_t size);
// Appends to a file that is open with O_APPEND. If only part of the record fits, it truncates the
// file to remove that part, unless another writer has appended since.
bool append_record(const Fd& file, Bytes record);

}  // namespace verbena::os
