// Checks every byte of every operation between two processes, on any verbs device.
//
//   bytecheck PORT RC|UC|UD|XRC|READ[,...] GID_INDEX ACK_TIMEOUT [SMALLEST-]LARGEST [SERVER]
//
// Both sides compute the same sequence of rounds. In each round, the client posts requests of many
// sizes at once. Then each side compares its whole buffer, including the gaps between messages,
// with the expected contents. UC and UD use one round for each size, so that the network has no
// reason to drop a packet. The READ mode makes a single RC READ of the largest size. With a list of
// services, each runs in a thread of its own.

#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <list>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "programs/side_channel.hpp"
#include "support/verbs.hpp"

namespace verbena::test {
namespace {

using Image = std::vector<std::uint8_t>;

constexpr std::size_t max_inline = 512;

void expect(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error{what};
}

// Bytes that differ with the seed and never repeat, so that a misplaced packet shows.
Image noise(std::uint64_t seed, std::size_t size) {
  Image image((size + 7) / 8 * 8);
  for (std::size_t at = 0; at < image.size(); at += 8) {
    std::uint64_t word = (seed << 32 | at) * 0x9e3779b97f4a7c15;
    word ^= word >> 29;
    std::memcpy(&image[at], &word, sizeof word);
  }
  return image;
}

struct Piece {
  std::size_t offset;
  std::size_t length;
};

// Where one message lies in each side's buffer.
struct Transfer {
  std::size_t size;
  std::vector<Piece> client;
  std::vector<Piece> server;
};

// Allocates consecutive pieces of a buffer, with gaps of an odd size between them.
struct Layout {
  std::vector<Piece> take(std::size_t size, std::size_t count) {
    std::vector<Piece> pieces;
    for (; count > 0; --count) {
      pieces.push_back({end, size / count});
      size -= pieces.back().length;
      end += pieces.back().length + 13;
    }
    return pieces;
  }

  std::size_t end = 64;
};

void copy_message(const Image& from, const std::vector<Piece>& source, Image& to,
                  const std::vector<Piece>& target) {
  Image message;
  for (const auto& [offset, length] : source)
    message.insert(message.end(), &from[offset], &from[offset + length]);
  const std::uint8_t* next = message.data();
  for (const auto& [offset, length] : target) {
    std::copy_n(next, length, &to[offset]);
    next += length;
  }
}

struct Round {
  ibv_wr_opcode opcode;
  bool extended;
  bool is_inline;

  bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }
  bool has_immediate() const {
    return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool uses_receives() const { return is_send() || has_immediate(); }
};

// The range of message sizes, in bytes.
struct Sizes {
  static Sizes parse(const std::string& text) {
    const std::size_t dash = text.find('-');
    if (dash == std::string::npos) return {0, std::stoul(text)};
    return {std::stoul(text), std::stoul(text.substr(dash + 1))};
  }

  std::size_t smallest;
  std::size_t largest;
};

struct Settings {
  std::string service;
  int gid_index;
  std::uint8_t timeout;
  Sizes sizes;
  std::string server;
};

class Checker {
 public:
  Checker(Settings settings, SideChannel& channel)
      : settings_{std::move(settings)}, channel_{channel} {}

  void run() {
    ibv_port_attr port{};
    check(ibv_query_port(context_.get(), 1, &port), "ibv_query_port");
    const int top = std::min(port.active_mtu, channel_.swap(port.active_mtu));
    for (int code = is("UD") || is("READ") ? top : IBV_MTU_256; code <= top; ++code) {
      reconnect(static_cast<ibv_mtu>(code));
      if (is("READ"))
        move_data({IBV_WR_RDMA_READ, false, false}, {settings_.sizes.largest});
      else
        run_sizes(sizes_for(128U << code, code == top));
    }
    fmt::print("checked {} requests, {} bytes, up to MTU {}\n", requests_, bytes_, 128 << top);
  }

 private:
  struct Remote {
    Address address;
    std::uint32_t rkey;
    std::uint64_t buffer;
    std::uint32_t srq;
  };

  bool is_client() const { return !settings_.server.empty(); }
  bool is(const char* service) const { return settings_.service == service; }
  // rxe's ibv_wr_* setters get the length of a list wrong, so on rxe every round uses
  // ibv_post_send.
  bool is_rxe() const { return std::string{context_->device->name}.starts_with("rxe"); }
  bool is_reliable() const { return !is("UC") && !is("UD"); }

