#include "link/udp/udp_receiver.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <cstring>

#include "link/udp/sockets.hpp"
#include "wire/icrc.hpp"

namespace verbena::udp {
namespace {

constexpr std::size_t slot_size = 1 << 16;

// Copies the IP header fields that the kernel reports in control messages into `route`. Returns the
// size of the batch's segments.
std::size_t read_options(mmsghdr& message, wire::Route& route) {
  std::size_t segment_size = message.msg_len;
  for (cmsghdr* option = CMSG_FIRSTHDR(&message.msg_hdr); option;
       option = CMSG_NXTHDR(&message.msg_hdr, option)) {
    const auto is = [&](int level, int type) {
      return option->cmsg_level == level && option->cmsg_type == type;
    };
    // The TOS is one byte, but its control message is padded, so reading a word is safe.
    std::uint32_t word = 0;
    std::memcpy(&word, CMSG_DATA(option), sizeof word);
    if (is(SOL_UDP, udp_gro)) segment_size = word;
    if (is(SOL_IP, IP_TOS)) route.traffic_class = *CMSG_DATA(option);
    if (is(SOL_IPV6, ipv6_flow_info)) route.set_flow_info(ntohl(word));
    if (is(SOL_IP, IP_TTL) || is(SOL_IPV6, IPV6_HOPLIMIT))
      route.hop_limit = static_cast<std::uint8_t>(word);
  }
  return segment_size;
}

}  // namespace

UdpReceiver::UdpReceiver(int socket, const wire::Gid& address, LinkCounters& counters,
                         ReuseportSocket* reuseport)
    : socket_{socket},
      address_{address},
      counters_{counters},
      reuseport_{reuseport},
      memory_{std::make_unique_for_overwrite<std::byte[]>(batches_per_call * slot_size)} {
  for (std::size_t index = 0; index < batches_per_call; ++index) reset(index);
}

void UdpReceiver::receive(std::vector<Arrival>& arrivals) {
  const int count = was_empty_ ? receive_one()
                               : recvmmsg(socket_, messages_.data(), batches_per_call, 0, nullptr);
  was_empty_ = count <= 0;
  for (int index = 0; index < count; ++index) {
    split(index, arrivals);
    reset(index);
  }
}

// Used when the socket was empty last time. recvmmsg would look for a second batch, and so delay
// the first.
int UdpReceiver::receive_one() {
  const ssize_t size = recvmsg(socket_, &messages_[0].msg_hdr, 0);
  messages_[0].msg_len = static_cast<unsigned>(size);
  return size < 0 ? 0 : 1;
}

void UdpReceiver::reset(std::size_t index) {
  Slot& slot = slots_[index];
  slot.data = {&memory_[index * slot_size], slot_size};
  messages_[index].msg_hdr = {.msg_name = slot.source.get(),
                              .msg_namelen = SocketAddress::size(),
                              .msg_iov = &slot.data,
                              .msg_iovlen = 1,
                              .msg_control = slot.control.data(),
                              .msg_controllen = slot.control.size()};
}

void UdpReceiver::split(std::size_t index, std::vector<Arrival>& arrivals) {
  const SocketAddress& source = slots_[index].source;
  Bytes rest{&memory_[index * slot_size], messages_[index].msg_len};

  // Guess that the segments have the IPv4 IDs 0, 1, 2 and so on. That is right for verbena's own
  // batches, and saves searching for the ID.
  wire::Envelope envelope{.route = {source.gid(), address_}, .source_port = source.port()};
  const std::size_t segment_size = read_options(messages_[index], envelope.route);
  IdFilter::Flow& flow = ids_.flow_from(envelope.route.source, source.port());
  do {
    const Bytes datagram = rest.first(std::min(rest.size(), segment_size));
    rest = rest.subspan(datagram.size());
    if (!wire::can_hold_packet(datagram))
      counters_.malformed_pkts += reuseport_ && reuseport_->take_probe(datagram) ? 0 : 1;
    else if (const auto id = implied_ipv4_id(envelope, datagram); !id || !flow.admits(*id))
      ++counters_.icrc_err;
    else
      add_arrival(arrivals, datagram, envelope.route);
    ++envelope.ipv4_id;
  } while (!rest.empty());
}

}  // namespace verbena::udp
