#pragma once

#include "cm/exchange.hpp"

namespace verbena::cm {

// One end of a service ID resolution (SIDR): one side asks which UD QP has a service, and the other
// replies. Nothing remains of it afterwards.
class Lookup final : public Exchange {
 public:
  // The asking end.
  Lookup(Parties parties, const wire::SidrReq& req, Time now);
  // The replying end, which must next receive the request.
  Lookup(Parties parties, const Mad& request);

  // Throws a Refusal unless a request waits for it.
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
