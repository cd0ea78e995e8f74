#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>

#include "base/bytes.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::capture {

enum class Direction : std::uint8_t { sent, received };

// A pcap file that any number of threads and processes add to. Each frame is appended by one
// system call, so none is torn, and none is lost with a process that crashes. libpcap's writer
// would buffer them.
class CaptureFile {
 public:
  // Throws an Error if the file holds anything but an earlier capture of ours.
  explicit CaptureFile(const std::filesystem::path& file);

  // Puts the packet into a RoCEv2 frame. Our end's MAC address holds the process ID.
  void add(Bytes packet, wire::Route route, Direction direction) noexcept;

 private:
  os::Fd file_;
  wire::Mac our_mac_{};
  std::atomic<bool> has_failed_{false};
};

}  // namespace verbena::capture
