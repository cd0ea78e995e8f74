#pragma once

#include <cstdint>

#include "wire/address.hpp"

namespace verbena {

// One object of a process, as `rdma resource` shows it. Other users may get this, so it holds no
// memory key or address, and it has no padding. Each field is 0 where it does not apply.
struct Resource {
  enum class Kind : std::uint8_t { pd, cq, qp, cm_id, mr, context, srq };
  static constexpr std::uint32_t none = ~0U;

  Kind kind{};
  std::uint8_t device = 0;
  // These two have the values that Linux uses.
  std::uint8_t type = 0;
  std::uint8_t state = 0;
  std::uint32_t number = 0;
  std::uint32_t port = 0;
  std::uint32_t context = 0;
  std::uint32_t pd = none;
  std::uint32_t cq = none;   // Of an XRC SRQ.
  std::uint32_t srq = none;  // Of a QP.
  std::uint32_t users = 0;
  std::uint64_t size = 0;  // Of a CQ in entries, or of an MR in bytes.
  std::uint32_t qpn = 0;   // The peer of a QP, or the QP of a CM ID.
  std::uint32_t rq_psn = 0;
  std::uint32_t sq_psn = 0;
  std::uint32_t port_space = 0;
  std::uint32_t source_port = 0;
  std::uint32_t destination_port = 0;
  wire::Gid source;
  wire::Gid destination;
};
static_assert(std::has_unique_object_representations_v<Resource>);

}  // namespace verbena
