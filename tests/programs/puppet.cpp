// Executes each line of its input as a command, and answers with one line. If a verb fails, the
// answer is "error ERRNO".
//
//   open                        creates an RC QP, and prints its ID for commands and its address
//   connect QP ADDRESS TIMEOUT [RETRIES]
//   write COUNT MILLISECONDS QP...
//                               keeps 64 KiB WRITEs outstanding on each QP, until either limit or
//                               an error. Prints the final status, the number of successes, and the
//                               milliseconds since the last success
//   send QP                     sends one message, and prints its status
//   read QP                     makes one READ, and prints its status
//   receive QP                  posts a receive
//   die-on receive|write HOW    waits for a completion, or for a WRITE to land, and ends at once
//                               by "exit", "_exit" or "kill"
//   setuid USER, chroot FOLDER, closefrom
//   fill NUMBER                 uses up every free descriptor below NUMBER
//   close QP
//   event                       waits for an async event, and prints its type
//   heap                        prints how many bytes the process has allocated
//
// With the argument "constrained", each step runs on a 16 KiB stack, with a cancellation pending.

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>

#include "support/constrained.hpp"
#include "support/loopback.hpp"

namespace verbena::test {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

class Puppet : OpenDevice {
 public:
  std::string obey(std::istream& words) {
    const auto command = take<std::string>(words);
    if (command == "open") return open();
    if (command == "write") return write(words);
    if (command == "event") return event();
    if (command == "heap") return std::to_string(mallinfo2().uordblks + mallinfo2().hblkhd);
    if (command == "send")
      return run(words, [&](const OneEnd&) { return send(memory_.sge(0, 8)); });
    if (command == "read")
      return run(words,
                 [&](const OneEnd& end) { return read(memory_.sge(0, message_size), end.peer); });
    if (command == "connect")
      connect(words);
    else if (command == "receive")
      receive(words);
    else if (command == "die-on")
      die_on(words);
    else if (command == "setuid")
      check(setuid(take<uid_t>(words)) == 0 ? 0 : errno, "setuid");
    else if (command == "chroot")
      check(chroot(take<std::string>(words).c_str()) == 0 && chdir("/") == 0 ? 0 : errno, "chroot");
    else if (command == "fill")
      fill(take<int>(words));
    else if (command == "closefrom")
      closefrom(32);
    else if (command != "close" || ends_.erase(take<int>(words)) == 0)
      throw std::invalid_argument{"no such command or QP"};
    return "done";
  }

 private:
  static constexpr std::size_t message_size = 64 << 10;

  struct Card {
    Address address{};
    Remote memory;
  };
  using Words = std::array<std::uint64_t, sizeof(Card) / 8>;

  struct OneEnd {
    Owned<ibv_qp> qp;
    Remote peer;
  };

  template <class T>
  static T take(std::istream& words) {
    T value{};
    if (!(words >> value)) throw std::invalid_argument{"a word is missing"};
    return value;
  }

  std::string open() {
    Owned<ibv_qp> qp = create_qp(qp_request(pd.get(), cq_.get()));
    const Card card{address_of(qp.get()), {memory_.address(message_size), memory_.mr->rkey}};
    ends_[++last_end_].qp = std::move(qp);
    return fmt::format("{} {}", last_end_, fmt::join(std::bit_cast<Words>(card), "/"));
  }

  void connect(std::istream& words) {
    OneEnd& end = ends_.at(take<int>(words));
    Words encoded{};
    for (std::uint64_t& word : encoded) (words >> word).ignore();
    const auto card = std::bit_cast<Card>(encoded);
    ibv_qp_attr attr = connection_to(card.address);
    attr.path_mtu = IBV_MTU_4096;
    attr.timeout = static_cast<std::uint8_t>(take<int>(words));
    if (int retries = 0; words >> retries) attr.retry_cnt = static_cast<std::uint8_t>(retries);
    test::connect(end.qp.get(), attr);
    end.peer = card.memory;
  }

  void post(std::uint64_t number) {
    const OneEnd& end = ends_.at(static_cast<int>(number));
    Request request = test::write(memory_.sge(0, message_size), end.peer).id(number);
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(end.qp.get(), request.get(), &bad), "ibv_post_send");
  }

