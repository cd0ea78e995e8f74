#include "link/capture/capture_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>

#include "base/error.hpp"
#include "base/time.hpp"
#include "os/log.hpp"
#include "os/output.hpp"
#include "wire/cursor.hpp"
#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace verbena::capture {
namespace {

// The pcap file header and record header are in host byte order, which readers detect from the
// magic number.
struct FileHeader {
  friend bool operator==(const FileHeader&, const FileHeader&) = default;

  std::uint32_t magic = 0xa1b23c4d;  // This value means that timestamps are in nanoseconds.
  std::array<std::uint16_t, 2> version{2, 4};
  std::array<std::uint32_t, 2> reserved{};
  std::uint32_t longest_frame = 0xffff;
  std::uint32_t link_type = 1;  // Ethernet.
};

struct Record {
  std::uint32_t seconds;
  std::uint32_t nanoseconds;
  std::uint32_t size;
  std::uint32_t size_on_the_wire;
  std::array<std::byte, wire::ethernet_size + wire::ipv6_size + wire::udp_size +
                            wire::max_packet_size + wire::icrc_size>
      frame;
};

constexpr wire::Mac peers_mac{std::byte{6}};
constexpr std::uint16_t source_port = 0xc000;

}  // namespace

CaptureFile::CaptureFile(const std::filesystem::path& file) {
  const std::string step = fmt::format("open the --pcap file {:?}", file.string());
  file_ = {open(file.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600), step};
  struct stat status {};
  os::check(flock(file_.get(), LOCK_EX), step);  // Only the first process writes the header.
  os::check(fstat(file_.get(), &status), step);

  const FileHeader ours;
  FileHeader found;
  if (S_ISREG(status.st_mode) && status.st_size == 0 &&
      !os::append_record(file_, std::as_bytes(std::span{&ours, 1})))
    os::fail(step);
  if (pread(file_.get(), &found, sizeof found, 0) != sizeof found || found != ours)
    throw Error{EEXIST, "--pcap {:?}: that is not a verbena capture; give a new file's name",
                file.string()};
  os::check(flock(file_.get(), LOCK_UN), step);

  wire::Writer mac{our_mac_.data()};
  mac.put(std::uint16_t{0x0200});
  mac.put(static_cast<std::uint32_t>(getpid()));
}

void CaptureFile::add(Bytes packet, wire::Route route, Direction direction) noexcept {
  if (has_failed_) return;
  // A connection within a host may have one IPv4 and one IPv6 GID, which no IP header can express.
  if (route.source.is_ipv4() != route.destination.is_ipv4()) route.source = route.destination;
  const wire::Envelope envelope{route, source_port};
  wire::Ethernet ethernet{peers_mac, our_mac_, ether_type_of(route.source)};
  if (direction == Direction::received) std::swap(ethernet.destination, ethernet.source);

  // The record is on the heap because the calling thread's stack may be small.
  const std::unique_ptr<Record> memory{new (std::nothrow) Record};
  if (!memory) return;
  Record& record = *memory;
  const std::size_t headers_size = ethernet.size() + envelope.size();
  const auto payload =
      MutableBytes{record.frame}.subspan(headers_size, packet.size() + wire::icrc_size);
  build_ethernet(ethernet, record.frame.data());
  build_envelope(envelope, payload.size(), &record.frame[ethernet.size()]);
  std::ranges::copy(packet, payload.begin());
  write_icrc(envelope, payload);

  const Duration time = std::chrono::system_clock::now().time_since_epoch();
  record.seconds = static_cast<std::uint32_t>(time / 1s);
  record.nanoseconds = static_cast<std::uint32_t>((time % 1s).count());
  record.size = record.size_on_the_wire = static_cast<std::uint32_t>(headers_size + payload.size());
  const Bytes bytes = std::as_bytes(std::span{&record, 1});
  if (!os::append_record(file_, bytes.first(offsetof(Record, frame) + record.size)) &&
      !has_failed_.exchange(true))
    os::log(
        "cannot write the --pcap file, so the capture ends here; is the disk full, or "
        "`ulimit -f` low?");
}

}  // namespace verbena::capture
