#include "link/udp/udp_sender.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "link/udp/sockets.hpp"
#include "os/uncancellable.hpp"

namespace verbena::udp {
namespace {

// The staging buffer is small enough that packets are still in the cache when the kernel copies
// them.
constexpr std::size_t staging_size = 160 << 10;
constexpr std::size_t max_batches = 64;
constexpr std::size_t max_batch_size =
    0xffff - wire::ethernet_size - wire::ipv6_size - wire::udp_size;

template <class T>
void add_option(msghdr& message, int level, int type, T value) {
  auto* option = reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) +
                                            message.msg_controllen);
  *option = {.cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
  std::memcpy(CMSG_DATA(option), &value, sizeof value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

// Behaves like sendmmsg. A single datagram without control messages is sent with sendto, which
// saves the kernel three copies from user memory.
int send_some(int socket, std::span<mmsghdr> messages) {
  const msghdr& first = messages.front().msg_hdr;
  if (messages.size() > 1 || first.msg_controllen != 0)
    return sendmmsg(socket, messages.data(), static_cast<unsigned>(messages.size()), 0);
  return sendto(socket, first.msg_iov->iov_base, first.msg_iov->iov_len, 0,
                static_cast<const sockaddr*>(first.msg_name), first.msg_namelen) < 0
             ? -1
             : 1;
}

}  // namespace

bool UdpSender::Batch::can_take(std::size_t size, std::size_t max_segments) const {
  return size <= segment_size && bytes.size() == segments * segment_size &&
         segments < max_segments && bytes.size() + size <= max_batch_size && !corruption;
}

UdpSender::UdpSender(int socket, LinkCounters& counters)
    : socket_{socket},
      source_port_{name_of_socket(socket).port()},
      counters_{counters},
      staging_{std::make_unique_for_overwrite<std::byte[]>(staging_size)} {
  batches_.reserve(max_batches);
  messages_.reserve(max_batches);
}

// Sealed batches omit the control messages that match the socket's TOS and TTL, so those options
// must never change once they are set.
void UdpSender::expect(const wire::Route& route) {
  const auto set = [&](int option, int value) {
    return setsockopt(socket_, SOL_IP, option, &value, sizeof value) == 0 ? value : unset;
  };
  if (!route.source.is_ipv4() || route.destination.is_multicast()) return;
  if (usual_tos_ == unset) usual_tos_ = set(IP_TOS, route.traffic_class);
  if (usual_ttl_ == unset) usual_ttl_ = set(IP_TTL, route.hop_limit);
}

bool UdpSender::is_last_batch_for(const Target& target) const {
  return !batches_.empty() && batches_.back().target == target;
}

// A flush ends the last batch, and each batch costs a pass through the network stack. So a burst
// that starts a new one asks for room for all of that batch, and for a packet before it.
bool UdpSender::has_room_for(const Target& target, std::span<const wire::Buffer> buffers) const {
  std::size_t wanted = 0;
  for (const wire::Buffer& buffer : buffers) wanted += buffer.size + wire::icrc_size;
  if (!is_last_batch_for(target) ||
      !batches_.back().can_take(buffers.front().size + wire::icrc_size, max_segments_))
    wanted = std::max(wanted, max_batch_size + wire::max_packet_size);
  return staged_ + wanted <= staging_size && batches_.size() + buffers.size() <= max_batches;
}

std::size_t UdpSender::lend(const Target& target, std::span<wire::Buffer> buffers) {
  // Make room for the whole burst first. Flushing midway would send buffers that the caller has not
  // filled yet.
  if (!messages_.empty() || (!has_room_for(target, buffers) && !flush())) return 0;

  // Lent buffers point into `icrcs_`, so it must not move in the loop.
  icrcs_.reserve(std::bit_ceil(icrcs_.size() + buffers.size()));
  const wire::Envelope envelope{.route = target.route, .source_port = source_port_};
  const bool is_ipv4 = target.route.source.is_ipv4();
  bool has_batch = is_last_batch_for(target);
  for (wire::Buffer& buffer : buffers) {
    const std::size_t size = buffer.size + wire::icrc_size;
    buffer.data = &staging_[staged_];
    staged_ += size;
    if (!has_batch || !batches_.back().can_take(size, max_segments_))
      batches_.push_back({.target = target, .bytes = {buffer.data, 0UL}, .segment_size = size});
    has_batch = true;
    Batch& batch = batches_.back();
    batch.bytes = {batch.bytes.data(), batch.bytes.size() + size};
    // The ICRC covers the IPv4 ID. On an unconnected socket that never fragments, the kernel gives
    // the segments of a batch the IDs 0, 1, 2 and so on.
    if (batch.segments == 0 || size != batch.segment_size) batch.seed = icrc_seed(envelope, size);
    const auto id = static_cast<std::uint16_t>(batch.segments++);
    buffer.icrc = &icrcs_.emplace_back(is_ipv4 ? with_ipv4_id(batch.seed, id) : batch.seed,
                                       batch.bytes.last(size));
  }
  return buffers.size();
}

bool UdpSender::flush() {
  if (batches_.empty()) return true;
  const os::Uncancellable uncancellable;
  if (messages_.empty()) seal();

  while (sent_ < messages_.size()) {
    const int count = send_some(socket_, std::span{messages_}.subspan(sent_));
    if (count < 0 && errno == EAGAIN) return false;
    // This error reports an ICMP error for an earlier packet, so try again.
    if (count < 0 && errno == ECONNREFUSED) continue;
    // Before Linux 5.3, a socket may send only flow labels that it has leased. The ICRC does not
    // cover the label, so we do without. Only the control messages change.
    if (count < 0 && errno == EINVAL && batches_[sent_].target.route.flow_label != 0 &&
        std::exchange(sends_flow_labels_, false)) {
      for (std::size_t i = sent_; i < batches_.size(); ++i) messages_[i] = message_for(batches_[i]);
      continue;
    }
    if (count < 0) on_error(batches_[sent_++]);
    for (int done = 0; done < count; ++done) {
      const Batch& batch = batches_[sent_++];
      counters_.sent_pkts += batch.segments;
      counters_.sent_bytes += batch.bytes.size() - batch.segments * wire::icrc_size;
    }
  }
  batches_.clear();
  messages_.clear();
  staged_ = sent_ = 0;
  return true;
}

void UdpSender::seal() {
  for (wire::PendingIcrc& icrc : icrcs_) icrc.write();
  icrcs_.clear();
  for (Batch& batch : batches_) {
    if (batch.corruption)
      wire::corrupt(batch.bytes.subspan((batch.segments - 1) * batch.segment_size),
                    *batch.corruption);
    messages_.push_back(message_for(batch));
  }
}

mmsghdr UdpSender::message_for(Batch& batch) const {
  const wire::Route& route = batch.target.route;
  batch.address = {route.destination, wire::roce_port};
  batch.data = {batch.bytes.data(), batch.bytes.size()};
  msghdr message{.msg_name = batch.address.get(),
                 .msg_namelen = SocketAddress::size(),
                 .msg_iov = &batch.data,
                 .msg_iovlen = 1,
                 .msg_control = batch.control.data()};
  if (batch.segments > 1)
    add_option(message, SOL_UDP, udp_segment, static_cast<std::uint16_t>(batch.segment_size));
  if (route.source.is_ipv4()) {
    if (route.traffic_class != usual_tos_)
      add_option<int>(message, SOL_IP, IP_TOS, route.traffic_class);
    if (route.hop_limit != usual_ttl_ || route.destination.is_multicast())
      add_option<int>(message, SOL_IP, IP_TTL, route.hop_limit);
  } else {
    add_option<int>(message, SOL_IPV6, IPV6_TCLASS, route.traffic_class);
    add_option<int>(message, SOL_IPV6, IPV6_HOPLIMIT, route.hop_limit);
    if (sends_flow_labels_) add_option(message, SOL_IPV6, ipv6_flow_info, htonl(route.flow_label));
  }
  return {message, 0};
}

// The batch is dropped, as it might be on the wire, and the transport treats that like any loss.
void UdpSender::on_error(const Batch& batch) {
  // Before Linux 6.11, an interface without checksum offload rejects UDP_SEGMENT with EIO. Linux
  // 4.18 rejects it over IPv6 with EINVAL.
  const bool is_ipv6_batch = batch.segments > 1 && !batch.target.route.source.is_ipv4();
  if (errno == EIO || (errno == EINVAL && is_ipv6_batch)) max_segments_ = 1;
  counters_.send_err += batch.segments;
}

}  // namespace verbena::udp
