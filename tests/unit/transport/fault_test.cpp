// Provokes each fault that a responder can find, and checks both ends.

#include <functional>
#include <optional>

#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::NakCode;

struct FaultCase {
  const char* name;
  // Posts the request, and returns what reaches the server.
  std::function<std::vector<Carried>(Node& client, Node& server)> provoke;
  wire::NakCode nak;
  ibv_wc_status at_client;
  // The server hears of it through one of these.
  std::optional<ibv_event_type> event;
  std::optional<ibv_wc_status> at_server;
  Settings server;
};

std::vector<Carried> posted(Node& client, Request request) {
  client.post(std::move(request));
  return client.take_packets();
}

std::vector<FaultCase> fault_cases() {
  const auto access = [](const char* name, auto provoke) {
    return FaultCase{name, provoke, remote_access_error, IBV_WC_REM_ACCESS_ERR,
                     IBV_EVENT_QP_ACCESS_ERR};
  };
  const auto invalid = [](const char* name, auto provoke, Settings server = {}) {
    return FaultCase{name, provoke, invalid_request, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR,
                     {},   server};
  };
  const auto plain_write = [](Node& client, Node& server) {
    return posted(client, write(client.sge(0, 8), server.remote()));
  };
  const auto changed_write = [=](auto change) {
    return [=](Node& client, Node& server) {
      auto packets = plain_write(client, server);
      change(packets[0]);
      return packets;
    };
  };
  return {
      access("WrongKey", changed_write([](Carried& one) { one.reth.rkey = wire::Key{1}; })),
      access("RangeStartsEarly", changed_write([](Carried& one) { --one.reth.address; })),
      access("RangeWraps", changed_write([](Carried& one) { one.reth.address = -4ULL; })),
      access("OnlyTheLastPacketIsOutOfRange",
             [](Node& client, Node& server) {
               return posted(client, write(client.sge(0, mtu + 1), server.remote(65536 - mtu)));
             }),
      access("ReadPastTheEnd",
             [](Node& client, Node& server) {
               return posted(client, read(client.sge(0, 8), server.remote(65530)));
             }),
      invalid("PayloadLongerThanDeclared", changed_write([](Carried& one) { --one.reth.length; })),
      invalid("PayloadShorterThanDeclared", changed_write([](Carried& one) { ++one.reth.length; })),
      invalid("PayloadOverTheMtu", changed_write([](Carried& one) {
                one.payload.resize(one.reth.length = mtu + 4, 1);
              })),
      invalid("LastWithoutFirst",
              changed_write([](Carried& one) { one.bth.opcode = wire::Opcode::rc_write_last; })),
      invalid("OperationDisabled", plain_write, {.access = IBV_ACCESS_REMOTE_READ}),
      invalid("MisalignedAtomic",
              [](Node& client, Node& server) {
                return posted(client, fetch_add(client.sge(0, 8), server.remote(4), 1));
              }),
      invalid("NoReadResources",
              [](Node& client, Node& server) {
                return posted(client, read(client.sge(0, 8), server.remote()));
              },
              {.max_dest_rd_atomic = 0}),
      {"ReceiveTooShort",
       [](Node& client, Node& server) {
         server.post_receive({server.sge(0, 7)});
         return posted(client, send(client.sge(0, 8)));
       },
       invalid_request, IBV_WC_REM_INV_REQ_ERR, std::nullopt, IBV_WC_LOC_LEN_ERR},
      {"BadReceiveBuffer",
       [](Node& client, Node& server) {
         server.post_receive({server.sge(0, 8), server.sge(65535, 2)});
         return posted(client, send(client.sge(0, 8)));
       },
       remote_operational_error, IBV_WC_REM_OP_ERR, std::nullopt, IBV_WC_LOC_PROT_ERR},
      {"WrongKeyWithImmediate",
       [](Node& client, Node& server) {
         server.post_receive({});
         return posted(client, write_with_immediate(client.sge(0, 8), {8, 1}, 0));
       },
       remote_access_error, IBV_WC_REM_ACCESS_ERR, std::nullopt, IBV_WC_LOC_ACCESS_ERR},
  };
}

using RcFault = testing::TestWithParam<FaultCase>;

TEST_P(RcFault, EndsTheConnectionAndTouchesNoMemory) {
  const FaultCase& row = GetParam();
  Node client;
  Node server{row.server};
  client.fill(0, Image(2 * mtu, 0xff));

  server.receive(row.provoke(client, server));
  const Carried refusal = server.take_packet();
  EXPECT_THAT(refusal, nak(row.nak, 100));
  EXPECT_THAT(server.bytes(0, 65536), Each(0));
  EXPECT_EQ(server.state(), IBV_QPS_ERR);
  if (row.event) {
    EXPECT_THAT(server.take_events(), ElementsAre(*row.event));
  } else {
    EXPECT_THAT(server.take_completions(), ElementsAre(completed(0, *row.at_server)));
  }
  EXPECT_THAT(server.take_events(), IsEmpty());
  EXPECT_THAT(server.take_completions(), IsEmpty());

  client.receive(refusal);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, row.at_client)));
  EXPECT_EQ(client.state(), IBV_QPS_ERR);
}

INSTANTIATE_TEST_SUITE_P(Each, RcFault, testing::ValuesIn(fault_cases()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace verbena::test
