// Fuzzes both ends of a ring, and the registry, while a broken peer writes anywhere in them.

#include "fuzz/fuzz.hpp"
#include "link/shm/shm_link.hpp"
#include "wire/mad.hpp"

namespace verbena::fuzz {
namespace {

struct alignas(4096) RingMemory : std::array<std::byte, shm::ring_memory_size> {};

void read_burst(shm::RingReader& reader, Bytes ring) {
  for (int count = 0; count < 300; ++count) {
    const Bytes record = reader.next();
    if (record.empty()) return;
    expect(record.data() >= &ring[shm::ring_control_size] &&
               record.data() + record.size() <= ring.data() + ring.size(),
           "a record lies within the ring");
    if (wire::Packet packet; parse(shm::arrival_of(record, 1).packet, packet)) parse_mad(packet);
  }
}

void write_burst(Input& input, shm::RingWriter& writer, Bytes ring) {
  const auto size = input.one_of<std::uint32_t>({shm::max_record_size, 16, 1 + input.up_to(400)});
  for (std::uint32_t count = input.one_of({1U, 3U, 100U, 253U}); count > 0; --count) {
    std::byte* record = writer.claim(size);
    if (!record) return;
    expect(record >= &ring[shm::ring_control_size] && record + size <= ring.data() + ring.size(),
           "a claim lies within the ring");
    if (count != 1) continue;
    const auto start = input.ConsumeBytes<std::byte>(std::min(size, input.up_to(64)));
    std::ranges::copy(start, record);
  }
}

// Overwrites one word of the ring. It usually picks one that steers the other end: a control word,
// or the first word of a record.
void scribble(Input& input, MutableBytes ring, std::uint64_t head) {
  const std::uint64_t position =
      head - shm::cache_line * input.one_of({0U, 1U, input.up_to(1 << 14)});
  const std::uint32_t size = input.one_of({~0U, input.up_to(5000), input.any<std::uint32_t>()});
  const std::uint64_t word = input.mostly(position / shm::cache_line << 32 | size);
  const auto at =
      input.one_of<std::size_t>({shm::ring_control_size + position % shm::ring_length, 0,
                                 2 * shm::cache_line, input.up_to(ring.size() - sizeof word)});
  std::memcpy(&ring[at], &word, sizeof word);
}

void use_ring(Input& input) {
  static const auto memory = std::make_unique<RingMemory>();
  std::memset(memory->data(), 0, memory->size());
  shm::RingWriter writer{*memory};
  shm::RingReader reader{*memory};
  while (input.has_more()) {
    switch (input.up_to(5)) {
      case 0: write_burst(input, writer, *memory); break;
      case 1: writer.publish(); break;
      case 2: read_burst(reader, *memory); break;
      case 3: reader.release(); break;
      case 4: (void)reader.request_doorbell(Doorbell::socket); break;
      default: scribble(input, *memory, writer.position());
    }
    expect(writer.consumed() <= writer.position(), "no more is read than was written");
  }
}

void use_registry(Input& input) {
  fabric::RegistryFile file{fabric::Home{}};
  fabric::RecordTable records{file};
  fabric::PortTable ports{file, records};
  for (int steps = 0; steps < 16 && input.has_more(); ++steps) {
    file.write(fabric::RegistryFile::records_at + input.up_to(300),
               input.any<std::array<std::byte, 16>>());
    const wire::Gid address = wire::Gid::wildcard(input.flag());
    fabric::PortTable::Binding binding{ports, {wire::PortSpace::tcp, address, 1}};
    binding.listen(fabric::Endpoint{1}, input.flag());
    expect(ports.listener_of(binding.service(), address, false) == fabric::Endpoint{1},
           "a notice with no live author hides no listener");
  }
}

}  // namespace

void shared_memory(Input& input) { input.rarely() ? use_registry(input) : use_ring(input); }

}  // namespace verbena::fuzz
