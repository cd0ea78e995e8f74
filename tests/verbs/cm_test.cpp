// Tests connections through the stock librdmacm, with both ends in this process.

#include "support/cm.hpp"

#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>
#include <future>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

Image padded(Image data, std::size_t size) {
  data.resize(size);
  return data;
}

template <class T>
int set_option(const CmId& id, int name, T value) {
  return cm_errno(rdma_set_option(id.get(), RDMA_OPTION_ID, name, &value, sizeof value));
}

struct RdmaCm : testing::Test {
  explicit RdmaCm(rdma_port_space space = RDMA_PS_TCP)
      : listener{server_events, space}, client{client_events, space} {}

  void resolve(const char* listen_at = "127.0.0.1", const char* connect_to = "127.0.0.1") {
    listener.listen({listen_at, 0});
    client.resolve(client_events, {connect_to, listener.port()});
  }
  static int request(const CmId& from, const Image& data = {}) {
    auto parameters = connection_parameters(data.data(), data.size());
    return cm_errno(rdma_connect(from.get(), &parameters));
  }
  CmEvent take_request() {
    CmEvent event = server_events.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    server.emplace(event.id).create_qp();
    return event;
  }
  int accept(const Image& data = {}) {
    auto parameters = connection_parameters(data.data(), data.size());
    return cm_errno(rdma_accept(server->get(), &parameters));
  }
  void connect() {
    ASSERT_EQ(request(client), 0);
    take_request();
    ASSERT_EQ(accept(), 0);
    client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
    server_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  }

  CmChannel server_events;
  CmChannel client_events;
  CmId listener;
  CmId client;
  std::optional<CmId> server;
};

struct ListenAndConnect {
  const char* listen_at;
  const char* connect_to;
};
struct RdmaCmAddresses : RdmaCm, testing::WithParamInterface<ListenAndConnect> {};

TEST_P(RdmaCmAddresses, ConnectAndCarryData) {
  resolve(GetParam().listen_at, GetParam().connect_to);
  connect();
  EXPECT_EQ(rdma_get_dst_port(server->get()), rdma_get_src_port(client.get()));
  EXPECT_EQ(server->port(), listener.port());
  EXPECT_EQ(rdma_get_peer_addr(server->get())->sa_family,
            IpAddress(GetParam().connect_to, 0).get()->sa_family);

  std::ranges::copy(pattern(9000), server->memory().bytes.begin());
  EXPECT_THAT(client.run(read(client.memory().sge(0, 9000), server->remote())), completed(0));
  EXPECT_EQ(client.memory().bytes, server->memory().bytes);
  EXPECT_THAT(server->run(write(server->memory().sge(0, 8), client.remote())), completed(0));
}

constexpr ListenAndConnect address_pairs[]{{"127.0.0.1", "127.0.0.1"},
                                           {"0.0.0.0", "127.0.0.9"},
                                           {"0.0.0.0", "0.0.0.0"},
                                           {"::1", "::1"},
                                           {"::", "::1"},
                                           {"::", "127.0.0.1"}};
INSTANTIATE_TEST_SUITE_P(LoopbackAndWildcards, RdmaCmAddresses, testing::ValuesIn(address_pairs));

TEST_F(RdmaCm, PrivateDataGoesBothWaysUpToItsLimits) {
  resolve();
  EXPECT_EQ(request(client, pattern(57)), EINVAL);
  ASSERT_EQ(request(client, pattern(56)), 0);
  const CmEvent event = take_request();
  EXPECT_EQ(event.private_data, pattern(56));
  EXPECT_EQ(event.listen_id, listener.get());
  EXPECT_EQ(event.param.conn.qp_num, client->qp->qp_num);
  ASSERT_EQ(accept(pattern(196)), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_ESTABLISHED).private_data, pattern(196));
}

TEST_F(RdmaCm, BothQpsGetAFlowLabelFromThePorts) {
  resolve();
  connect();
  for (ibv_qp* qp : {client->qp, server->get()->qp})
    EXPECT_EQ(query(qp).ah_attr.grh.flow_label, (client.port() * 31U + listener.port()) & 0xfffff);
}

