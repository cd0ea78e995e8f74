#pragma once

#include <infiniband/verbs.h>

#include <filesystem>
#include <memory>
#include <span>

#include "admin/error_log.hpp"
#include "admin/event_injector.hpp"
#include "admin/totals.hpp"
#include "config/config.hpp"
#include "control/control.hpp"
#include "control/counter_report.hpp"
#include "control/query.hpp"
#include "device/connection_manager.hpp"
#include "device/connector.hpp"
#include "device/memory_verbs.hpp"
#include "device/multicast.hpp"
#include "device/qp_numbers.hpp"
#include "device/xrc.hpp"
#include "port/port_monitor.hpp"
#include "progress/event_waiter.hpp"
#include "progress/poller.hpp"
#include "progress/progress_thread.hpp"

namespace verbena {

// Owns one process's share of the device: the object pools, the lanes and the progress thread.
// Objects that no lane ever references are created and destroyed directly in their pools. Control
// verbs report failure by throwing an Error, and data path verbs by returning an errno.
class Engine {
 public:
  // `modules` is the directory that holds the DPDK link's shared library.
  Engine(const Config& config, const std::filesystem::path& modules,
         std::unique_ptr<Platform> platform, AddressSpace* address_space = nullptr);
  Engine(const Engine&) = delete;
  // All verbs objects must have been destroyed first.
  ~Engine();

  Objects& objects() { return objects_; }
  const fabric::Registry& registry() const { return registry_; }
  PortMonitor& port() { return port_; }
  MemoryVerbs& memory_verbs() { return memory_verbs_; }
  Multicast& multicast() { return multicast_; }
  XrcNames& xrc() { return xrc_; }
  EventWaiter& event_waiter() { return event_waiter_; }
  ConnectionManager& cm() { return cm_; }
  const EventInjector& event_injector() const { return event_injector_; }
  // The first lane's network link, for the calls that need no lock. Null if the device serves this
  // host only.
  const Link* network() const { return lanes_.front()->network(); }

  std::uint32_t active_mtu(const Port& port) const { return connector_.mtu_of(port); }
  CounterReport counters() const;
  // Returns once every thread has finished the packets that it was processing at the time of the
  // call.
  void wait_for_lanes() const;
  void count_failed_verb() { ++failed_verbs_; }

  Ref<Ah> create_ah(Handle<Pd> pd, const ibv_ah_attr& address);

  Ref<Cq> create_cq(Cq::Attributes attributes);
  template <class Out>
  int poll_cq(Cq& cq, std::span<Out> out) {
    return poller_.poll(cq, out);
  }
  void arm_cq(Cq& cq, bool solicited_only);

  Ref<Qp> create_qp(Qp::Attributes attributes);
  void modify_qp(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask);
  ibv_qp_attr query_qp(const Qp& qp);
  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, Posting posting) {
    return poller_.post_send(qp, list, refused, posting);
  }
  int post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused) {
    return lane_of(qp).post_recv(qp, list, refused);
  }

  // Each `destroy` consumes the caller's reference, unless it throws a Refusal.
  void destroy(Ref<Srq>& srq);
  // An XRC receive QP can be opened several times, and lives until its last opener closes it.
  // `element` identifies the opener that is closing.
  void destroy(Ref<Qp>& qp, std::uint64_t element);

  // Cleans up when the process exits with the engine still alive. Other threads may still be using
  // the engine.
  void on_exit() noexcept;
  // Like `on_exit`, for an exit from a signal handler. The interrupted thread may hold any lock.
  void on_interrupted_exit() noexcept;
  // For such a handler that believes that it has destroyed an object, and may now free its buffers.
  void halt() {
    progress_thread_.stop();
    lanes_.halt();
  }

 private:
  Lane& lane_of(const Qp& qp) { return *lanes_[qp.lane()]; }
  std::vector<Lane::Wiring> wire_lanes(const Config& config, const std::filesystem::path& modules);
  std::optional<Control> offer_control(const Config& config);
  std::vector<ProgressThread::Job> jobs();
  // Answers a request from the `verbena` command.
  std::string answer(const std::string& request);
  std::vector<Resource> answer(Query query);
  DeviceCounters device_counters();

  // Each member is declared after those that it depends on, and so is destroyed before them.
  const std::unique_ptr<Platform> platform_;
  PortMonitor port_;
  os::Fd counters_file_;
  fabric::Registry registry_;
  Objects objects_;
  ErrorLog error_log_{objects_};
  std::unique_ptr<capture::CaptureFile> capture_;
  shm::PeerTable peers_;
  std::vector<os::Fd> dpdk_claims_;
  GsiInbox gsi_inbox_;
  Lanes lanes_;
  Lease lease_;
  Poller poller_{lanes_, lease_};
  EventWaiter event_waiter_{lanes_, lease_};
  Connector connector_{lanes_};
  QpNumbers qp_numbers_{registry_, lanes_};
  Sync::Atomic<unsigned> next_lane_{0};
  MemoryVerbs memory_verbs_{objects_, lanes_};
  Multicast multicast_{objects_, lanes_};
  XrcNames xrc_{objects_, lanes_, registry_};
  ConnectionManager cm_{lanes_, connector_, registry_, port_, gsi_inbox_};
  EventInjector event_injector_{objects_, lanes_, port_, cm_};
  const std::optional<Control> control_;
  Totals totals_{registry_, [this] { return device_counters(); }};
  const QuerySocket queries_{registry_, [this](Query query) { return answer(query); }};
  std::atomic<std::uint64_t> failed_verbs_{0};
  ProgressThread progress_thread_;
};

}  // namespace verbena