  std::string write(std::istream& words) {
    constexpr int depth = 16;
    const auto count = take<std::uint64_t>(words);
    const auto stop_at = Clock::now() + milliseconds{take<int>(words)};
    std::uint64_t posted = 0;
    for (int number = 0; words >> number;)
      for (int i = 0; i < depth && posted < count; ++i, ++posted) post(number);

    ibv_wc_status status = IBV_WC_SUCCESS;
    std::uint64_t successes = 0;
    auto last_success = Clock::now();
    for (std::uint64_t completed = 0; completed < posted; ++completed) {
      const ibv_wc completion = next_completion(cq_.get());
      if (status == IBV_WC_SUCCESS) status = completion.status;
      if (status != IBV_WC_SUCCESS) continue;
      ++successes;
      last_success = Clock::now();
      if (posted == count || last_success > stop_at) continue;
      post(completion.wr_id);
      ++posted;
    }
    return fmt::format("{} {} {}", static_cast<int>(status), successes,
                       (Clock::now() - last_success) / milliseconds{1});
  }

  std::string run(std::istream& words, const std::function<Request(const OneEnd&)>& make) {
    const OneEnd& end = ends_.at(take<int>(words));
    ibv_send_wr* bad = nullptr;
    check(ibv_post_send(end.qp.get(), make(end).get(), &bad), "ibv_post_send");
    return std::to_string(next_completion(cq_.get()).status);
  }

  void receive(std::istream& words) {
    ibv_sge sge = memory_.sge(0, 8);
    ibv_recv_wr request{0, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    check(ibv_post_recv(ends_.at(take<int>(words)).qp.get(), &request, &bad), "ibv_post_recv");
  }

  void die_on(std::istream& words) {
    const bool awaits_a_write = take<std::string>(words) == "write";
    const auto how = take<std::string>(words);
    const std::atomic_ref last_byte{memory_.bytes.back()};
    last_byte = 1;  // The peer writes zeros.
    std::cout << "waiting" << std::endl;
    while (awaits_a_write && last_byte != 0) continue;
    if (!awaits_a_write) next_completion(cq_.get());
    if (how == "exit") std::exit(0);  // NOLINT(concurrency-mt-unsafe): as programs do.
    if (how == "kill") (void)std::raise(SIGKILL);
    _exit(0);
  }

  static void fill(int end) {
    int fd = 0;
    while (fd >= 0 && fd < end) fd = dup(STDERR_FILENO);
    close(fd);
  }

  std::string event() {
    ibv_async_event taken{};
    if (ibv_get_async_event(context.get(), &taken) != 0) fail(errno, "ibv_get_async_event");
    ibv_ack_async_event(&taken);
    return std::to_string(taken.event_type);
  }

  Owned<ibv_cq> cq_ = own(ibv_create_cq(context.get(), 1024, nullptr, nullptr, 0), "ibv_create_cq");
  Region memory_{pd.get(), 2 * message_size};
  std::map<int, OneEnd> ends_;
  int last_end_ = 0;
};

std::string answer(Puppet& puppet, const std::string& line) try {
  std::istringstream words{line};
  return puppet.obey(words);
} catch (const std::system_error& error) {
  return fmt::format("error {}", error.code().value());
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** /*argv*/) try {
  using namespace verbena::test;
  const auto run = [&](const std::function<void()>& step, bool is_cancelled = true) {
    argc > 1 ? run_constrained(step, is_cancelled) : step();
  };
  // libibverbs has cancellation points of its own: when it first lists the devices, and when it
  // registers memory after one of DPDK's drivers has called ibv_fork_init.
  const bool has_dpdk = secure_getenv("VERBENA_DPDK") != nullptr;
  run([] { ibv_free_device_list(ibv_get_device_list(nullptr)); }, false);

  std::optional<Puppet> puppet;
  run([&] { puppet.emplace(); }, !has_dpdk);
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line); std::cout << line << std::endl)
    run([&] { line = answer(puppet.value(), line); });
  run([&] { puppet.reset(); }, !has_dpdk);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "puppet: " << error.what() << '\n';
  return 1;
}
