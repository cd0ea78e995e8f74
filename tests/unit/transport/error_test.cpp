// Provokes each row of the error table on each service that it applies to, and checks both ends.
// The expected results are written out here, and not read from the table.

#include <functional>
#include <optional>

#include "unit/transport/ends.hpp"

namespace verbena::test {
namespace {

using enum wire::NakCode;
using wire::Service, wire::Syndrome;

constexpr std::array<std::pair<Service, const char*>, 4> every_service{
    {{Service::rc, "Rc"}, {Service::uc, "Uc"}, {Service::ud, "Ud"}, {Service::xrc, "Xrc"}}};

// What a program sees at one end.
struct Seen {
  ibv_qp_state state = IBV_QPS_RTS;
  std::vector<ibv_wc_status> completions;
  std::vector<ibv_event_type> events;
};

void expect_seen(Node& node, const Seen& expected) {
  std::vector<ibv_wc_status> statuses;
  for (const ibv_wc& wc : node.take_completions()) statuses.push_back(wc.status);
  EXPECT_EQ(statuses, expected.completions);
  EXPECT_EQ(node.take_events(), expected.events);
  EXPECT_EQ(node.state(), expected.state);
}

using Packets = std::vector<Carried>;

struct ErrorCase {
  std::string name;
  std::vector<TransportError> errors;  // The rows of the error table that this case must reach.
  Services services;
  // Provokes the error, and returns the packets to deliver to the server.
  std::function<Packets(Ends&)> provoke;
  Seen client;
  Seen server;
  std::optional<Syndrome> answer;
  Settings of_client;
  Settings of_server;
  Service service{};
};

Packets write_word(Ends& ends) {
  return ends.post(write(ends.client.sge(0, 8), ends.server.remote()));
}
Packets read_word(Ends& ends) {
  return ends.post(read(ends.client.sge(0, 8), ends.server.remote()));
}
Packets send_word(Ends& ends) { return ends.post(send(ends.client.sge(0, 8))); }

template <class Change>
auto changed(Packets (*request)(Ends&), Change change) {
  return [=](Ends& ends) {
    Packets packets = request(ends);
    change(packets[0]);
    return packets;
  };
}

std::vector<ErrorCase> errors_in_requests() {
  using namespace services;
  std::vector<ErrorCase> cases;
  const auto fatal = [&](const char* name, TransportError error, Services on, auto provoke,
                         wire::NakCode nak, const Seen& server) -> ErrorCase& {
    constexpr std::array<std::pair<TransportError, ibv_wc_status>, 4> by_nak{
        {{},
         {TransportError::invalid_request_nak, IBV_WC_REM_INV_REQ_ERR},
         {TransportError::remote_access_nak, IBV_WC_REM_ACCESS_ERR},
         {TransportError::remote_operation_nak, IBV_WC_REM_OP_ERR}}};
    const auto [at_client, status] = by_nak.at(static_cast<std::size_t>(nak));
    return cases.emplace_back(ErrorCase{name,
                                        {error, at_client},
                                        on,
                                        provoke,
                                        {IBV_QPS_ERR, {status}},
                                        server,
                                        Syndrome::nak(nak)});
  };
  const auto unanswered = [&](const char* name, TransportError error, Services on, auto provoke,
                              const Seen& server = {}) -> ErrorCase& {
    return cases.emplace_back(
        ErrorCase{name, {error}, on, provoke, {IBV_QPS_RTS, {IBV_WC_SUCCESS}}, server});
  };
  const Seen access_event{IBV_QPS_ERR, {}, {IBV_EVENT_QP_ACCESS_ERR}};
  const Seen request_event{IBV_QPS_ERR, {}, {IBV_EVENT_QP_REQ_ERR}};
  const auto failed_receive = [](ibv_wc_status status) { return Seen{IBV_QPS_ERR, {status}}; };
  const auto bad_write = [&](const char* name, TransportError error, auto provoke) {
    fatal(name, error, reliable, provoke,
          error == TransportError::bad_rkey ? remote_access_error : invalid_request,
          error == TransportError::opcode_sequence ? request_event : access_event);
    unanswered(name, error, uc, provoke);
  };

  bad_write("WrongKey", TransportError::bad_rkey,
            changed(write_word, [](Carried& one) { one.reth.rkey = wire::Key{1}; }));
  bad_write("WrongLowByteOfKey", TransportError::bad_rkey, changed(write_word, [](Carried& one) {
              one.reth.rkey = wire::Key{static_cast<std::uint32_t>(one.reth.rkey) ^ 1};
            }));
  bad_write("RangeStartsEarly", TransportError::bad_rkey,
            changed(write_word, [](Carried& one) { --one.reth.address; }));
  bad_write("RangeWraps", TransportError::bad_rkey,
            changed(write_word, [](Carried& one) { one.reth.address = -4ULL; }));
  bad_write("OnlyTheLastPacketIsOutOfRange", TransportError::bad_rkey, [](Ends& ends) {
    return ends.post(write(ends.client.sge(0, mtu + 1), ends.server.remote(65536 - mtu)));
  });
  bad_write("PayloadLongerThanDeclared", TransportError::bad_length,
            changed(write_word, [](Carried& one) { --one.reth.length; }));
  bad_write("PayloadShorterThanDeclared", TransportError::bad_length,
            changed(write_word, [](Carried& one) { ++one.reth.length; }));
  bad_write("PayloadOverTheMtu", TransportError::bad_length, changed(write_word, [](Carried& one) {
              one.payload.resize(one.reth.length = mtu + 4, 1);
            }));
  bad_write("LastWithoutFirst", TransportError::opcode_sequence,
            changed(write_word, [](Carried& one) {
              one.bth.opcode = in_service(service_of(one.bth.opcode), wire::Opcode::rc_write_last);
            }));
  fatal("OperationDisabled", TransportError::operation_disabled, reliable, write_word,
        invalid_request, request_event)
      .of_server.access = IBV_ACCESS_REMOTE_READ;
  unanswered("OperationDisabled", TransportError::operation_disabled, uc, write_word)
      .of_server.access = 0;

  fatal("ReadPastTheEnd", TransportError::bad_rkey, reliable,
        changed(read_word, [](Carried& one) { one.reth.address += 65530; }), remote_access_error,
        access_event);
  fatal("NoReadResources", TransportError::too_many_reads, reliable, read_word, invalid_request,
        access_event)
      .of_server.max_dest_rd_atomic = 0;
  const auto misaligned_add = [](Ends& ends) {
    return ends.post(fetch_add(ends.client.sge(0, 8), ends.server.remote(4), 1));
  };
  const auto misaligned_write = [](Ends& ends) {
    return ends.post({IBV_WR_ATOMIC_WRITE, {ends.client.sge(0, 8)}, ends.server.remote(4)});
  };
  fatal("MisalignedAtomic", TransportError::misaligned_atomic, reliable, misaligned_add,
        invalid_request, access_event);
  fatal("MisalignedAtomicWrite", TransportError::misaligned_atomic, reliable, misaligned_write,
        invalid_request, access_event);
  fatal("NoSuchSrq", TransportError::bad_srq, xrc,
        changed(write_word, [](Carried& one) { one.srq = {}; }), invalid_request, request_event);

  const auto into = [](std::size_t offset, std::size_t length, auto request) {
    return [=](Ends& ends) {
      ends.server.post_receive({ends.server.sge(offset, length)});
      return request(ends);
    };
  };
  fatal("ReceiveTooShort", TransportError::receive_too_short, reliable, into(0, 7, send_word),
        invalid_request, failed_receive(IBV_WC_LOC_LEN_ERR));
  unanswered("ReceiveTooShort", TransportError::receive_too_short, uc, into(0, 7, send_word),
             {IBV_QPS_RTS, {IBV_WC_LOC_LEN_ERR}});
  unanswered("NoRoomForTheGrh", TransportError::receive_too_short, ud, into(0, 47, send_word),
             {IBV_QPS_RTS, {IBV_WC_LOC_LEN_ERR}});
  fatal("BadReceiveBuffer", TransportError::bad_receive_buffer, reliable,
        into(65532, 64, send_word), remote_operational_error, failed_receive(IBV_WC_LOC_PROT_ERR));
  unanswered("BadReceiveBuffer", TransportError::bad_receive_buffer, unreliable,
             into(65532, 64, send_word), failed_receive(IBV_WC_LOC_PROT_ERR));
  const auto wrong_key_with_immediate = into(0, 0, [](Ends& ends) {
    return ends.post(write_with_immediate(ends.client.sge(0, 8), {8, 1}, 0));
  });
  fatal("WrongKeyWithImmediate", TransportError::bad_rkey, reliable, wrong_key_with_immediate,
        remote_access_error, failed_receive(IBV_WC_LOC_ACCESS_ERR));
  unanswered("WrongKeyWithImmediate", TransportError::bad_rkey, uc, wrong_key_with_immediate);
  const auto invalidate_a_region = into(0, 0, [](Ends& ends) {
    return ends.post(Request{IBV_WR_SEND_WITH_INV, {}}.with(
        [&](ibv_send_wr& wr) { wr.invalidate_rkey = ends.server.remote().rkey; }));
  });
  fatal("InvalidateARegion", TransportError::bad_invalidate, reliable, invalidate_a_region,
        remote_access_error, failed_receive(IBV_WC_MW_BIND_ERR));
  unanswered("WrongQkey", TransportError::bad_qkey, ud,
             into(0, 64, changed(send_word, [](Carried& one) { one.deth.qkey = {}; })));
  unanswered("DatagramOverTheMtu", TransportError::bad_length, ud,
             into(0, 512, changed(send_word, [](Carried& one) { one.payload.resize(mtu + 4); })));
  unanswered("NoReceive", TransportError::no_receive, unreliable, send_word);
  cases.push_back({.name = "NoReceive",
                   .errors = {TransportError::no_receive, TransportError::rnr_retries_exhausted},
                   .services = reliable,
                   .provoke = send_word,
                   .client = {IBV_QPS_ERR, {IBV_WC_RNR_RETRY_EXC_ERR}},
                   .answer = Syndrome::rnr_nak(Settings{}.min_rnr_timer),
                   .of_client = {.rnr_retry = 0}});
  return cases;
}

// Local errors at the requester. None of them may have an effect on the server.
std::vector<ErrorCase> errors_at_the_sender() {
  using namespace services;
  std::vector<ErrorCase> cases;
  const auto add = [&](const char* name, TransportError error, Services on, auto provoke,
                       ibv_qp_state state, ibv_wc_status status) -> ErrorCase& {
    return cases.emplace_back(ErrorCase{name, {error}, on, provoke, {state, {status}}});
  };
  const auto bad_buffer = [](Ends& ends) { return ends.post(send(ends.client.sge(65530, 8))); };
  const auto bad_invalidate = [](Ends& ends) { return ends.post({IBV_WR_LOCAL_INV, {}}); };
  const auto too_long = [](Ends& ends) { return ends.post(send(ends.client.sge(0, mtu + 1))); };
  const auto silence = [](Ends& ends) {
    write_word(ends);
    ends.client.time_out();
    return Packets{};
  };
  const auto with_response = [](auto change) {
    return [=](Ends& ends) {
      ends.server.receive(read_word(ends));
      Carried response = ends.server.take_packet();
      change(response);
      ends.client.receive(response);
      return Packets{};
    };
  };
  const auto of_an_atomic = with_response([](Carried& one) {
    one.bth.opcode = opcode_for(service_of(one.bth.opcode), wire::Operation::atomic_acknowledge);
    one.payload.clear();
  });

  add("BadSendBuffer", TransportError::bad_send_buffer, reliable, bad_buffer, IBV_QPS_ERR,
      IBV_WC_LOC_PROT_ERR);
  add("BadSendBuffer", TransportError::bad_send_buffer, unreliable, bad_buffer, IBV_QPS_SQE,
      IBV_WC_LOC_PROT_ERR);
  add("TooLong", TransportError::datagram_too_long, ud, too_long, IBV_QPS_SQE, IBV_WC_LOC_LEN_ERR);
  add("NoSuchWindow", TransportError::bad_window_request, reliable, bad_invalidate, IBV_QPS_ERR,
      IBV_WC_MW_BIND_ERR);
  add("NoSuchWindow", TransportError::bad_window_request, uc, bad_invalidate, IBV_QPS_SQE,
      IBV_WC_MW_BIND_ERR);
  add("ReadsDisabled", TransportError::reads_disabled, reliable, read_word, IBV_QPS_ERR,
      IBV_WC_LOC_QP_OP_ERR)
      .of_client.max_rd_atomic = 0;
  add("Silence", TransportError::retries_exhausted, reliable, silence, IBV_QPS_ERR,
      IBV_WC_RETRY_EXC_ERR)
      .of_client.retry_cnt = 0;
  add("WrongResponse", TransportError::bad_response, reliable, of_an_atomic, IBV_QPS_ERR,
      IBV_WC_BAD_RESP_ERR);
  add("LongResponse", TransportError::bad_response_length, reliable,
      with_response([](Carried& one) { one.payload.resize(12); }), IBV_QPS_ERR, IBV_WC_LOC_LEN_ERR);

  const auto overrun = [](Ends& ends) {
    for (int i = 0; i < 2; ++i) {
      ends.server.post_receive({ends.server.sge(0, 0)});
      const Packets request = ends.post({IBV_WR_SEND, {}});
      if (request.at(0).bth.ack_request) ends.server.receive(request);
      ends.client.receive(ends.server.take_packets());
    }
    ends.server.take_completions();
    return Packets{};
  };
  ErrorCase& row =
      add("CqOverrun", TransportError::cq_overrun, all, overrun, IBV_QPS_ERR, IBV_WC_SUCCESS);
  row.client.events = {IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL};
  row.of_client.cq_size = 1;

  for (const TransportError error : {TransportError::qp_fatal, TransportError::device_fatal}) {
    const auto inject = [=](Ends& ends) {
      ends.client.link_room = 0;
      send_word(ends);
      ends.client.fail(error);
      return Packets{};
    };
    const bool is_of_qp = error == TransportError::qp_fatal;
    Seen& seen = add(is_of_qp ? "QpFatal" : "DeviceFatal", error, all, inject, IBV_QPS_ERR,
                     IBV_WC_WR_FLUSH_ERR)
                     .client;
    if (is_of_qp) seen.events = {IBV_EVENT_QP_FATAL};
  }
  return cases;
}

std::vector<ErrorCase> error_cases() {
  std::vector<ErrorCase> cases;
  for (const auto& group : {errors_in_requests(), errors_at_the_sender()})
    for (const ErrorCase& row : group)
      for (const auto& [service, name] : every_service) {
        if (!includes(row.services, service)) continue;
        cases.push_back(row);
        cases.back().name += name;
        cases.back().service = service;
      }
  return cases;
}

using ErrorTable = testing::TestWithParam<ErrorCase>;

TEST_P(ErrorTable, BothEndsSeeWhatTheSpecificationSaysAndNoMemoryChanges) {
  const ErrorCase& row = GetParam();
  Ends ends{row.service, row.of_client, row.of_server};
  ends.client.fill(0, Image(2 * mtu, 0xff));

  ends.server.receive(row.provoke(ends));
  const Packets answers = ends.server.take_packets();
  if (row.answer)
    EXPECT_THAT(answers, ElementsAre(answer(*row.answer, 100, row.service)));
  else
    EXPECT_THAT(answers, IsEmpty());
  ends.client.receive(answers);

  expect_seen(ends.server, row.server);
  expect_seen(ends.client, row.client);
  EXPECT_THAT(ends.server.bytes(0, 65536), Each(0));
}

INSTANTIATE_TEST_SUITE_P(Each, ErrorTable, testing::ValuesIn(error_cases()),
                         [](const auto& row) { return row.param.name; });

TEST(ErrorCases, ReachEveryRowOnEachOfItsServices) {
  const auto cases = error_cases();
  for (const Reaction& row : error_table)
    for (const auto& service : every_service) {
      const auto reaches_it = [&](const ErrorCase& one) {
        return one.service == service.first && std::ranges::count(one.errors, row.error) != 0;
      };
      EXPECT_TRUE(!includes(row.services, service.first) || std::ranges::any_of(cases, reaches_it))
          << "row " << &row - error_table.data() << " on " << service.second;
    }
}

}  // namespace
}  // namespace verbena::test
