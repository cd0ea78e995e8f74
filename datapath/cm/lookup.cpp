#include "cm/lookup.hpp"

#include "base/error.hpp"

namespace verbena::cm {

Lookup::Lookup(Parties parties, const wire::SidrReq& req, Time now)
    : Exchange{std::move(parties), 0}, service_{req.service}, state_{State::req_sent} {
  transaction_ = static_cast<std::uint64_t>(id());
  ask(req, {}, now);
}

Lookup::Lookup(Parties parties, const Mad& request)
    : Exchange{std::move(parties), request.transaction},
      service_{std::get<wire::SidrReq>(request.body).service},
      state_{State::req_received} {}

// A SIDR_REQ does not carry its sender's timeout. The lookup lingers for 5 s so that it can answer
// a retransmission from Linux, whose timeout is 4.3 s.
void Lookup::reply(wire::SidrRep rep, Time now) {
  require(state_ == State::req_received, "no request waits for an answer");
  rep.service = service_;
  state_ = State::done;
  answer(rep);
  linger(5s, now);
}

void Lookup::on_message(const Mad& mad, Time now) {
  if (const auto* rep = std::get_if<wire::SidrRep>(&mad.body); rep && state_ == State::req_sent)
    if (rep->status != wire::SidrStatus::unsupported || !ask_again_soon(now))
      finish({Event::Kind::replied, &mad.body});
  if (!std::holds_alternative<wire::SidrReq>(mad.body)) return;
  peer_id_ = mad.sender;
  answer_again();
}

void Lookup::on_no_answer(int error, Time now) {
  if (error == ECONNREFUSED)
    on_message({.body = wire::SidrRep{wire::SidrStatus::unsupported}}, now);
  else
    finish({.kind = Event::Kind::unreachable, .error = error});
}

void Lookup::notify_peer_of_close(Time now) {
  if (state_ == State::req_sent) stop_timer();
  if (state_ == State::req_received) reply({wire::SidrStatus::rejected}, now);
}

void Lookup::finish(const Event& event) {
  stop_timer();
  state_ = State::done;
  report(event);
}

}  // namespace verbena::cm