  void run_sizes(const std::vector<std::size_t>& sizes) {
    for (const bool extended : {false, true}) {
      if (is_reliable()) {
        run_operations(extended, sizes);
      } else {
        for (const std::size_t size : sizes) run_operations(extended, {size});
      }
    }
  }

  void run_operations(bool extended, const std::vector<std::size_t>& sizes) {
    for (const ibv_wr_opcode opcode :
         {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM}) {
      if (is("UD") && !Round{opcode}.is_send()) continue;
      move_data({opcode, extended, false}, sizes);
      if (sizes.front() <= max_inline) move_data({opcode, extended, true}, sizes);
    }
    if (!is_reliable()) return;
    move_data({IBV_WR_RDMA_READ, extended, false}, sizes);
    run_atomics(extended);
  }

  std::vector<std::size_t> sizes_for(std::size_t mtu, bool with_largest) const {
    std::vector<std::size_t> sizes{0, 1, 2, 3, 4, 5, 63, max_inline - 1, max_inline};
    for (const std::size_t packets : {1, 2, 3, 16, 65})
      sizes.insert(sizes.end(), {packets * mtu - 1, packets * mtu, packets * mtu + 1});
    if (with_largest) sizes.push_back(settings_.sizes.largest);
    std::erase_if(sizes, [&](std::size_t size) {
      return size < settings_.sizes.smallest || size > (is("UD") ? mtu : settings_.sizes.largest);
    });
    return sizes;
  }

  void reconnect(ibv_mtu mtu) {
    const std::map<std::string, ibv_qp_type> types{{"RC", IBV_QPT_RC},
                                                   {"UC", IBV_QPT_UC},
                                                   {"UD", IBV_QPT_UD},
                                                   {"XRC", IBV_QPT_XRC_SEND},
                                                   {"READ", IBV_QPT_RC}};
    if (is("XRC") && !is_client() && !srq_) {
      xrcd_ = own(open_xrcd(context_.get()), "ibv_open_xrcd");
      srq_ = create_xrc_srq(pd_.get(), xrcd_.get(), cq_.get());
    }
    auto request = qp_request(pd_.get(), cq_.get(), types.at(settings_.service));
    if (is_rxe()) request.comp_mask &= ~IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    qp_ = srq_ ? create_xrc_receive_qp(xrcd_.get()) : create_qp(request);
    remote_ = channel_.swap(Remote{address_of(qp_.get(), settings_.gid_index), region_.mr->rkey,
                                   region_.address(), srq_ ? number_of(srq_.get()) : 0});
    if (is("UD")) ah_ = create_ah(pd_.get(), remote_.address.gid, settings_.gid_index);
    ibv_qp_attr attr = connection_to(remote_.address, settings_.gid_index);
    attr.path_mtu = mtu;
    attr.timeout = settings_.timeout;
    connect(qp_.get(), attr);
  }

  std::vector<ibv_sge> sges_of(const std::vector<Piece>& pieces) const {
    std::vector<ibv_sge> sges;
    sges.reserve(pieces.size());
    for (const auto& [offset, length] : pieces) sges.push_back(region_.sge(offset, length));
    return sges;
  }

  void move_data(const Round& round, const std::vector<std::size_t>& sizes) {
    std::vector<Transfer> transfers;
    Layout client;
    Layout server;
    for (const std::size_t size : sizes) {
      const std::size_t turn = transfers.size() + rounds_;
      if (round.is_inline && size > max_inline) continue;
      transfers.push_back({size, client.take(size, 1 + turn % 3),
                           server.take(size, round.is_send() ? 1 + turn % 4 : 1)});
      bytes_ += size;
    }
    begin_round(std::max(client.end, server.end));
    for (const Transfer& transfer : transfers) {
      if (round.opcode == IBV_WR_RDMA_READ)
        copy_message(server_image_, transfer.server, client_image_, transfer.client);
      else
        copy_message(client_image_, transfer.client, server_image_, transfer.server);
    }

    // Only a later message shows that a UC WRITE has landed.
    std::vector<std::pair<Round, std::vector<Transfer>>> steps{{round, transfers}};
    if (is("UC") && !round.uses_receives()) steps.push_back({{IBV_WR_SEND}, {{0, {}, {{}}}}});
    const auto& [last, awaited] = steps.back();
    const bool receives = !is_client() && last.uses_receives();

    if (receives) post_receives(last, awaited);
    channel_.meet();
    if (receives) await_receives(last, awaited);
    if (is_client())
      for (const auto& [kind, messages] : steps) post_transfers(kind, messages);
    end_round(fmt::format("opcode {}, {} API, {}", static_cast<int>(round.opcode),
                          round.extended ? "extended" : "classic",
                          round.is_inline ? "inline" : "not inline"));
    requests_ += transfers.size();
  }