TEST_F(RdmaCm, ARejectionBringsItsPrivateData) {
  resolve();
  ASSERT_EQ(request(client), 0);
  take_request();
  EXPECT_EQ(accept(pattern(197)), EINVAL);
  EXPECT_EQ(cm_errno(rdma_reject(server->get(), pattern(149).data(), 149)), EINVAL);
  ASSERT_EQ(rdma_reject(server->get(), pattern(9).data(), 9), 0);
  const CmEvent event = client_events.expect(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(event.status, 28);
  EXPECT_EQ(event.private_data, padded(pattern(9), 148));
}

TEST_F(RdmaCm, NoListenerAtThatAddressRejects) {
  resolve("127.0.0.1", "127.0.0.2");
  ASSERT_EQ(request(client), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_REJECTED).status, 8);
}

TEST_F(RdmaCm, AListenerForIpv6OnlyRejectsIpv4) {
  ASSERT_EQ(set_option(listener, RDMA_OPTION_ID_AFONLY, 1), 0);
  resolve("::", "127.0.0.1");
  ASSERT_EQ(request(client), 0);
  client_events.expect(RDMA_CM_EVENT_REJECTED);
}

TEST_F(RdmaCm, AnAddressOfAnotherHostIsAnErrorWithoutNetdev) {
  IpAddress far{"198.19.255.1", 7};
  EXPECT_EQ(cm_errno(rdma_bind_addr(listener.get(), far.get())), EADDRNOTAVAIL);
  ASSERT_EQ(rdma_resolve_addr(client.get(), nullptr, far.get(), 2000), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_ADDR_ERROR).status, -ENETUNREACH);
  resolve();  // The ID can be resolved again after the error.
}

TEST_F(RdmaCm, StepsOutOfOrderAreRefused) {
  listener.listen({"127.0.0.1", 0});
  EXPECT_EQ(listener->verbs, nullptr);
  EXPECT_EQ(cm_errno(rdma_bind_addr(client.get(), IpAddress{"0.0.0.0", listener.port()}.get())),
            EADDRNOTAVAIL);
  EXPECT_EQ(cm_errno(rdma_bind_addr(listener.get(), IpAddress{"0.0.0.0", 0}.get())), EINVAL);
  client.resolve(client_events, {"127.0.0.1", listener.port()});
  EXPECT_EQ(cm_errno(rdma_listen(client.get(), 0)), EINVAL);
  EXPECT_EQ(cm_errno(rdma_reject(client.get(), nullptr, 0)), EINVAL);
  connect();
  EXPECT_EQ(request(client), EINVAL);
  EXPECT_EQ(cm_errno(rdma_notify(server->get(), IBV_EVENT_COMM_EST)), EISCONN);
}

TEST_F(RdmaCm, OptionsAndParametersReachBothQps) {
  ASSERT_EQ(set_option(client, RDMA_OPTION_ID_TOS, std::uint8_t{0x68}), 0);
  ASSERT_EQ(set_option(client, RDMA_OPTION_ID_ACK_TIMEOUT, std::uint8_t{21}), 0);
  EXPECT_EQ(set_option(client, RDMA_OPTION_ID_TOS, 0x68), EINVAL);
  EXPECT_EQ(set_option(client, 99, 0), ENOSYS);
  resolve();
  rdma_conn_param asked{
      .responder_resources = 9, .initiator_depth = 7, .retry_count = 5, .rnr_retry_count = 3};
  ASSERT_EQ(rdma_connect(client.get(), &asked), 0);
  EXPECT_EQ(take_request().param.conn.responder_resources, 7);
  rdma_conn_param granted{.responder_resources = 6, .initiator_depth = 2, .rnr_retry_count = 1};
  ASSERT_EQ(rdma_accept(server->get(), &granted), 0);
  client_events.expect(RDMA_CM_EVENT_ESTABLISHED);

  const auto values = [](const CmId& id) {
    const ibv_qp_attr attr = query(id->qp);
    return std::vector<int>{attr.ah_attr.grh.traffic_class,
                            attr.timeout,
                            attr.retry_cnt,
                            attr.rnr_retry,
                            attr.max_rd_atomic,
                            attr.max_dest_rd_atomic};
  };
  EXPECT_THAT(values(client), ElementsAre(0x68, 21, 5, 1, 6, 2));
  EXPECT_THAT(values(*server), ElementsAre(0x68, 21, 5, 3, 2, 6));
}

