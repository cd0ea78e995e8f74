#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "engine/background.hpp"
#include "engine/config.hpp"
#include "engine/lane.hpp"
#include "engine/port.hpp"

namespace verbena {

// One process's part of the device: the pools, the lanes and the background thread. Control verbs
// throw an Error. Those of the data path return an errno.
class Engine {
 public:
  // `modules` is the folder that holds the DPDK link.
  Engine(const Config& config, const std::filesystem::path& modules);
  Engine(const Engine&) = delete;
  // Every object must have been destroyed.
  ~Engine();

  const Port& port() const { return port_; }
  std::uint32_t active_mtu() const;

  Handle<Pd> alloc_pd();
  void dealloc_pd(Handle<Pd> pd);

  Ref<Mr> reg_mr(Handle<Pd> pd, const Mr::Attributes& attributes);
  // When this returns, nothing reads or writes the memory any more.
  void dereg_mr(Handle<Mr> mr);

  Ref<Cq> create_cq(Cq::Attributes attributes);
  int poll_cq(Cq& cq, std::span<ibv_wc> out);
  void arm_cq(Cq& cq, bool solicited_only);

  struct QpRequest {
    Handle<Pd> pd;
    Handle<Cq> send_cq;
    Handle<Cq> recv_cq;
    ibv_qp_cap cap{};
    bool signal_all = false;
    Listener async;
  };
  Ref<Qp> create_qp(QpRequest request);
  void modify_qp(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask);
  // Posts and queries go straight to the QP's lane.
  Lane& lane_of(const Qp& qp) { return *lanes_[qp.lane()]; }

  // Each consumes the caller's reference, unless it refuses.
  void destroy(Ref<Cq>& cq);
  void destroy(Ref<Qp>& qp);

  // For a process that ends with the engine alive, whose other threads may still be using it.
  void on_exit() noexcept;

 private:
  Lane::Destination resolve(const ibv_qp_attr& attr) const;

  const Port port_;
  os::Fd counters_file_;
  shm::Registry registry_;
  ArmedCount armed_cqs_{0};
  std::atomic<unsigned> next_lane_{0};

  // Each comes after what it depends on, and so goes before it.
  Pool<Pd> pds_{limits::max_pd};
  MrTable mrs_;
  Pool<Cq> cqs_{limits::max_cq};
  Pool<Qp> qps_{limits::max_qp};
  os::EventFd background_alarm_;
  const std::vector<std::unique_ptr<Lane>> lanes_;
  Background background_;
};

}  // namespace verbena
