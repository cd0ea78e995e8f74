// Runs random sequences of verbs, and checks them against a model of both ends' memory, keys and
// completions. RC_PARAMS sets the seed, which CMake fixes. A failure prints the shortest sequence
// that reproduces it.

#include <rapidcheck.h>

#include <cstring>
#include <deque>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

constexpr std::uint32_t model_size = 4096;  // Four packets.
constexpr std::uint32_t model_mtu = 1024;

enum class Verb : std::uint8_t {
  write,
  write_immediate,
  send,
  read,
  fetch_add,
  compare_swap,
  atomic_write,
  post_receive,
  reregister,
  rereg_access,
  bind_window,
  resize_cq,
  drain,
  settle,
  count,
};

// One step of a sequence. Each verb uses only the fields that it needs.
struct Step {
  Verb verb{};
  std::uint32_t local = 0;
  std::uint32_t remote = 0;
  std::uint32_t length = 0;
  std::uint8_t choice = 0;

  bool has(unsigned bit) const { return (choice >> bit & 1) != 0; }
  friend std::ostream& operator<<(std::ostream& out, const Step& step) {
    return out << fmt::format("{{verb {}, {}, {}, {} bytes, choice {:#b}}}",
                              static_cast<int>(step.verb), step.local, step.remote, step.length,
                              step.choice);
  }
};

rc::Gen<Step> any_step() {
  const auto below = [](std::uint32_t end) {
    return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, end));
  };
  return rc::gen::construct<Step>(
      rc::gen::cast<Verb>(below(static_cast<std::uint32_t>(Verb::count))), below(model_size / 4),
      below(model_size / 2 - 400), rc::gen::oneOf(below(40), below(model_size / 2 + 600)),
      rc::gen::cast<std::uint8_t>(below(256)));
}

struct Expected {
  friend bool operator==(const Expected&, const Expected&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Expected& one) {
    return out << fmt::format("{{id {}, status {}, {} bytes}}", one.id,
                              static_cast<int>(one.status), one.length);
  }

  std::uint64_t id;
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::uint32_t length = 0;  // Set only for a receive that succeeded.
};

// A client that keeps several requests outstanding, and a server whose keys change between them.
class Trial : OpenDevice {
 public:
  explicit Trial(bool with_srq) : srq_{with_srq ? create_srq(pd.get(), 256) : nullptr} {
    std::ranges::copy(pattern(model_size), client_.memory.bytes.begin());
    client_model_ = client_.memory.bytes;
    connect(client_, server_);
  }

  void run(const Step& step) {
    ++id_;
    if (step.verb <= Verb::atomic_write) return request(step);
    if (step.verb == Verb::post_receive) return add_receive(step);
    settle();  // The model has no timing, so the other verbs run only with nothing outstanding.
    if (step.verb == Verb::reregister) reregister(step);
    if (step.verb == Verb::rereg_access) rereg_access(step);
    if (step.verb == Verb::bind_window) bind_window(step);
    if (step.verb == Verb::resize_cq)
      RC_ASSERT(ibv_resize_cq(client_.cq.get(), 64 + step.length) == 0);
    if (step.verb == Verb::drain) RC_ASSERT(move_to(client_.qp.get(), IBV_QPS_SQD) == 0);
    held_ = step.verb == Verb::drain;
  }

  // Takes every completion that the model expects, and compares the memories.
  void settle() {
    if (std::exchange(held_, false)) RC_ASSERT(move_to(client_.qp.get(), IBV_QPS_RTS) == 0);
    if (!has_failed_) {
      RC_ASSERT(client_.post(Request{IBV_WR_RDMA_WRITE, {}}.id(0)) == 0);
      at_client_.push_back({0});
    }
    expect(client_, at_client_);
    expect(server_, at_server_);
    RC_ASSERT(server_.attr().qp_state == (has_failed_ ? IBV_QPS_ERR : IBV_QPS_RTS));
    RC_ASSERT(client_.attr().qp_state == (has_failed_ ? IBV_QPS_ERR : IBV_QPS_RTS));
    RC_ASSERT(std::ranges::equal(client_.memory.bytes, client_model_));
    RC_ASSERT(std::ranges::equal(target_.bytes, server_model_));
    under_way_ = 0;
    if (!std::exchange(has_failed_, false)) return;
    for (const End* end : {&client_, &server_})
      RC_ASSERT(move_to(end->qp.get(), IBV_QPS_RESET) == 0);
    connect(client_, server_);
  }

 private:
  struct Grant {
    std::uint32_t key = 0;
    std::uint32_t start = 0;
    std::uint32_t length = 0;
    unsigned access = 0;
  };
  struct Receive {
    std::uint64_t id;
    std::uint32_t start;
    std::uint32_t length;
  };

