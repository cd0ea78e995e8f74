#include "link/udp/steering.hpp"

#include <linux/filter.h>
#include <sys/socket.h>

#include <vector>

#include "wire/cursor.hpp"
#include "wire/mad.hpp"

namespace verbena::udp {
namespace {

using Code = std::vector<sock_filter>;

// A program with more keys would not fit the smallest net.core.optmem_max. Packets for the
// remaining keys are relayed through shared memory.
constexpr std::size_t max_keys = 800;
// If the program returns an index past the end of the group, the kernel picks a socket by a hash
// of the addresses and ports.
constexpr std::uint32_t by_hash = ~0U;

Code op(int code, std::uint32_t operand = 0) {
  return {{static_cast<std::uint16_t>(code), 0, 0, operand}};
}

Code operator+(Code first, const Code& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Branches on whether the accumulator equals `value`. Neither branch may be longer than 254
// instructions.
Code if_equal(std::uint32_t value, Code then, const Code& otherwise = {}) {
  if (!otherwise.empty())
    then = then + op(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(otherwise.size()));
  const Code test{{BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(then.size()), value}};
  return test + then + otherwise;
}

Code load_word(std::uint32_t offset) { return op(BPF_LD | BPF_W | BPF_ABS, offset); }
Code shift_right(std::uint32_t bits) { return op(BPF_ALU | BPF_RSH | BPF_K, bits); }
Code choose(std::uint32_t index) { return op(BPF_RET | BPF_K, index); }
Code choose_accumulator() { return op(BPF_RET | BPF_A); }

Code if_for_gsi(const Code& then, const Code& otherwise) {
  return load_word(4) + op(BPF_ALU | BPF_AND | BPF_K, wire::max_qpn) +
         if_equal(static_cast<std::uint32_t>(wire::gsi_qpn), then, otherwise);
}

// Loads the packet's steering key into the accumulator. For a REQ or SIDR_REQ that is the requested
// service. Otherwise it is the block of the destination QP number or communication ID, computed as
// in Registry::Block::index_of.
Code load_key() {
  namespace offset = wire::mad_offset;
  const Code service = load_word(offset::service_low_half);
  const Code recipient =
      if_equal(wire::attribute_id<wire::SidrRep>, load_word(offset::sidr_rep_recipient),
               load_word(offset::recipient));
  const Code of_mad =
      op(BPF_LD | BPF_H | BPF_ABS, offset::attribute) +
      if_equal(wire::attribute_id<wire::Req>, service,
               if_equal(wire::attribute_id<wire::SidrReq>, service, recipient + shift_right(16)));
  return if_for_gsi(of_mad, shift_right(8));
}

Code program_for(const Steering& steering) {
  Code code = op(BPF_LD | BPF_W | BPF_LEN) +
              if_equal(sizeof(Probe), load_word(8) + choose_accumulator()) + load_key();
  for (std::size_t count = 0; const auto& [key, index] : steering.indices)
    if (++count <= max_keys) code = std::move(code) + if_equal(key, choose(index));

  // A MAD that nobody owns goes to a random socket, since any process can reject it. If that
  // process is stopped, a retransmission is likely to reach another.
  const Code at_random = load_word(static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_RANDOM)) +
                         op(BPF_ALU | BPF_MOD | BPF_K, steering.sockets) + choose_accumulator();
  return code + if_for_gsi(at_random, {}) + choose(by_hash);
}

}  // namespace

void attach(const os::Fd& socket, const Steering& steering) {
  Code code = program_for(steering);
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  os::check(
      setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program),
      "share UDP port 4791 with other processes");
}

Probe make_probe(std::uint64_t secret, std::uint32_t index) {
  Probe probe{};
  wire::Writer out{probe.data()};
  out.put(secret);
  out.put(index);
  return probe;
}

std::optional<std::uint32_t> parse_probe(Bytes datagram, std::uint64_t secret) {
  wire::Reader in{datagram.data()};
  if (datagram.size() != sizeof(Probe) || in.get<std::uint64_t>() != secret) return std::nullopt;
  return in.get<std::uint32_t>();
}

}  // namespace verbena::udp
