#include "wire/mad.hpp"

#include <boost/mp11/algorithm.hpp>

#include <algorithm>

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

// Reads or writes the bit fields of a MAD in sequence. Each `layout` function below describes a
// message once, and serves for both parsing and building: depending on its direction, the Codec
// either fills the fields from the bytes, or the bytes from the fields.
class Codec {
 public:
  enum class Direction : uint8_t { read, write };

  Codec(std::array<std::byte, mad_size>& bytes, Direction direction)
      : bytes_{bytes}, is_reading_{direction == Direction::read} {}

  bool is_reading() const { return is_reading_; }
  bool is_ok() const { return is_ok_; }
  void require(bool condition) { is_ok_ = is_ok_ && condition; }

  // Reads or writes a field of `width` bits. Going bit by bit is fast enough, because each
  // connection needs only a few messages.
  template <class T>
  void field(T& field, unsigned width = 8 * sizeof(T)) {
    const auto given = static_cast<uint64_t>(field);
    uint64_t found = 0;
    for (; width-- > 0; ++bit_) {
      const unsigned shift = 7 - bit_ % 8;
      if (!is_reading_)
        bytes_.at(bit_ / 8) |= static_cast<std::byte>((given >> width & 1) << shift);
      found = found << 1 | (std::to_integer<unsigned>(bytes_.at(bit_ / 8)) >> shift & 1);
    }
    field = static_cast<T>(found);
  }

  template <std::size_t size>
  void field(std::array<std::byte, size>& bytes) {
    for (std::byte& byte : bytes) field(byte);
  }

  void field(Psn& psn) {
    uint32_t value = psn.value();
    field(value, 24);
    psn = Psn{value};
  }

  // Passes over a field that is written as `value`, and ignored when read.
  void skip(unsigned width, uint64_t value = 0) {
    for (; width > 64; width -= 8) bit_ += 8;
    field(value, width);
  }

  void constant(unsigned width, uint64_t value) {
    uint64_t found = value;
    field(found, width);
    require(found == value);
  }

  template <class Enum>
  void up_to(Enum last, Enum& value, unsigned width) {
    field(value, width);
    require(value <= last);
  }

 private:
  std::array<std::byte, mad_size>& bytes_;
  const bool is_reading_;
  bool is_ok_ = true;
  unsigned bit_ = 0;
};

// In this header an IPv4 address is padded with zeros, and not with a GID's ::ffff prefix.
void ip_address(Codec& io, Gid& address, bool is_ipv4) {
  if (!is_ipv4) return io.field(address.bytes);
  std::array<std::byte, 4> ip{};
  std::ranges::copy(Bytes{address.bytes}.last(ip.size()), ip.begin());
  io.skip(96);
  io.field(ip);
  address = Gid::from_ip(ip);
}

void layout(Codec& io, std::optional<IpHeader>& header) {
  IpHeader ip = header.value_or(IpHeader{});
  uint8_t header_version = 0;
  uint8_t ip_version = ip.source.is_ipv4() ? 4 : 6;
  if (!header) ip_version = 0;
  io.field(header_version, 4);
  io.skip(4);
  io.field(ip_version, 4);
  io.skip(4);
  io.field(ip.source_port);
  ip_address(io, ip.source, ip_version == 4);
  ip_address(io, ip.destination, ip_version == 4);
  if (header_version == 0 && (ip_version == 4 || ip_version == 6)) header = ip;
}

// RoCE has no LIDs or service levels, and we do not support alternate paths, so those are skipped.
void path_layout(Codec& io, Req& req) {
  constexpr uint32_t permissive_lids = 0xffffffff;
  io.skip(32, permissive_lids);
  io.field(req.path.source.bytes);
  io.field(req.path.destination.bytes);
  io.field(req.path.flow_label, 20);
  io.skip(6);
  io.field(req.packet_rate, 6);
  io.field(req.path.traffic_class);
  io.field(req.path.hop_limit);
  io.skip(8);
  io.field(req.ack_timeout, 5);
  io.skip(3 + 44 * 8);
}

void layout(Codec& io, Mad& mad, Req& req) {
  enum class Type : uint8_t { rc, uc, rd, extended };
  constexpr uint8_t extended_xrc = 1;
  Type type = req.transport == Service::uc ? Type::uc : Type::rc;
  if (req.transport == Service::xrc) type = Type::extended;
  uint8_t extended_type = type == Type::extended ? extended_xrc : 0;
  uint32_t mtu = mtu_code(req.mtu);

  io.field(mad.sender);
  io.skip(32);
  io.field(req.service);
  io.field(req.qp.ca_guid);
  io.skip(64);
  io.field(req.qp.qpn, 24);
  io.field(req.qp.responder_resources);
  io.skip(24);
  io.field(req.qp.initiator_depth);
  io.skip(24);
  io.field(req.remote_response_timeout, 5);
  io.field(type, 2);
  io.field(req.qp.flow_control, 1);
  io.field(req.qp.starting_psn);
  io.field(req.local_response_timeout, 5);
  io.field(req.retry_count, 3);
  io.skip(16, default_pkey);
  io.field(mtu, 4);
  io.skip(1);
  io.field(req.qp.rnr_retry_count, 3);
  io.field(req.max_retries, 4);
  io.field(req.qp.has_srq, 1);
  io.field(extended_type, 3);
  path_layout(io, req);
  layout(io, req.ip);
  io.field(req.private_data);

  io.require(type == Type::extended ? extended_type == extended_xrc : type != Type::rd);
  req.transport = type == Type::uc ? Service::uc : Service::rc;
  if (type == Type::extended) req.transport = Service::xrc;
  req.mtu = min_mtu / 2 << mtu;
  io.require(req.mtu >= min_mtu && req.mtu <= max_mtu);
}

