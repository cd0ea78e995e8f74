#pragma once

#include <infiniband/verbs.h>

#include <algorithm>

#include "base/error.hpp"
#include "cm/connection.hpp"
#include "port/port.hpp"
#include "rdma_cm/abi.hpp"

// Conversions between the structs in librdmacm's commands and the fields of CM messages.

namespace verbena::provider::rdma_cm {

// The ACK timeout is about 0.5 s, as in Linux.
inline constexpr wire::TimeCode default_ack_timeout{17};
inline constexpr std::uint8_t most_retries = 7;

// An IP address and a port. librdmacm holds either family in a sockaddr_in6.
struct Name {
  // Throws a Refusal unless the address is IPv4 or IPv6.
  static Name from(const sockaddr_in6& address);
  sockaddr_in6 to_sockaddr(const Port& port) const;

  wire::Gid address;
  std::uint16_t port_number = 0;
  std::uint32_t flow_label = 0;  // Only an IPv6 address can have one.
};

// A connection's flow label, as Linux chooses it: the source's own, or else a hash of the ports.
std::uint32_t flow_label_of(const Name& source, const Name& destination);

// Copies the program's private data into a CM message. Throws a Refusal if it does not fit.
template <std::size_t room>
void fill(wire::PrivateData<room>& data, const __u8* bytes, std::size_t size) {
  require(size <= room, "the private data is too long");
  std::ranges::copy(std::as_bytes(std::span{bytes, size}), data.begin());
}

// Copies received private data into an event. `Parameters` is rdma_ucm_conn_param or
// rdma_ucm_ud_param.
template <class Parameters>
void copy_private_data(Parameters& parameters, Bytes private_data) {
  std::ranges::copy(private_data, reinterpret_cast<std::byte*>(parameters.private_data));
  parameters.private_data_len = static_cast<__u8>(private_data.size());
}

wire::QpOffer offer_of(const rdma_ucm_conn_param& given, wire::Psn starting_psn, const Port& port);
// Converts the peer's offer to our point of view, which swaps initiator_depth and
// responder_resources.
rdma_ucm_conn_param parameters_of(const wire::QpOffer& offer, Bytes private_data);

ib_uverbs_ah_attr address_vector(const wire::Route& route, const Port& port);
ib_user_path_rec path_record(const wire::Route& route, std::uint32_t mtu, const Port& port);

// Returns the attributes with which librdmacm moves a connection's QP to `state`. Throws a Refusal
// if the handshake has not got far enough yet, or if the connection has ended.
ib_uverbs_qp_attr qp_attributes(const cm::Connection& connection, wire::Psn starting_psn,
                                ibv_qp_state state, const Port& port);

}  // namespace verbena::provider::rdma_cm
