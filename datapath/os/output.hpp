#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <span>

#include "base/bytes.hpp"
#include "os/fd.hpp"

// Writes that never raise SIGXFSZ or SIGPIPE, which would end the program, and that are no
// cancellation points. Each is false, with errno set, unless it has done all that it was to do.

namespace verbena::os {

bool write_parts(int fd, std::span<const iovec> parts);
bool write_at(const Fd& file, Bytes bytes, off_t offset);
bool resize(const Fd& file, off_t size);
// For a file that is open with O_APPEND. It takes back a record that has only fitted in part.
bool append_record(const Fd& file, Bytes record);

}  // namespace verbena::os
