#pragma once

#include <map>
#include <memory>
#include <optional>

#include "engine/engine.hpp"
#include "rdma_cm/event.hpp"
#include "rdma_cm/parameters.hpp"

namespace verbena::provider::rdma_cm {

// Implements an rdma_cm_id. An ID is to the CM what a socket is to TCP: it has an address and a
// port, and it either listens or has one peer. It is protected by the connection manager's lock.
// Each command throws a Refusal if the ID's state does not allow it.
class Id final : CmId, cm::Client, cm::Listener {
 public:
  Id(Engine& engine, EventQueue& events, wire::PortSpace space, wire::Service transport,
     std::uint64_t uid);
  Id(const Id&) = delete;
  ~Id() override;

  std::uint32_t handle() const { return handle_; }
  // The value by which librdmacm identifies this ID in events. For a listener's new ID it is 0
  // until the ID is accepted.
  std::uint64_t uid() const { return uid_; }

  void set_option(int name, Bytes value);
  void bind(Name name);
  void listen(std::uint32_t backlog);
  void resolve_address(const std::optional<Name>& source, Name destination);
  void resolve_route();
  void resolve_ib_service() const;
  rdma_ucm_query_route_resp query_route() const;
  ib_uverbs_qp_attr qp_attributes(ibv_qp_state state) const;

  void connect(const rdma_ucm_conn_param& parameters);
  // Accepts a request. librdmacm also sends this command on the active side, without valid
  // parameters, to confirm the peer's reply.
  void accept(const rdma_ucm_conn_param& parameters, std::uint64_t uid);
  void reject(const rdma_ucm_reject& command);
  void notify(std::uint32_t event);
  void disconnect();
  // Queues an event that the program or librdmacm has made itself.
  void write_event(const WriteCmEvent& command);

  // Joins a multicast group, and returns a handle for the membership.
  std::uint32_t join(const wire::Gid& group, std::uint64_t uid);
  bool has_joined(std::uint32_t group) const { return group_events_.contains(group); }
  // Leaves a group. Returns the number of events delivered for the membership, all of which the
  // program must acknowledge before librdmacm frees it.
  std::uint32_t leave(std::uint32_t group);

  void on_delivery(const Event& event);
  std::uint32_t events_delivered() const { return events_delivered_; }
  // Migrates the ID, with its undelivered events, to another channel's queue.
  void move_to(EventQueue& events);

 private:
  enum class State : std::uint8_t { idle, bound, listening, has_address, has_route, has_peer };

  Summary summary() const override;
  void on_device_failure() override;
  void on_event(const cm::Event& event) override;
  bool covers(const wire::Gid& address) const override { return binding_->covers(address); }
  bool is_backlogged() const override { return requests_waiting_ >= backlog_; }
  wire::Service transport() const override { return transport_; }
  cm::Client& on_request(cm::Exchange& exchange, const wire::Mad& request) override;

  void explain_if_nobody_listens(const wire::Mad::Body& message) const;
  Event translate(const wire::Mad::Body& message);
  bool is_datagram() const { return transport_ == wire::Service::ud; }
  bool has_device() const;
  std::shared_ptr<const Port> port() const { return engine_.port().current(); }
  template <class Kind, class Step>
  void act(Step step);

  Engine& engine_;
  EventQueue* events_;
  const std::uint32_t handle_;
  const wire::PortSpace space_;
  const wire::Service transport_;
  const wire::Psn starting_psn_;
  std::uint64_t uid_;
  State state_ = State::idle;

  bool reuses_address_ = false;
  bool is_one_family_ = false;
  std::optional<std::uint8_t> traffic_class_;
  std::optional<wire::TimeCode> ack_timeout_;

  Name local_;
  std::optional<Name> remote_;
  wire::Route route_;
  std::optional<fabric::PortTable::Binding> binding_;
  Registration listening_;
  const Registration listed_;
  std::uint32_t backlog_ = 0;
  std::uint32_t requests_waiting_ = 0;
  cm::Exchange* exchange_ = nullptr;

  std::uint32_t events_delivered_ = 0;
  // The number of events delivered for each multicast membership, by its handle.
  std::map<std::uint32_t, std::uint32_t> group_events_;
};

}  // namespace verbena::provider::rdma_cm
