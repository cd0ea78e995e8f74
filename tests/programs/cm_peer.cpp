// An rdma_cm peer that tests control through its standard input, one line at a time.
//
//   cm_peer serve ADDRESS PORT    accepts everyone, and prints each event
//   cm_peer call ADDRESS          takes these commands, and answers each with a line:
//     connect PORT...     prints the event that ends each connection attempt
//     check PORT...       WRITEs, READs and compares on each connection, and prints the status
//     event               prints the next event
//     poll                polls a connection's CQ until SIGINT, whose handler calls exit

#include <fmt/format.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <list>
#include <map>
#include <sstream>

#include "support/cm.hpp"

namespace verbena::test {
namespace {

std::string name_of(const CmEvent& event) {
  return rdma_event_str(event.event) + std::strlen("RDMA_CM_EVENT_");
}

void serve(const std::string& address, std::uint16_t port) {
  const CmChannel channel;
  const CmId listener{channel};
  listener.listen({address, port});
  std::cout << "listening" << std::endl;
  std::list<CmId> clients;
  for (;;) {
    const CmEvent event = channel.next(-1);
    std::cout << name_of(event) << std::endl;
    if (event.event == RDMA_CM_EVENT_DISCONNECTED)
      clients.remove_if([&](const CmId& client) { return client.get() == event.id; });
    if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    clients.emplace_back(event.id).create_qp();
    const Remote memory = clients.back().remote();
    auto parameters = connection_parameters(&memory, sizeof memory);
    rdma_accept(event.id, &parameters);
  }
}

class Caller {
 public:
  explicit Caller(std::string address) : address_{std::move(address)} {}

  std::string connect(std::uint16_t port) {
    servers_.erase(port);
    Server& server = servers_.try_emplace(port, attempts_).first->second;
    server.id.resolve(attempts_, {address_, port});
    auto parameters = connection_parameters();
    check(cm_errno(rdma_connect(server.id.get(), &parameters)), "rdma_connect");
    const CmEvent event = attempts_.next();
    if (event.event == RDMA_CM_EVENT_ESTABLISHED)
      std::memcpy(&server.memory, event.private_data.data(), sizeof server.memory);
    check(cm_errno(rdma_migrate_id(server.id.get(), connections_.get())), "rdma_migrate_id");
    return name_of(event);
  }

  std::string exchange(std::uint16_t port) {
    constexpr std::size_t size = 5000;
    auto& [id, remote] = servers_.at(port);
    Image& bytes = id.memory().bytes;
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::uint8_t>(i % 251 + round_);
    ++round_;
    ibv_wc wc = id.run(write(id.memory().sge(0, size), remote));
    if (wc.status == IBV_WC_SUCCESS) wc = id.run(read(id.memory().sge(size, size), remote));
    if (wc.status != IBV_WC_SUCCESS) return fmt::format("status-{}", static_cast<int>(wc.status));
    return std::equal(bytes.data(), &bytes[size], &bytes[size]) ? "same" : "different";
  }

  void poll_until_interrupted() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-signal-handler): as programs do.
    (void)std::signal(SIGINT, [](int) { std::exit(0); });
    std::cout << "polling" << std::endl;
    ibv_cq* cq = servers_.begin()->second.id->qp->send_cq;
    for (ibv_wc wc{}; ibv_poll_cq(cq, 1, &wc) >= 0;) continue;
  }

  void obey(const std::string& line) {
    std::istringstream words{line};
    std::string command;
    words >> command;
    std::vector<std::string> answers;
    if (command == "event") answers.push_back(name_of(connections_.next()));
    if (command == "poll") poll_until_interrupted();
    for (std::uint16_t port = 0; words >> port;)
      answers.push_back(command == "connect" ? connect(port) : exchange(port));
    std::cout << fmt::format("{}", fmt::join(answers, " ")) << std::endl;
  }

 private:
  struct Server {
    explicit Server(const CmChannel& channel) : id{channel} {}

    CmId id;
    Remote memory;
  };

  const std::string address_;
  const CmChannel attempts_;
  const CmChannel connections_;
  std::map<std::uint16_t, Server> servers_;
  unsigned round_ = 0;
};

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    if (words.at(0) == "serve")
      verbena::test::serve(words.at(1), static_cast<std::uint16_t>(std::stoi(words.at(2))));
    verbena::test::Caller caller{words.at(1)};
    for (std::string line; std::getline(std::cin, line);) caller.obey(line);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "cm_peer: " << error.what() << '\n';
    return 1;
  }
}
