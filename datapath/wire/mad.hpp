#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "base/bytes.hpp"
#include "wire/address.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {

// The messages of the InfiniBand connection manager, as values in host order. Each travels as a
// management datagram (MAD) from one QP 1 to another. Only mad.cpp knows their layout.

inline constexpr Qpn gsi_qpn{1};
inline constexpr Qkey gsi_qkey{0x80010000};
inline constexpr std::uint32_t mad_size = 256;

// A communication ID, by which one side identifies a connection. For SIDR, it is the request ID.
enum class CommId : std::uint32_t { none = 0 };

// With IP addressing, a service ID consists of a port space followed by a port number.
enum class ServiceId : std::uint64_t {};
enum class PortSpace : std::uint16_t { ipoib = 0x0002, tcp = 0x0106, udp = 0x0111, ib = 0x013f };

constexpr ServiceId service_id(PortSpace space, std::uint16_t port) {
  return ServiceId{static_cast<std::uint64_t>(space) << 16 | port};
}

// A time of 4.096 µs × 2^value.
enum class TimeCode : std::uint8_t {};

// Private data has a fixed size in each message, which does not say how many bytes are in use.
template <std::size_t size>
using PrivateData = std::array<std::byte, size>;

// With IP addressing, the private data of a request starts with this.
struct IpHeader {
  std::uint16_t source_port = 0;
  Gid source;
  Gid destination;
};

// The parameters of the sender's QP, which both REQ and REP carry.
struct QpOffer {
  Qpn qpn{};
  Psn starting_psn;  // The first PSN that this QP expects to receive.
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t rnr_retry_count = 0;  // The RNR retry count that the other side should use.
  bool flow_control = false;
  bool has_srq = false;
  Guid ca_guid{};
};

struct Req {
  ServiceId service{};
  Service transport = Service::rc;
  QpOffer qp;
  std::uint8_t retry_count = 0;
  TimeCode ack_timeout{};
  std::uint32_t mtu = min_mtu;
  Route path;
  std::uint8_t packet_rate = 0;
  TimeCode remote_response_timeout{};  // The time in which the REQ's receiver must answer.
  TimeCode local_response_timeout{};   // The time in which the REQ's sender will answer.
  std::uint8_t max_retries = 0;
  std::optional<IpHeader> ip;  // Empty if the private data does not start with an IpHeader.
  PrivateData<56> private_data{};
};

// The message that an MRA or REJ answers.
enum class Subject : std::uint8_t { req, rep, other };

// Message receipt acknowledgement: the message has arrived, but the answer will take longer.
struct Mra {
  Subject subject{};
  TimeCode service_timeout{};
};

// The reject reasons that we send. Any other reason from a peer is passed on as a number.
enum class RejectReason : std::uint16_t {
  timeout = 4,
  invalid_comm_id = 6,
  invalid_service_id = 8,
  invalid_transport_type = 9,
  stale_connection = 10,
  consumer = 28,
  vendor_option_not_supported = 35,
};

struct Rej {
  Subject subject{};
  RejectReason reason{};
  // Used only with the reason `timeout`. It helps the receiver to find a connection whose
  // communication ID the sender has not learned yet.
  Guid ca_guid{};
  PrivateData<148> private_data{};
};

struct Rep {
  QpOffer qp;
  TimeCode target_ack_delay{};
  PrivateData<196> private_data{};
  bool is_xrc = false;  // The QP number is then in the field Local EECN, and not in Local QPN.
};

struct Rtu {};

struct Dreq {
  Qpn remote_qpn{};
};

struct Drep {};

// A service ID resolution (SIDR) request, which asks which UD QP provides a service.
struct SidrReq {
  ServiceId service{};
  std::optional<IpHeader> ip;
  PrivateData<180> private_data{};
};

enum class SidrStatus : std::uint8_t {
  success,
  unsupported,
  rejected,
  no_qp,
  redirect,
  bad_version
};

struct SidrRep {
  SidrStatus status{};
  Qpn qpn{};
  ServiceId service{};
  Qkey qkey{};
  PrivateData<136> private_data{};
};

struct Mad {
  // In the order of their attribute IDs.
  using Body = std::variant<Req, Mra, Rej, Rep, Rtu, Dreq, Drep, SidrReq, SidrRep>;

  // The service ID and the IP header of a REQ or SIDR_REQ. Both are empty for other messages.
  std::optional<ServiceId> service() const;
  const std::optional<IpHeader>& ip() const;

  std::uint64_t transaction = 0;
  CommId sender = CommId::none;     // A SIDR_REP has none.
  CommId recipient = CommId::none;  // A request has none.
  Body body;
};

// Returns nothing if the MAD is malformed. It checks the length and the range of enum fields, so
// that later code need not. A reject reason is the exception, and may have any value.
std::optional<Mad> parse_mad(const Packet& packet);

// A whole MAD packet, starting at the BTH.
using MadPacket =
    std::array<std::byte, packet_size(opcode_for(Service::ud, Operation::send), mad_size)>;
MadPacket build_mad(Mad mad, Psn psn);

// The byte offsets of fields in a MadPacket, for filters that steer packets without parsing them.
namespace mad_offset {
inline constexpr std::uint32_t header = sizeof(MadPacket) - mad_size;
inline constexpr std::uint32_t attribute = header + 16;
inline constexpr std::uint32_t body = header + 24;
inline constexpr std::uint32_t recipient = body + 4;
inline constexpr std::uint32_t sidr_rep_recipient = body;
inline constexpr std::uint32_t service_low_half = body + 12;
}  // namespace mad_offset

template <class Body>
inline constexpr std::uint16_t attribute_id = 0x10 + Mad::Body{Body{}}.index();

}  // namespace verbena::wire