  static unsigned rights_of(const Step& step) {
    return (step.has(0) || step.has(1) ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (step.has(2) || step.has(3) ? IBV_ACCESS_REMOTE_READ : 0) |
           (step.has(4) || step.has(5) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  }

  static void expect(const End& end, std::vector<Expected>& completions) {
    for (const Expected& expected : std::exchange(completions, {})) {
      const ibv_wc wc = end.completion();
      const bool has_length = wc.status == IBV_WC_SUCCESS && (wc.opcode & IBV_WC_RECV);
      RC_ASSERT((Expected{wc.wr_id, wc.status, has_length ? wc.byte_len : 0}) == expected);
    }
    ibv_wc extra{};
    RC_ASSERT(ibv_poll_cq(end.cq.get(), 1, &extra) == 0);
  }

  // Receives reach the target's memory through an MR of their own, whose key never changes.
  void add_receive(const Step& step) {
    if (has_failed_) settle();
    if (receives_.size() >= 16) return;
    const Receive receive{id_, step.remote,
                          std::min(2 * step.length + 40, model_size - step.remote)};
    ibv_sge sge{target_.address(receive.start), receive.length, receive_mr_->lkey};
    ibv_recv_wr wr{id_, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    RC_ASSERT((srq_ ? ibv_post_srq_recv(srq_.get(), &wr, &bad)
                    : ibv_post_recv(server_.qp.get(), &wr, &bad)) == 0);
    receives_.push_back(receive);
  }

  void request(Step step) {
    const bool uses_receive = step.verb == Verb::send || step.verb == Verb::write_immediate;
    if (++under_way_ > 24) settle();
    if (uses_receive && receives_.empty() && !has_failed_) add_receive(step);
    if (step.verb >= Verb::fetch_add) {
      step.length = 8;
      step.remote &= step.choice < 8 ? ~0U : ~7U;
    }
    const Grant& grant =
        step.choice % 16 == 15 ? stale_ : (step.has(0) && window_.key ? window_ : region_);
    if (&grant == &window_ && step.has(1)) step.remote = (window_.start + 7) & ~7U;

    Request wr = build(step, grant);
    RC_ASSERT((step.has(6) ? post_extended(client_.qp.get(), wr.get()) : client_.post(wr)) == 0);
    const ibv_wc_status status = has_failed_ ? IBV_WC_WR_FLUSH_ERR : apply(step, grant);
    if (status != IBV_WC_SUCCESS || step.has(7)) at_client_.push_back({id_, status});
    if (status == IBV_WC_SUCCESS || std::exchange(has_failed_, true) || srq_) return;
    for (const Receive& receive : std::exchange(receives_, {}))
      at_server_.push_back({receive.id, IBV_WC_WR_FLUSH_ERR});
  }

  // Requests send from the lower half of the client's memory, and results land in the upper.
  static std::uint32_t place_of(const Step& step) {
    const bool has_result = step.verb >= Verb::read && step.verb <= Verb::compare_swap;
    return step.local + (has_result ? model_size : 0);
  }

  Request build(const Step& step, const Grant& grant) const {
    constexpr std::array opcodes{
        IBV_WR_RDMA_WRITE,  IBV_WR_RDMA_WRITE_WITH_IMM,  IBV_WR_SEND,
        IBV_WR_RDMA_READ,   IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
        IBV_WR_ATOMIC_WRITE};
    const std::uint32_t cut = step.verb <= Verb::read ? step.length / 3 : step.length;
    std::vector sges{client_.memory.sge(place_of(step), cut)};
    if (cut != step.length)
      sges.push_back(client_.memory.sge(place_of(step) + cut, step.length - cut));
    const Remote remote{target_.address(step.remote), grant.key};
    // The fence keeps a READ from seeing what later requests write.
    return Request{opcodes.at(static_cast<std::size_t>(step.verb)), sges, remote}
        .id(id_)
        .flags(IBV_SEND_FENCE | (step.has(7) ? IBV_SEND_SIGNALED : 0))
        .with([&](ibv_send_wr& wr) {
          if (step.verb == Verb::fetch_add || step.verb == Verb::compare_swap)
            wr.wr.atomic = {remote.address, operand_of(step), id_, remote.rkey};
        });
  }

  std::uint64_t operand_of(const Step& step) const {
    return step.verb == Verb::compare_swap && step.has(2) ? word_at(step.remote) : step.local;
  }
  std::uint64_t word_at(std::uint32_t offset) const {
    std::uint64_t word = 0;
    std::memcpy(&word, &server_model_[offset], sizeof word);
    return word;
  }

  // The model itself: what a request does, and how it completes.
  ibv_wc_status apply(const Step& step, const Grant& grant) {
    if (step.verb == Verb::send) return apply_send(step);
    if (step.verb >= Verb::fetch_add && step.remote % 8 != 0) return IBV_WC_REM_INV_REQ_ERR;
    const bool is_atomic = step.verb == Verb::fetch_add || step.verb == Verb::compare_swap;
    unsigned right = step.verb == Verb::read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    if (is_atomic) right = IBV_ACCESS_REMOTE_ATOMIC;
    const bool is_granted =
        step.length == 0 || ((grant.access & right) && step.remote >= grant.start &&
                             step.remote + step.length <= grant.start + grant.length);
    // Only the last packet of a WRITE shows that it wants a receive.
    if (step.verb == Verb::write_immediate && (is_granted || step.length <= model_mtu))
      at_server_.push_back(is_granted ? Expected{take_receive().id, IBV_WC_SUCCESS, step.length}
                                      : Expected{take_receive().id, IBV_WC_LOC_ACCESS_ERR});
    if (!is_granted) return IBV_WC_REM_ACCESS_ERR;

    std::uint8_t* ours = &client_model_[place_of(step)];
    std::uint8_t* theirs = &server_model_[step.remote];
    const bool fetches = is_atomic || step.verb == Verb::read;
    std::copy_n(fetches ? theirs : ours, step.length, fetches ? ours : theirs);
    if (!is_atomic) return IBV_WC_SUCCESS;
    std::uint64_t word = word_at(step.remote);
    if (step.verb == Verb::fetch_add)
      word += operand_of(step);
    else if (word == operand_of(step))
      word = id_;
    std::memcpy(theirs, &word, sizeof word);
    return IBV_WC_SUCCESS;
  }

  ibv_wc_status apply_send(const Step& step) {
    const Receive receive = take_receive();
    const bool fits = step.length <= receive.length;
    const std::uint32_t placed = fits ? step.length : receive.length / model_mtu * model_mtu;
    std::copy_n(&client_model_[step.local], placed, &server_model_[receive.start]);
    at_server_.push_back(fits ? Expected{receive.id, IBV_WC_SUCCESS, step.length}
                              : Expected{receive.id, IBV_WC_LOC_LEN_ERR});
    return fits ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR;
  }

  Receive take_receive() {
    const Receive receive = receives_.front();
    receives_.pop_front();
    return receive;
  }

  void reregister(const Step& step) {
    RC_ASSERT(ibv_dereg_mr(target_.mr.get()) == (window_.key ? EBUSY : 0));
    if (window_.key) return;
    std::ignore = target_.mr.release();
    target_.mr =
        own(ibv_reg_mr(pd.get(), target_.bytes.data(), model_size, base_access | rights_of(step)),
            "ibv_reg_mr");
    stale_ = {std::exchange(region_, {target_.mr->rkey, 0, model_size, rights_of(step)}).key};
  }

  void rereg_access(const Step& step) {
    const int result = ibv_rereg_mr(target_.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr,
                                    0, static_cast<int>(base_access | rights_of(step)));
    RC_ASSERT(result == (window_.key ? IBV_REREG_MR_ERR_CMD : 0));
    if (!window_.key) region_.access = rights_of(step);
  }

  void bind_window(const Step& step) {
    const std::uint32_t length = step.has(7) ? 0 : std::min(step.length, model_size - step.remote);
    ibv_mw_bind bind{id_,
                     IBV_SEND_SIGNALED,
                     {target_.mr.get(), target_.address(step.remote), length, rights_of(step)}};
    if (window_.key) stale_ = {window_.key};
    RC_ASSERT(ibv_bind_mw(server_.qp.get(), mw_.get(), &bind) == 0);
    window_ = {length != 0 ? mw_->rkey : 0, step.remote, length, rights_of(step)};
    at_server_.push_back({id_});
    expect(server_, at_server_);
  }

  static constexpr unsigned base_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

  Region target_{pd.get(), model_size, base_access | all_access};
  Owned<ibv_mr> receive_mr_ = own(
      ibv_reg_mr(pd.get(), target_.bytes.data(), model_size, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
  Owned<ibv_mw> mw_ = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
  Owned<ibv_srq> srq_;
  End client_{pd.get()};
  End server_{pd.get(), 256, IBV_QPT_RC, srq_.get()};

  Image client_model_;
  Image server_model_ = Image(model_size);
  Grant region_{target_.mr->rkey, 0, model_size, all_access};
  Grant window_;
  Grant stale_;
  std::deque<Receive> receives_;
  std::vector<Expected> at_client_;
  std::vector<Expected> at_server_;
  std::uint64_t id_ = 0;
  int under_way_ = 0;
  bool held_ = false;
  bool has_failed_ = false;
};

using Model = testing::TestWithParam<bool>;

TEST_P(Model, MemoryAndCompletionsMatchAfterAnySequenceOfVerbs) {
  const OpenDevice keeps_the_engine_between_trials;
  EXPECT_TRUE(rc::check([] {
    Trial trial{GetParam()};
    for (const Step& step : *rc::gen::container<std::vector<Step>>(any_step())) trial.run(step);
    trial.settle();
  }));
}

INSTANTIATE_TEST_SUITE_P(Receives, Model, testing::Bool(),
                         [](const auto& row) { return row.param ? "Shared" : "Own"; });

}  // namespace
}  // namespace verbena::test
