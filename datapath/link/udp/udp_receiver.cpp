#include "link/udp/udp_receiver.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <cstring>

#include "wire/icrc.hpp"

namespace verbena::udp {
namespace {

constexpr std::size_t slot_size = 1 << 16;

std::size_t segment_size_of(const mmsghdr& message) {
  int size = static_cast<int>(message.msg_len);
  if (const cmsghdr* option = CMSG_FIRSTHDR(&message.msg_hdr);
      option && option->cmsg_type == UDP_GRO)
    std::memcpy(&size, CMSG_DATA(option), sizeof size);
  return size;
}

}  // namespace

UdpReceiver::UdpReceiver(int socket, const wire::Gid& address, LinkCounters& counters)
    : socket_{socket},
      address_{address},
      counters_{counters},
      memory_(batches_per_call * slot_size) {
  for (std::size_t index = 0; index < batches_per_call; ++index) reset(index);
}

void UdpReceiver::receive(std::vector<Arrival>& arrivals) {
  const int count = recvmmsg(socket_, messages_.data(), batches_per_call, 0, nullptr);
  for (int index = 0; index < count; ++index) {
    split(index, arrivals);
    reset(index);
  }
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
  const std::size_t segment_size = segment_size_of(messages_[index]);
  Bytes rest{&memory_[index * slot_size], messages_[index].msg_len};

  // The IDs are a guess, which is right for our own batches and spares the search.
  wire::Envelope envelope{.route = {source.gid(), address_}, .source_port = source.port()};
  do {
    const Bytes datagram = rest.first(std::min(rest.size(), segment_size));
    rest = rest.subspan(datagram.size());
    if (!wire::can_hold_packet(datagram))
      ++counters_.malformed_pkts;
    else if (!icrc_matches_some_id(envelope, datagram))
      ++counters_.icrc_err;
    else
      arrivals.push_back(
          {datagram.first(datagram.size() - wire::icrc_size), envelope.route.source});
    ++envelope.ipv4_id;
  } while (!rest.empty());
}

}  // namespace verbena::udp