  void post_transfers(const Round& round, const std::vector<Transfer>& transfers) {
    std::vector<std::vector<ibv_sge>> lists;
    std::vector<ibv_send_wr> requests;
    for (const Transfer& transfer : transfers) {
      auto& sges = lists.emplace_back(sges_of(transfer.client));
      // Inline data needs no key.
      if (round.is_inline) std::ranges::for_each(sges, [](ibv_sge& sge) { sge.lkey = 0; });
      requests.push_back(
          {.sg_list = sges.data(),
           .num_sge = static_cast<int>(sges.size()),
           .opcode = round.opcode,
           .send_flags = round.is_inline ? unsigned{IBV_SEND_INLINE} : 0,
           .imm_data = immediate_for(requests.size()),
           .wr = {.rdma = {remote_.buffer + transfer.server[0].offset, remote_.rkey}}});
    }
    post_and_await(requests, round.extended);
  }

  // Every third request is unsignaled.
  void post_and_await(std::vector<ibv_send_wr>& requests, bool extended) {
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const bool is_last = i + 1 == requests.size();
      requests[i].wr_id = i;
      requests[i].qp_type.xrc.remote_srqn = remote_.srq;
      if (ah_) requests[i].wr.ud = {ah_.get(), remote_.address.qpn, common_qkey};
      requests[i].next = is_last ? nullptr : &requests[i + 1];
      if (is_last || i % 3 != 0) requests[i].send_flags |= IBV_SEND_SIGNALED;
    }
    ibv_send_wr* bad = nullptr;
    check(extended && !is_rxe() ? post_extended(qp_.get(), requests.data())
                                : ibv_post_send(qp_.get(), requests.data(), &bad),
          "post the requests");
    for (const ibv_send_wr& request : requests)
      if (request.send_flags & IBV_SEND_SIGNALED) await(request.wr_id);
  }

  void post_receives(const Round& round, const std::vector<Transfer>& transfers) {
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      std::vector<ibv_sge> sges = sges_of(transfers[i].server);
      if (is("UD")) sges.insert(sges.begin(), grh_.sge(0, sizeof(ibv_grh)));
      ibv_recv_wr request{i, nullptr, sges.data(),
                          round.is_send() ? static_cast<int>(sges.size()) : 0};
      ibv_recv_wr* bad = nullptr;
      check(srq_ ? ibv_post_srq_recv(srq_.get(), &request, &bad)
                 : ibv_post_recv(qp_.get(), &request, &bad),
            "post a receive");
    }
  }

