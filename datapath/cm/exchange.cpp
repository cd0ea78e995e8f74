#include "cm/exchange.hpp"

#include <cerrno>

namespace verbena::cm {

Exchange::Exchange(Parties parties, std::uint64_t transaction)
    : transaction_{transaction},
      id_{parties.id},
      route_{parties.route},
      sender_{std::move(parties.sender)} {}

void Exchange::abandon(Time now) {
  client_ = nullptr;
  notify_peer_of_close(now);
}

bool Exchange::accepts(const Mad& mad, const Origin& origin) const {
  const bool is_same_link =
      !ring_ || (ring_ == RingId::network) == (origin.ring == RingId::network);
  // A REJ need not name its sender.
  const bool is_same_sender =
      peer_id_ == CommId::none || mad.sender == CommId::none || mad.sender == peer_id_;
  return origin.route.source == route_.destination && is_same_link && is_same_sender;
}

void Exchange::receive(const Mad& mad, const Origin& origin, Time now) {
  ring_ = origin.ring;
  received_.set(mad.body.index());
  on_message(mad, now);
}

void Exchange::on_icmp_error(const Mad& mad, IcmpError icmp_error, Time now) {
  if (deadline_ == never || !retry_ || mad.body.index() != last_->body.index()) return;
  stop_timer();
  on_no_answer(icmp_error == IcmpError::nobody_listens ? ECONNREFUSED : EHOSTUNREACH, now);
}

void Exchange::on_timer(Time now) {
  stop_timer();
  if (!retry_) return on_linger_over();
  // A live peer that has not read the message yet, for example because it is stopped in a debugger,
  // has lost nothing. Waiting for such a peer does not use up a retry.
  if (!client_ || !sender_->is_waiting_for_peer()) {
    if (retry_->retries-- == 0) return on_no_answer(ETIMEDOUT, now);
    answer_again();
  }
  deadline_ = now + retry_->timeout;
}

void Exchange::answer(const Mad::Body& body) {
  last_ = envelope(body);
  answer_again();
}

void Exchange::answer_again() {
  if (last_) sender_->send(*last_);
}

void Exchange::ask(const Mad::Body& body, RetryPolicy retry, Time now) {
  answer(body);
  retry_ = retry;
  deadline_ = now + retry.timeout;
}

void Exchange::wait_longer(Duration timeout, Time now) {
  retry_->timeout = timeout;
  deadline_ = now + timeout;
}

// The back-off grows quickly, because hosts rate-limit ICMP errors and send only a few in a row.
bool Exchange::ask_again_soon(Time now) {
  first_refused_ = std::min(first_refused_, now);
  if (now >= first_refused_ + listener_wait) return false;
  ring_.reset();  // The process that refused is not our peer, so forget its ring.
  ++retry_->retries;
  deadline_ = std::min(now + std::max<Duration>(3 * (now - first_refused_), 8ms),
                       first_refused_ + listener_wait);
  return true;
}

void Exchange::linger(Duration duration, Time now) {
  retry_.reset();
  deadline_ = now + duration;
}

void Exchange::report(const Event& event) const {
  if (client_) client_->on_event(event);
}

}  // namespace verbena::cm
