#include "cm/exchange.hpp"

#include <cerrno>

namespace verbena::cm {

Exchange::Exchange(Parties parties, std::uint64_t transaction)
    : transaction_{transaction},
      id_{parties.id},
      route_{parties.route},
      courier_{std::move(parties.courier)} {}

void Exchange::abandon(Time now) {
  client_ = nullptr;
  take_leave(now);
}

bool Exchange::accepts(const Mad& mad, const Origin& origin) const {
  const bool is_same_link =
      !carrier_ || (carrier_ == Carrier::network) == (origin.carrier == Carrier::network);
  // A REJ need not name its sender.
  const bool is_same_sender =
      peer_id_ == CommId::none || mad.sender == CommId::none || mad.sender == peer_id_;
  return origin.route.source == route_.destination && is_same_link && is_same_sender;
}

void Exchange::receive(const Mad& mad, const Origin& origin, Time now) {
  carrier_ = origin.carrier;
  on_message(mad, now);
}

void Exchange::on_bounce(const Mad& mad, Bounce bounce, Time now) {
  if (deadline_ == never || !patience_ || mad.body.index() != last_->body.index()) return;
  stop_timer();
  on_no_answer(bounce == Bounce::nobody_listens ? ECONNREFUSED : EHOSTUNREACH, now);
}

void Exchange::on_timer(Time now) {
  stop_timer();
  if (!patience_) return on_rested();
  // Nothing is lost while a peer is stopped in a debugger, so that costs no retry.
  if (!client_ || !courier_->is_waiting_for_peer()) {
    if (patience_->retries-- == 0) return on_no_answer(ETIMEDOUT, now);
    answer_again();
  }
  deadline_ = now + patience_->timeout;
}

void Exchange::answer(const Mad::Body& body) {
  last_ = envelope(body);
  answer_again();
}

void Exchange::answer_again() {
  if (last_) courier_->send(*last_);
}

void Exchange::ask(const Mad::Body& body, Patience patience, Time now) {
  answer(body);
  patience_ = patience;
  deadline_ = now + patience.timeout;
}

void Exchange::wait_longer(Duration timeout, Time now) {
  patience_->timeout = timeout;
  deadline_ = now + timeout;
}

// The pauses grow fast, since a host sends only a few ICMP errors in a row.
bool Exchange::ask_again_soon(Time now) {
  first_refused_ = std::min(first_refused_, now);
  if (now >= first_refused_ + listener_grace) return false;
  carrier_.reset();  // Whoever has refused is not our peer.
  ++patience_->retries;
  deadline_ = std::min(now + std::max<Duration>(3 * (now - first_refused_), 8ms),
                       first_refused_ + listener_grace);
  return true;
}

void Exchange::rest(Duration duration, Time now) {
  patience_.reset();
  deadline_ = now + duration;
}

void Exchange::report(const Event& event) const {
  if (client_) client_->on_event(event);
}

}  // namespace verbena::cm