  void await_receives(const Round& round, const std::vector<Transfer>& transfers) {
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      const ibv_wc wc = await(i);
      expect(wc.byte_len == transfers[i].size + (is("UD") ? sizeof(ibv_grh) : 0),
             "a receive has the wrong length");
      expect(wc.opcode == (round.is_send() ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM),
             "a receive has the wrong opcode");
      expect(((wc.wc_flags & IBV_WC_WITH_IMM) != 0) == round.has_immediate() &&
                 (!round.has_immediate() || wc.imm_data == immediate_for(i)),
             "a receive has the wrong immediate data");
    }
  }

  // Runs a series of atomics on one word: an add, a swap, a swap whose compare fails, and so on.
  // Each result depends on all the earlier operations.
  void run_atomics(bool extended) {
    constexpr std::size_t count = 48;
    constexpr std::size_t word = sizeof(std::uint64_t);
    begin_round((count + 2) * word);
    std::uint64_t value = 0;
    std::memcpy(&value, &server_image_[word], word);

    std::array<ibv_sge, count> results{};
    std::vector<ibv_send_wr> requests;
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t operand = 0x0102030405060708 * (i + 1);
      const bool adds = i % 3 == 0;
      const bool hits = i % 3 == 1;
      const std::uint64_t compare = hits ? value : ~value;
      results[i] = region_.sge((i + 1) * word, word);
      requests.push_back({.sg_list = &results[i],
                          .num_sge = 1,
                          .opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
                          .wr = {.atomic = {remote_.buffer + word, adds ? operand : compare,
                                            operand, remote_.rkey}}});
      std::memcpy(&client_image_[(i + 1) * word], &value, word);
      if (adds) value += operand;
      if (hits) value = operand;
    }
    std::memcpy(&server_image_[word], &value, word);

    channel_.meet();
    if (is_client()) post_and_await(requests, extended);
    end_round("atomics");
    requests_ += count;
  }

  void begin_round(std::size_t size) {
    ++rounds_;
    client_image_ = noise(2 * rounds_, size + 64);
    server_image_ = noise(2 * rounds_ + 1, size + 64);
    synchronise_with_device();
    std::ranges::copy(own_image(), region_.bytes.begin());
    synchronise_with_device();
  }

  void end_round(const std::string& name) {
    channel_.meet();
    synchronise_with_device();
    const Image& wanted = own_image();
    if (std::memcmp(wanted.data(), region_.bytes.data(), wanted.size()) != 0)
      expect(false, fmt::format("round {} ({}): byte {} is wrong", rounds_, name,
                                std::ranges::mismatch(wanted, region_.bytes).in1 - wanted.begin()));
    ibv_wc extra{};
    expect(ibv_poll_cq(cq_.get(), 1, &extra) == 0, "a completion too many");
  }

  // One-sided accesses are ordered through the other process, which ThreadSanitizer cannot see.
  // Querying the QP gives it a synchronisation with the device that it can see.
  void synchronise_with_device() {
    expect(query(qp_.get()).qp_state == IBV_QPS_RTS, "the QP has left RTS");
  }

  ibv_wc await(std::uint64_t wr_id) {
    const ibv_wc wc = next_completion(cq_.get());
    expect(wc.status == IBV_WC_SUCCESS && wc.wr_id == wr_id && wc.qp_num == qp_->qp_num,
           fmt::format("round {}: waited for request {}, got {}: {}", rounds_, wr_id, wc.wr_id,
                       ibv_wc_status_str(wc.status)));
    return wc;
  }

  const Image& own_image() const { return is_client() ? client_image_ : server_image_; }
  __be32 immediate_for(std::size_t index) const {
    return htonl(static_cast<std::uint32_t>(rounds_ << 16 | index));
  }

  const Settings settings_;
  SideChannel& channel_;
  Owned<ibv_context> context_ = open_device();
  Owned<ibv_pd> pd_ = own(ibv_alloc_pd(context_.get()), "ibv_alloc_pd");
  Owned<ibv_cq> cq_ = own(ibv_create_cq(context_.get(), 128, nullptr, nullptr, 0), "ibv_create_cq");
  Region region_{pd_.get(), settings_.sizes.largest + (2 << 20)};
  Region grh_{pd_.get(), sizeof(ibv_grh)};
  Owned<ibv_xrcd> xrcd_;
  Owned<ibv_srq> srq_;
  Owned<ibv_ah> ah_;
  Owned<ibv_qp> qp_;
  Remote remote_{};
  Image client_image_;
  Image server_image_;
  std::uint64_t rounds_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t bytes_ = 0;
};

// CQs are dealt to verbena's lanes in turn. The client creates its later ones in reverse, so that
// some connections join lanes of the same number, and some do not.
void check_all(std::uint16_t port, Settings settings) {
  std::vector<std::string> services;
  boost::split(services, settings.service, [](char letter) { return letter == ','; });
  auto channels = SideChannel::several(settings.server, port, services.size());
  std::list<Checker> checkers;
  for (std::size_t made = 0; made < services.size(); ++made) {
    const std::size_t index =
        settings.server.empty() ? made : (services.size() - made) % services.size();
    settings.service = services[index];
    checkers.emplace_back(settings, channels[index]);
  }
  std::vector<std::future<void>> threads;
  for (Checker& checker : checkers)
    threads.push_back(std::async(std::launch::async, &Checker::run, &checker));
  for (auto& thread : threads) thread.get();
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) {
  using namespace verbena::test;
  try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    expect(words.size() == 5 || words.size() == 6,
           "usage: bytecheck PORT RC|UC|UD|XRC|READ[,...] GID_INDEX ACK_TIMEOUT "
           "[SMALLEST-]LARGEST [SERVER]");
    check_all(static_cast<std::uint16_t>(std::stoi(words[0])),
              {words[1], std::stoi(words[2]), static_cast<std::uint8_t>(std::stoi(words[3])),
               Sizes::parse(words[4]), words.size() == 6 ? words[5] : ""});
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "bytecheck: %s\n", error.what());
    return 1;
  }
}