void ids(Codec& io, Mad& mad) {
  io.field(mad.sender);
  io.field(mad.recipient);
}

void layout(Codec& io, Mad& mad, Mra& mra) {
  ids(io, mad);
  io.up_to(Subject::other, mra.subject, 2);
  io.skip(6);
  io.field(mra.service_timeout, 5);
}

void layout(Codec& io, Mad& mad, Rej& rej) {
  constexpr uint8_t info_size = 72;
  uint8_t info_length = rej.reason == RejectReason::timeout ? sizeof(Guid) : 0;
  ids(io, mad);
  io.up_to(Subject::other, rej.subject, 2);
  io.skip(6);
  io.up_to(info_size, info_length, 7);
  io.skip(1);
  io.field(rej.reason);
  io.field(rej.ca_guid);
  io.skip(8 * (info_size - sizeof(Guid)));
  io.field(rej.private_data);
}

void layout(Codec& io, Mad& mad, Rep& rep) {
  Qpn local_qpn = rep.is_xrc ? Qpn{} : rep.qp.qpn;
  Qpn local_eecn = rep.is_xrc ? rep.qp.qpn : Qpn{};
  ids(io, mad);
  io.skip(32);
  io.field(local_qpn, 24);
  io.skip(8);
  io.field(local_eecn, 24);
  io.skip(8);
  io.field(rep.qp.starting_psn);
  io.skip(8);
  io.field(rep.qp.responder_resources);
  io.field(rep.qp.initiator_depth);
  io.field(rep.target_ack_delay, 5);
  io.skip(2);
  io.field(rep.qp.flow_control, 1);
  io.field(rep.qp.rnr_retry_count, 3);
  io.field(rep.qp.has_srq, 1);
  io.skip(4);
  io.field(rep.qp.ca_guid);
  io.field(rep.private_data);

  rep.is_xrc = local_qpn == Qpn{} && local_eecn != Qpn{};
  rep.qp.qpn = rep.is_xrc ? local_eecn : local_qpn;
}

void layout(Codec& io, Mad& mad, Rtu& /*rtu*/) { ids(io, mad); }

void layout(Codec& io, Mad& mad, Dreq& dreq) {
  ids(io, mad);
  io.field(dreq.remote_qpn, 24);
}

void layout(Codec& io, Mad& mad, Drep& /*drep*/) { ids(io, mad); }

void layout(Codec& io, Mad& mad, SidrReq& req) {
  io.field(mad.sender);
  io.skip(16, default_pkey);
  io.skip(16);
  io.field(req.service);
  layout(io, req.ip);
  io.field(req.private_data);
}

void layout(Codec& io, Mad& mad, SidrRep& rep) {
  io.field(mad.recipient);
  io.up_to(SidrStatus::bad_version, rep.status, 8);
  io.skip(24);
  io.field(rep.qpn, 24);
  io.skip(8);
  io.field(rep.service);
  io.field(rep.qkey);
  io.skip(72 * 8);
  io.field(rep.private_data);
}

void layout(Codec& io, Mad& mad) {
  constexpr uint8_t base_version = 1;
  constexpr uint8_t cm_class = 7;
  constexpr uint8_t class_version = 2;
  constexpr uint8_t method_send = 3;
  constexpr std::size_t kinds = std::variant_size_v<Mad::Body>;
  auto attribute = static_cast<uint16_t>(attribute_id<Req> + mad.body.index());

  for (const uint8_t byte : {base_version, cm_class, class_version, method_send})
    io.constant(8, byte);
  io.skip(32);
  io.field(mad.transaction);
  io.field(attribute);
  io.skip(48);

  const std::size_t kind = attribute - std::size_t{attribute_id<Req>};
  if (kind >= kinds) return io.require(false);
  if (io.is_reading())
    boost::mp11::mp_with_index<kinds>(kind, [&](auto index) { mad.body.emplace<index>(); });
  std::visit([&](auto& body) { layout(io, mad, body); }, mad.body);
}

}  // namespace

std::optional<ServiceId> Mad::service() const {
  if (const auto* req = std::get_if<Req>(&body)) return req->service;
  if (const auto* req = std::get_if<SidrReq>(&body)) return req->service;
  return std::nullopt;
}

const std::optional<IpHeader>& Mad::ip() const {
  static constexpr std::optional<IpHeader> none;
  if (const auto* req = std::get_if<Req>(&body)) return req->ip;
  if (const auto* req = std::get_if<SidrReq>(&body)) return req->ip;
  return none;
}

std::optional<Mad> parse_mad(const Packet& packet) {
  if (packet.bth.opcode != opcode_for(Service::ud, Operation::send) ||
      packet.deth.qkey != gsi_qkey || packet.payload.size() != mad_size)
    return std::nullopt;
  // Parse a copy, because a peer may be able to write to the packet's buffer.
  std::array<std::byte, mad_size> copy{};
  std::ranges::copy(packet.payload, copy.begin());
  Codec io{copy, Codec::Direction::read};
  Mad mad;
  layout(io, mad);
  return io.is_ok() ? std::optional{mad} : std::nullopt;
}

MadPacket build_mad(Mad mad, Psn psn) {
  std::array<std::byte, mad_size> bytes{};
  Codec io{bytes, Codec::Direction::write};
  layout(io, mad);

  const Headers headers{.bth = {.opcode = opcode_for(Service::ud, Operation::send),
                                .destination = gsi_qpn,
                                .psn = psn},
                        .deth = {gsi_qkey, gsi_qpn}};
  MadPacket packet{};
  std::ranges::copy(bytes, build(headers, mad_size, packet.data()).begin());
  return packet;
}

}  // namespace verbena::wire
