#pragma once

#include <array>

#include "simulation/host.hpp"
#include "simulation/model.hpp"

namespace verbena::simulation {

// What the two ends of a connection agree on.
struct Terms {
  Terms(Chance& chance, std::uint16_t port);

  wire::ServiceId service;
  ibv_mtu mtu;
  std::uint8_t reads;
  std::uint8_t timeout;
  std::uint8_t retry_count;
  std::uint8_t rnr_retry_count;
};

// The simulated program at one end of an RC connection. It connects through the CM, posts its
// planned requests, and checks every completion. It may also destroy an object or kill its host
// while requests are outstanding.
class End final : cm::Client, cm::Listener {
 public:
  End(Host& host, Network& network, Chance& chance, const Terms& terms, bool is_active);
  End(const End&) = delete;
  // Records the peer, and plans the requests that this end will post.
  void meet(End& peer);

  void run(Time now);
  // Polls the CQ and checks the completions, as a polling thread may do at any moment.
  void poll(Time now);
  Time next_turn() const;

  // The steps of an orderly shutdown. The simulation runs until it is idle before each one.
  void expect_work_finished() const;
  bool can_hang_up() const { return was_established_ && !has_abandoned_ && !has_heard_of_the_end_; }
  void hang_up(Time now);
  void expect_to_have_heard() const;
  void destroy_all(Time now);
  void expect_memory_as_modelled() const;

  bool has_wrapped_psn() const { return has_wrapped_psn_; }
  std::size_t successes() const { return successes_; }
  bool has_killed_its_host() const { return has_killed_its_host_; }
  bool was_cut_short() const { return first_error_ || (!qp_ && completed_ < posted_); }

 private:
  // The disruption that this end causes at `mishap_at_`. Values 0 to 3 deregister that Area's MR.
  enum class Mishap : std::uint8_t { move_to_error = area_count, destroy_qp, destroy_qp_and_id };

  void on_event(const cm::Event& event) override;
  bool covers(const wire::Gid& /*address*/) const override { return true; }
  bool is_backlogged() const override { return exchange_ != nullptr; }
  wire::Service transport() const override { return wire::Service::rc; }
  cm::Client& on_request(cm::Exchange& exchange, const wire::Mad& request) override;

  template <class Step>
  void act(Step step);
  void connect(Time now);
  void answer(Time now);
  void react(cm::Event::Kind event, Time now);
  void move_to(ibv_qp_state state);
  void cause_mishap(Time now);
  void deregister(Area area);
  void destroy_qp();
  void abandon(Time now);

  void post(const Operation& operation);
  void post_receive();
  ibv_sge sge(std::uint32_t at, std::uint32_t length) const;
  void judge_send(const ibv_wc& completion, Time now);
  void judge_receive(const ibv_wc& completion);
  bool has_cause_for(ibv_wc_status status, Time now) const;
  bool is_gone(Area area) const { return !left_at_deregistration_.at(area).empty(); }
  bool is_in(ibv_qp_state state) const { return qp_ && qp_->state() == state; }

  Host& host_;
  Network& network_;
  Chance& chance_;
  const Terms terms_;
  const bool is_active_;
  End* peer_ = nullptr;

  const Image initial_;
  Image memory_ = initial_;
  std::array<Image, area_count> left_at_deregistration_;
  Image left_at_destruction_;
  Handle<Pd> pd_;
  std::array<Handle<Mr>, area_count> mrs_;
  std::array<std::uint32_t, area_count> keys_{};
  Ref<Cq> cq_;
  Ref<Qp> qp_;
  wire::QpOffer offer_;

  Registration listening_;
  cm::Connection* exchange_ = nullptr;
  std::vector<cm::Event::Kind> events_;
  Time connect_at_ = never;
  Time answer_at_ = never;
  Time mishap_at_ = never;
  bool was_established_ = false;
  bool has_heard_of_the_end_ = false;
  bool has_stopped_qp_ = false;
  bool has_abandoned_ = false;
  bool has_killed_its_host_ = false;
  bool has_wrapped_psn_ = false;

  std::vector<Operation> plan_;
  std::size_t posted_ = 0;
  std::size_t completed_ = 0;
  std::size_t successes_ = 0;
  std::optional<ibv_wc_status> first_error_;

  // The indices, in the peer's plan, of the operations that consume a receive.
  std::vector<std::size_t> awaited_;
  const Duration receive_lag_;  // If not 0, receives are posted one by one, and often too late.
  Time next_receive_at_{};
  std::size_t receives_posted_ = 0;
  std::size_t receives_completed_ = 0;
  std::size_t receives_filled_ = 0;
  std::size_t last_receive_ = 0;  // If not 0, the host dies after receiving this many messages.
};

}  // namespace verbena::simulation
