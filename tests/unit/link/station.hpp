#pragma once

#include <deque>
#include <list>

#include "link/ether/ether_link.hpp"
#include "support/matchers.hpp"
#include "wire/cursor.hpp"

// Ethernet links on fake NICs.
namespace verbena::ether {

using wire::Gid;
using RawFrame = std::vector<std::byte>;

inline Gid address(const char* text) { return Gid::parse(text).value(); }

// A NIC that keeps transmitted frames in `sent` until the test delivers them.
struct FakeNic final : Nic {
  explicit FakeNic(int number, unsigned queues = 1)
      : own{.link_name = "fake",
            .mac = {std::byte{2}, std::byte(number)},
            .mtu = 1500,
            .queues = queues} {}

  const Traits& traits() const override { return own; }
  std::optional<bool> carrier() override { return true; }
  bool request_interrupt() override { return has_interrupt; }
  void close() override {}

  bool allocate(unsigned /*lane*/, std::span<Frame> frames) override {
    if (buffers.size() + frames.size() > pool_size) return false;
    for (Frame& frame : frames) frame = hold(RawFrame(2048));
    return true;
  }

  std::size_t transmit(unsigned lane, unsigned queue, std::span<const Frame> frames) override {
    last_queue = queue;
    frames = frames.first(std::min(frames.size(), ring_size - sent.size()));
    for (const Frame& frame : frames) sent.emplace_back(frame.data, frame.data + frame.size);
    release(lane, frames);
    return frames.size();
  }

  std::size_t receive(unsigned /*lane*/, unsigned queue, std::span<Frame> frames) override {
    if (queue != arrival_queue) return 0;
    std::size_t count = 0;
    for (; count < frames.size() && !arrived.empty(); arrived.pop_front())
      frames[count++] = hold(arrived.front());
    return count;
  }

  void release(unsigned /*lane*/, std::span<const Frame> frames) override {
    for (const Frame& frame : frames)
      buffers.remove_if([&](const RawFrame& one) { return &one == frame.buffer; });
  }

  Frame hold(RawFrame bytes) {
    RawFrame& kept = buffers.emplace_back(std::move(bytes));
    return {&kept, kept.data(), static_cast<std::uint16_t>(kept.size()), wire::Checksum::ours, 0};
  }

  Traits own;
  bool has_interrupt = false;
  unsigned arrival_queue = 0;
  unsigned last_queue = 0;  // Of those that have transmitted.
  std::size_t pool_size = 1000;
  std::size_t ring_size = 1000;
  std::list<RawFrame> buffers;
  std::deque<RawFrame> sent;
  std::deque<RawFrame> arrived;
};

// Receives one burst, and returns the first byte of each packet.
inline std::vector<int> receive_marks(Link& link) {
  std::vector<int> marks;
  for (const Arrival& one : link.receive()) marks.push_back(static_cast<int>(one.packet[0]));
  link.release();
  return marks;
}

struct Station {
  Station(int number, const Identity& identity, unsigned queues = 1)
      : nic{new FakeNic{number, queues}},
        shared{std::make_shared<SharedNic>(std::unique_ptr<Nic>{nic})},
        link{identity, shared, 0} {}

  std::unique_ptr<LinkPath> path_to(const char* peer, std::uint8_t traffic_class = 0) {
    const Gid to = address(peer);
    return link.open_path({link.source_for(to).value(), to, 0, traffic_class, 64}, {});
  }

  // Receives what `other` has sent since the last call, and returns the marks.
  std::vector<int> hear(Station& other) {
    other.link.flush({});
    nic->arrived = std::exchange(other.nic->sent, {});
    std::vector<int> marks;
    while (!nic->arrived.empty()) std::ranges::copy(receive_marks(link), std::back_inserter(marks));
    return marks;
  }

  FakeNic* nic;
  std::shared_ptr<SharedNic> shared;
  EtherLink link;  // Of the first lane.
};

// The packet is `mark` in every byte but those of its destination QP.
inline bool send_marked(LinkPath& path, int mark, wire::Qpn to = {}, std::uint32_t size = 16) {
  wire::Buffer buffer{.size = size};
  if (path.lend({&buffer, 1}) == 0) return false;
  std::fill_n(buffer.data, buffer.size, std::byte(mark));
  wire::Writer{buffer.data + 4}.put(static_cast<std::uint32_t>(to));
  return true;
}

inline Identity identity_of(int number, std::uint16_t vlan = 0) {
  return {.address = {address(fmt::format("198.18.0.{}", number).c_str()), 24},
          .more_addresses = {{address(fmt::format("2001:2::{}", number).c_str()), 64}},
          .vlan = vlan};
}

inline void let_them_meet(Station& one, LinkPath& path, Station& other) {
  EXPECT_FALSE(send_marked(path, 0));
  other.hear(one);
  one.hear(other);
}

}  // namespace verbena::ether
