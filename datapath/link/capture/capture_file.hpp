#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>

#include "base/bytes.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::capture {

enum class Direction : std::uint8_t { sent, received };

// A pcap file that any number of threads and processes append to. Each frame is written with one
// system call, so frames never interleave, and none is lost if a process crashes. libpcap's writer
// is not used because it buffers.
class CaptureFile {
 public:
  // Throws an Error if the file is neither empty nor an earlier capture of verbena's.
  explicit CaptureFile(const std::filesystem::path& file);

  // Wraps the packet in a RoCEv2 frame and appends it. Our MAC address in the frame contains the
  // process ID.
  void add(Bytes packet, wire::Route route, Direction direction) noexcept;

 private:
  os::Fd file_;
  wire::Mac our_mac_{};
  std::atomic<bool> has_failed_{false};
};

}  // namespace verbena::capture
