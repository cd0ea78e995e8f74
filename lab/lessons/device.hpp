#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "device/event_queue.hpp"
#include "engine/engine.hpp"
#include "verbs/verbs_object.hpp"

namespace verbena::lab {

// The whole shipped engine, including its progress thread and rings, held as a context would hold
// it. The destructor destroys the remaining objects, and then checks that every pool is empty.
class Device {
 public:
  struct Region {
    ibv_sge sge(std::uint32_t length) const { return {address, length, key}; }

    std::unique_ptr<std::byte[]> memory;
    std::uint64_t address = 0;
    Handle<Mr> mr;
    std::uint32_t key = 0;
  };

  struct End {
    std::shared_ptr<EventQueue> events;
    os::Fd channel;
    Ref<Cq> cq;
    Ref<Qp> qp;
  };

  static constexpr std::uint32_t queue_depth = 2 * tuning::batching_depth;

  static Config config();
  static constexpr wire::Qpn nobody{2};

  explicit Device(const Config& settings = config());
  Device(const Device&) = delete;
  ~Device();

  Engine& engine() { return *engine_; }
  Handle<Pd> pd() const { return pd_; }
  ibv_ah_attr own_address();

  Region& add_region(std::size_t size);
  End& add_end(ibv_qp_type type = IBV_QPT_RC);
  void add_qp(End& end, ibv_qp_type type);
  // With `timeout` 0 the QP waits for an ACK for ever. Otherwise it fails at its first timeout,
  // without a retry.
  void connect(const End& end, wire::Qpn peer, std::uint8_t timeout = 0);
  // `close` will call `destroy`, and calls it again in a later round if it throws.
  void on_close(std::function<void()> destroy);
  void close() { verbs_objects_.destroy_all(*engine_); }

  int post(const End& end, ibv_send_wr request, ibv_sge sge = {});
  std::vector<ibv_wc> poll(const End& end);
  // Deregisters the MR and then frees its memory, as a program may. False if the MR is busy.
  bool deregister(Region& region);

 private:
  std::unique_ptr<Engine> engine_;
  Handle<Pd> pd_;
  std::deque<Region> regions_;
  std::deque<End> ends_;
  provider::VerbsObjects verbs_objects_;
};

// False if the verb refuses with EBUSY.
bool unless_busy(const std::function<void()>& verb);

}  // namespace verbena::lab
