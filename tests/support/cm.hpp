#pragma once

#include <rdma/rdma_cma.h>

#include <string>

#include "support/request.hpp"
#include "support/verbs.hpp"

// Helpers for test programs that connect through the stock librdmacm.

namespace verbena::test {

// The errno of a librdmacm call, or 0.
inline int cm_errno(int result) { return result == 0 ? 0 : errno; }

struct IpAddress {
  // The text may have a scope, as in fe80::1%eth0.
  IpAddress(const std::string& text, std::uint16_t port);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
};

// A copy of a CM event. The original has already been acknowledged.
struct CmEvent : rdma_cm_event {
  Image private_data;
};

class CmChannel {
 public:
  CmChannel();

  rdma_event_channel* get() const { return channel_.get(); }
  // Both throw if no event arrives in time. `expect` also throws if the event has another type.
  CmEvent next(int milliseconds = 60'000) const;
  CmEvent expect(rdma_cm_event_type type) const;

 private:
  std::unique_ptr<rdma_event_channel, decltype(&rdma_destroy_event_channel)> channel_;
};

// Owns an rdma_cm_id, and also a QP and an MR once the ID has a device.
class CmId {
 public:
  explicit CmId(const CmChannel& channel, rdma_port_space space = RDMA_PS_TCP);
  // Takes ownership of the ID that came with a connection request.
  explicit CmId(rdma_cm_id* id) : id_{id} {}
  CmId(const CmId&) = delete;
  ~CmId();

  rdma_cm_id* get() const { return id_; }
  rdma_cm_id* operator->() const { return id_; }
  std::uint16_t port() const { return ntohs(rdma_get_src_port(id_)); }
  Region& memory() { return *memory_; }
  Remote remote() const { return {memory_->address(), memory_->mr->rkey}; }

  void listen(IpAddress address, int backlog = 0) const;
  // Resolves the address and the route, and then creates the QP.
  void resolve(const CmChannel& channel, IpAddress peer);
  void create_qp();
  ibv_wc run(Request request) const;

 private:
  rdma_cm_id* id_ = nullptr;
  std::unique_ptr<Region> memory_;
};

rdma_conn_param connection_parameters(const void* private_data = nullptr, std::size_t size = 0);

}  // namespace verbena::test
