#pragma once

#include <rdma/rdma_cma.h>

#include <string>

#include "support/request.hpp"
#include "support/verbs.hpp"

// What a program that connects through the stock librdmacm needs.

namespace verbena::test {

// The errno of a librdmacm call, or 0.
inline int cm_errno(int result) { return result == 0 ? 0 : errno; }

struct IpAddress {
  // The text may have a scope, as in fe80::1%eth0.
  IpAddress(const std::string& text, std::uint16_t port);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
};

// A copy of an event, which has been acknowledged.
struct CmEvent : rdma_cm_event {
  Image private_data;
};

class CmChannel {
 public:
  CmChannel();

  rdma_event_channel* get() const { return channel_.get(); }
  // Both throw if none comes in time. The second also does if it is of another type.
  CmEvent next(int milliseconds = 60'000) const;
  CmEvent expect(rdma_cm_event_type type) const;

 private:
  std::unique_ptr<rdma_event_channel, decltype(&rdma_destroy_event_channel)> channel_;
};

// An ID, with a QP and some memory once it has a device.
class CmId {
 public:
  explicit CmId(const CmChannel& channel, rdma_port_space space = RDMA_PS_TCP);
  // Takes over the one that a request has brought.
  explicit CmId(rdma_cm_id* id) : id_{id} {}
  CmId(const CmId&) = delete;
  ~CmId();

  rdma_cm_id* get() const { return id_; }
  rdma_cm_id* operator->() const { return id_; }
  std::uint16_t port() const { return ntohs(rdma_get_src_port(id_)); }
  Region& memory() { return *memory_; }
  Remote remote() const { return {memory_->address(), memory_->mr->rkey}; }

  void listen(IpAddress address, int backlog = 0) const;
  // Address and route, and then makes the QP.
  void resolve(const CmChannel& channel, IpAddress peer);
  void create_qp();
  ibv_wc run(Request request) const;

 private:
  rdma_cm_id* id_ = nullptr;
  std::unique_ptr<Region> memory_;
};

rdma_conn_param connection_parameters(const void* private_data = nullptr, std::size_t size = 0);

}  // namespace verbena::test
