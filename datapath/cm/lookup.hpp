#pragma once

#include "cm/exchange.hpp"

namespace verbena::cm {

// One end of a service ID resolution (SIDR): one side asks which UD QP provides a service, and the
// other replies. Unlike a connection, it leaves no state behind.
class Lookup final : public Exchange {
 public:
  // Creates the requesting end, and sends the SIDR_REQ.
  Lookup(Parties parties, const wire::SidrReq& req, Time now);
  // Creates the replying end. The caller must next pass the same SIDR_REQ to `receive`.
  Lookup(Parties parties, const Mad& request);

  // Sends the SIDR_REP. Throws a Refusal unless a request is waiting for a reply.
  void reply(wire::SidrRep rep, Time now);

  void notify_peer_of_close(Time now) override;
  void on_peer_gone(Time /*now*/) override {}

 private:
  enum class State : std::uint8_t { req_sent, req_received, done };

  void on_message(const Mad& mad, Time now) override;
  void on_no_answer(int error, Time now) override;
  void on_linger_over() override {}

  void finish(const Event& event);

  const wire::ServiceId service_;
  State state_;
};

}  // namespace verbena::cm
