// request_response tcp|verbs CONNECTIONS SECONDS PORT [SERVER]
//
// Two epoll loops exchange 64 bytes each way, with one request outstanding on each connection. Over
// verbs, each connection has its own CQ and completion channel. The client checks every response,
// and prints the rate in thousands of responses a second.

#include <fmt/core.h>
#include <sys/epoll.h>

#include <cstring>
#include <functional>
#include <span>

#include "os/clock.hpp"
#include "programs/side_channel.hpp"
#include "support/request.hpp"
#include "support/verbs.hpp"

namespace verbena::test {
namespace {

using Message = std::array<std::uint64_t, 8>;
using Handler = std::function<void(const Message&)>;

class Connection {
 public:
  virtual ~Connection() = default;
  virtual int fd() const = 0;
  virtual void send(const Message& message) = 0;
  // Called when the descriptor is readable.
  virtual void receive(const Handler& handler) = 0;
};

class TcpConnection final : public Connection {
 public:
  explicit TcpConnection(os::Fd socket) : socket_{std::move(socket)} {
    const int on = 1;
    os::check(setsockopt(fd(), SOL_TCP, TCP_NODELAY, &on, sizeof on), "set TCP_NODELAY");
  }

  int fd() const override { return socket_.get(); }
  void send(const Message& message) override {
    os::check(::send(fd(), &message, sizeof message, 0), "send");
  }
  void receive(const Handler& handler) override {
    Message message{};
    if (os::check(recv(fd(), &message, sizeof message, MSG_WAITALL), "receive") != 0)
      handler(message);
  }

 private:
  os::Fd socket_;
};

class VerbsConnection final : public Connection {
 public:
  VerbsConnection(ibv_pd* pd, SideChannel& side)
      : channel_{own(ibv_create_comp_channel(pd->context), "ibv_create_comp_channel")},
        cq_{own(ibv_create_cq(pd->context, 16, nullptr, channel_.get(), 0), "ibv_create_cq")},
        memory_{pd, 2 * sizeof(Message)},
        qp_{create_qp(qp_request(pd, cq_.get()))} {
    connect(qp_.get(), connection_to(side.swap(address_of(qp_.get()))));
    post_receive();
    check(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
  }

  int fd() const override { return channel_->fd; }

  void send(const Message& message) override {
    std::memcpy(&memory_.bytes[sizeof message], &message, sizeof message);
    ibv_send_wr* refused = nullptr;
    check(ibv_post_send(qp_.get(), request_.get(), &refused), "ibv_post_send");
  }

  void receive(const Handler& handler) override {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    os::check(ibv_get_cq_event(channel_.get(), &cq, &context), "get an event");
    ibv_ack_cq_events(cq, 1);
    check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    std::array<ibv_wc, 16> completions{};
    const int count = os::check(ibv_poll_cq(cq, completions.size(), completions.data()), "poll");
    for (const ibv_wc& completion : std::span{completions}.first(count)) {
      if (completion.status != IBV_WC_SUCCESS) fail(EIO, "SEND");
      if (completion.opcode != IBV_WC_RECV) continue;
      Message message{};
      std::memcpy(&message, memory_.bytes.data(), sizeof message);
      post_receive();
      handler(message);
    }
  }

 private:
  void post_receive() {
    ibv_sge sge = memory_.sge(0, sizeof(Message));
    ibv_recv_wr request{.sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_recv(qp_.get(), &request, &refused), "ibv_post_recv");
  }

  const Owned<ibv_comp_channel> channel_;
  const Owned<ibv_cq> cq_;
  Region memory_;
  const Owned<ibv_qp> qp_;
  Request request_ = test::send(memory_.sge(sizeof(Message), sizeof(Message)));
};

using Connections = std::vector<std::unique_ptr<Connection>>;

// The server listens on a port of the kernel's choice.
Connections connect_tcp(std::size_t count, const std::string& server, SideChannel& side) {
  const auto open_socket = [] { return os::Fd{socket(AF_INET, SOCK_STREAM, 0), "open a socket"}; };
  const os::Fd listener = open_socket();
  sockaddr_in address{};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  os::check(listen(listener.get(), SOMAXCONN), "listen");
  os::check(getsockname(listener.get(), generic, &size), "read the port");
  address = side.swap(address);
  inet_pton(AF_INET, server.c_str(), &address.sin_addr);

  Connections connections;
  while (connections.size() < count) {
    os::Fd socket =
        server.empty() ? os::Fd{accept(listener.get(), nullptr, nullptr), "accept"} : open_socket();
    if (!server.empty()) os::check(::connect(socket.get(), generic, size), "connect");
    connections.push_back(std::make_unique<TcpConnection>(std::move(socket)));
  }
  return connections;
}

// Calls `on_message(index, message)` for each message, until the callback has returned false once
// for each connection.
void run_loop(const Connections& connections, auto on_message) {
  const os::Fd set{epoll_create1(0), "create an epoll set"};
  for (std::size_t index = 0; index < connections.size(); ++index) {
    epoll_event event{.events = EPOLLIN, .data = {.u64 = index}};
    os::check(epoll_ctl(set.get(), EPOLL_CTL_ADD, connections[index]->fd(), &event), "add to it");
  }
  std::size_t open = connections.size();
  for (std::array<epoll_event, 64> events{}; open != 0;) {
    const int count = os::check(epoll_wait(set.get(), events.data(), events.size(), -1), "wait");
    for (const epoll_event& event : std::span{events}.first(count))
      connections[event.data.u64]->receive([&, index = event.data.u64](const Message& message) {
        if (!on_message(index, message)) --open;
      });
  }
}

// A message's first word is a counter. Its second word is nonzero in the last message.
void serve(const Connections& connections) {
  run_loop(connections, [&](std::size_t index, const Message& request) {
    connections[index]->send(request);
    return request[1] == 0;
  });
}

void call(const Connections& connections, Duration length) {
  std::vector<Message> requests(connections.size());
  std::uint64_t responses = 0;
  const Time start = os::now();
  for (const auto& connection : connections) connection->send({});
  run_loop(connections, [&](std::size_t index, const Message& response) {
    Message& request = requests[index];
    if (response != request) fail(EBADMSG, "the response");
    ++responses;
    if (request[1] != 0) return false;
    request = {request[0] + 1, os::now() >= start + length ? 1U : 0U, index};
    connections[index]->send(request);
    return true;
  });
  fmt::print("{:.2f}\n", static_cast<double>(responses * 1000) /
                             static_cast<double>((os::now() - start) / 1us));
}

void run(const std::vector<std::string>& words) {
  const std::size_t count = std::stoul(words.at(1));
  const std::string server = words.size() > 4 ? words[4] : "";
  SideChannel side{server, static_cast<std::uint16_t>(std::stoi(words.at(3)))};
  Owned<ibv_context> context;
  Owned<ibv_pd> pd;
  Connections connections;
  if (words[0] == "tcp") {
    connections = connect_tcp(count, server, side);
  } else {
    context = open_device();
    pd = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
    while (connections.size() < count)
      connections.push_back(std::make_unique<VerbsConnection>(pd.get(), side));
  }
  side.meet();
  server.empty() ? serve(connections) : call(connections, std::stoi(words[2]) * 1s);
  side.meet();
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) try {
  verbena::test::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "request_response: %s\n", error.what());
  return 1;
}
