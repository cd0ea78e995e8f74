// Does what each line of its input says, and answers with one line. A failed verb is answered with
// "error ERRNO".
//
//   open                        makes an RC QP, and gives its number here and its address
//   connect QP ADDRESS TIMEOUT
//   write COUNT MILLISECONDS QP...
//                               keeps 64 KiB WRITEs under way on each QP, until either limit or an
//                               error. Gives the last status, how many succeeded, and the
//                               milliseconds since the last that did
//   close QP
//   event                       waits for an async event, and gives its type
//   heap                        gives the bytes that it has allocated

#include <fmt/format.h>
#include <malloc.h>

#include <array>
#include <bit>
#include <chrono>
#include <iostream>
#include <map>
#include <sstream>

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
    if (command == "connect")
      connect(words);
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

}  // namespace
}  // namespace verbena::test

int main() try {
  verbena::test::Puppet puppet;
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    std::istringstream words{line};
    try {
      std::cout << puppet.obey(words);
    } catch (const std::system_error& error) {
      std::cout << "error " << error.code().value();
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "puppet: " << error.what() << '\n';
  return 1;
}