TEST_F(RdmaCm, DisconnectingIsFollowedByTheEndOfTimeWait) {
  resolve();
  connect();
  ASSERT_EQ(rdma_disconnect(client.get()), 0);
  server_events.expect(RDMA_CM_EVENT_DISCONNECTED);
  ASSERT_EQ(rdma_disconnect(server->get()), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_DISCONNECTED).status, 0);
  client_events.expect(RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

TEST_F(RdmaCm, DestroyingAnIdDisconnects) {
  resolve();
  connect();
  server.reset();
  client_events.expect(RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(RdmaCm, AListenerHoldsItsBacklogAndRejectsItWhenDestroyed) {
  std::optional<CmId> brief{server_events};
  brief->listen({"127.0.0.1", 0}, 1);
  CmId second{client_events};
  CmId marker{client_events};
  client.resolve(client_events, {"127.0.0.1", brief->port()});
  second.resolve(client_events, {"127.0.0.1", brief->port()});
  marker.resolve(client_events, {"127.0.0.2", brief->port()});
  for (const CmId* id : {&client, &second, &marker}) ASSERT_EQ(request(*id), 0);
  EXPECT_EQ(client_events.next().id, marker.get());  // So the first two requests arrived.

  EXPECT_TRUE(is_readable(server_events.get()->fd));
  brief.reset();
  EXPECT_FALSE(is_readable(server_events.get()->fd));
  std::map<rdma_cm_id*, int> reasons;
  for (int i = 0; i < 2; ++i) {
    const CmEvent event = client_events.expect(RDMA_CM_EVENT_REJECTED);
    reasons[event.id] = event.status;
  }
  EXPECT_EQ(reasons[client.get()], 28);
  EXPECT_EQ(reasons[second.get()], 8);
}

TEST_F(RdmaCm, TheDescriptorIsReadableExactlyWhileAnEventWaits) {
  const int fd = client_events.get()->fd;
  set_nonblocking(fd);
  rdma_cm_event* none = nullptr;
  EXPECT_EQ(cm_errno(rdma_get_cm_event(client_events.get(), &none)), EAGAIN);

  std::optional<CmId> other{client_events};
  std::optional<CmId> last{client_events};
  for (const CmId* id : {&client, &*other, &*last})
    ASSERT_EQ(rdma_resolve_addr(id->get(), nullptr, IpAddress{"127.0.0.1", 7}.get(), 1), 0);
  EXPECT_EQ(client_events.next().id, client.get());
  other.reset();
  EXPECT_TRUE(is_readable(fd));
  last.reset();
  EXPECT_FALSE(is_readable(fd));
}

TEST_F(RdmaCm, AnIdTakesItsEventsAlongWhenItMigrates) {
  ASSERT_EQ(rdma_resolve_addr(client.get(), nullptr, IpAddress{"127.0.0.1", 7}.get(), 1), 0);
  ASSERT_EQ(rdma_migrate_id(client.get(), server_events.get()), 0);
  EXPECT_FALSE(is_readable(client_events.get()->fd));
  EXPECT_EQ(server_events.expect(RDMA_CM_EVENT_ADDR_RESOLVED).id, client.get());
  ASSERT_EQ(rdma_resolve_route(client.get(), 1), 0);
  server_events.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

// Writes rdma_get_cm_event's command directly, because that function would leak if cancelled. This
// one is not instrumented, because AddressSanitizer does not clean up after an instrumented frame
// that is cancelled.
[[gnu::no_sanitize_address]] void* wait_for_an_event(void* channel) {
  const std::uint32_t get_event[]{12, 0};
  (void)!::write(static_cast<rdma_event_channel*>(channel)->fd, get_event, sizeof get_event);
  return nullptr;
}

TEST_F(RdmaCm, AThreadThatWaitsForAnEventCanBeCancelled) {
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, wait_for_an_event, client_events.get()), 0);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  resolve();
}

#ifndef __SANITIZE_THREAD__  // TSan reports the close during a read, which this test intends.
bool sleeps_in_read(pid_t thread) {
  long call = -1;
  return std::ifstream{"/proc/self/task/" + std::to_string(thread) + "/syscall"} >> call &&
         call == SYS_read;
}

// rping closes its channel while a thread is waiting for an event, and that thread ends the process
// if its call fails.
TEST(RdmaCmChannel, AThreadGoesOnWaitingIfItIsClosedAfterAnEventWasTakenBack) {
  std::optional<CmChannel> channel{std::in_place};
  std::atomic<pid_t> waiter = 0;
  auto error = std::async(std::launch::async, [&, copy = *channel->get()]() mutable {
    waiter = gettid();
    wait_for_an_event(&copy);
    return errno;
  });
  while (!sleeps_in_read(waiter)) std::this_thread::yield();

  const int file = dup(channel->get()->fd);
  channel.reset();
  eventfd_write(file, 1);  // The wake-up for an event that has since been withdrawn.
  while (is_readable(file)) std::this_thread::yield();
  close(file);

  struct sigaction ignore {};
  struct sigaction before {};
  ignore.sa_handler = [](int) {};
  sigaction(SIGUSR1, &ignore, &before);
  while (error.wait_for(std::chrono::milliseconds{1}) != std::future_status::ready)
    tgkill(getpid(), waiter, SIGUSR1);
  EXPECT_EQ(error.get(), EINTR);
  sigaction(SIGUSR1, &before, nullptr);
}
#endif

struct RdmaCmUdp : RdmaCm {
  RdmaCmUdp() : RdmaCm{RDMA_PS_UDP} {}

  // Sends a datagram from the client to the destination that a CM event has given.
  void send_datagram(rdma_ud_param to, CmId& receiver) {
    ibv_sge sge = receiver.memory().sge(0, 100);
    ibv_recv_wr receive{1, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    ASSERT_EQ(ibv_post_recv(receiver->qp, &receive, &bad), 0);
    const auto ah = own(ibv_create_ah(client->pd, &to.ah_attr), "ibv_create_ah");
    client.run(send(client.memory().sge(0, 8)).to(ah.get(), to.qp_num, to.qkey));
    EXPECT_THAT(next_completion(receiver->recv_cq), completed(1));
  }
};

TEST_F(RdmaCmUdp, ALookupLeadsToTheServersQp) {
  resolve();
  EXPECT_EQ(request(client, pattern(181)), EINVAL);
  ASSERT_EQ(request(client, pattern(180)), 0);
  EXPECT_EQ(take_request().private_data, pattern(180));
  EXPECT_EQ(cm_errno(rdma_reject(server->get(), pattern(137).data(), 137)), EINVAL);
  ASSERT_EQ(accept(pattern(136)), 0);
  const CmEvent event = client_events.expect(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(event.private_data, pattern(136));
  send_datagram(event.param.ud, *server);
}

TEST_F(RdmaCmUdp, NoListenerIsUnreachable) {
  resolve("127.0.0.1", "127.0.0.2");
  ASSERT_EQ(request(client), 0);
  EXPECT_EQ(client_events.expect(RDMA_CM_EVENT_UNREACHABLE).status, 1);
}

TEST_F(RdmaCmUdp, AJoinAttachesTheQp) {
  IpAddress group{fmt::format("239.9.{}.{}", getpid() >> 8 & 255, getpid() & 255), 0};
  EXPECT_EQ(cm_errno(rdma_join_multicast(client.get(), group.get(), nullptr)), EINVAL);
  resolve();
  EXPECT_EQ(cm_errno(rdma_join_multicast(client.get(), IpAddress{"127.0.0.1", 0}.get(), nullptr)),
            EINVAL);
  ASSERT_EQ(rdma_join_multicast(client.get(), group.get(), nullptr), 0);
  send_datagram(client_events.expect(RDMA_CM_EVENT_MULTICAST_JOIN).param.ud, client);
  ASSERT_EQ(rdma_leave_multicast(client.get(), group.get()), 0);

  ASSERT_EQ(rdma_join_multicast(client.get(), group.get(), nullptr), 0);
  ASSERT_EQ(rdma_leave_multicast(client.get(), group.get()), 0);
  EXPECT_FALSE(is_readable(client_events.get()->fd));
}

}  // namespace
}  // namespace verbena::test
