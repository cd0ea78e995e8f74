#include "verbs/wr_batch.hpp"

#include "check/checked_verb.hpp"
#include "process/boundary.hpp"
#include "process/entry.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {

using std::uint32_t, std::uint64_t;

void WrBatch::install(abi::Qp& qp) {
  using Self = ibv_qp_ex*;
  qp.wr_start = [](Self self) { of(self).start(); };
  qp.wr_complete = complete;
  qp.wr_abort = [](Self self) { of(self).mutex_.unlock(); };

  qp.wr_send = [](Self self) { add(self, {.opcode = IBV_WR_SEND}); };
  qp.wr_send_imm = [](Self self, __be32 data) {
    add(self, {.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = data});
  };
  qp.wr_rdma_write = [](Self self, uint32_t rkey, uint64_t address) {
    add(self, {.opcode = IBV_WR_RDMA_WRITE, .wr = {.rdma = {address, rkey}}});
  };
  qp.wr_rdma_write_imm = [](Self self, uint32_t rkey, uint64_t address, __be32 data) {
    add(self,
        {.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = data, .wr = {.rdma = {address, rkey}}});
  };
  qp.wr_rdma_read = [](Self self, uint32_t rkey, uint64_t address) {
    add(self, {.opcode = IBV_WR_RDMA_READ, .wr = {.rdma = {address, rkey}}});
  };
  qp.wr_atomic_cmp_swp = [](Self self, uint32_t rkey, uint64_t address, uint64_t compare,
                            uint64_t swap) {
    add(self,
        {.opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .wr = {.atomic = {address, compare, swap, rkey}}});
  };
  qp.wr_atomic_fetch_add = [](Self self, uint32_t rkey, uint64_t address, uint64_t addend) {
    add(self,
        {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr = {.atomic = {address, addend, 0, rkey}}});
  };
  qp.wr_atomic_write = [](Self self, uint32_t rkey, uint64_t address, const void* value) {
    add(self, {.opcode = IBV_WR_ATOMIC_WRITE, .wr = {.rdma = {address, rkey}}});
    set_inline(self, {{ibv_data_buf{const_cast<void*>(value), atomic_size}}});
  };
  const auto flush = [](Self self, uint32_t rkey, uint64_t address, size_t length,
                        std::uint8_t placement, std::uint8_t level) {
    add(self, flush_request(rkey, {address, length}, {placement, wire::Feth::Level{level}}));
  };
  qp.wr_send_inv = [](Self self, uint32_t rkey) {
    add(self, {.opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = rkey});
  };
  qp.wr_local_inv = [](Self self, uint32_t rkey) {
    add(self, {.opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = rkey});
  };
  qp.wr_bind_mw = [](Self self, ibv_mw* window, uint32_t rkey, const ibv_mw_bind_info* info) {
    add(self, {.opcode = IBV_WR_BIND_MW, .bind_mw = {window, rkey, *info}});
  };

  qp.wr_set_sge = [](Self self, uint32_t lkey, uint64_t address, uint32_t length) {
    set_sges(self, {{ibv_sge{address, length, lkey}}});
  };
  qp.wr_set_sge_list = [](Self self, size_t count, const ibv_sge* list) {
    set_sges(self, {list, count});
  };
  qp.wr_set_inline_data = [](Self self, void* address, size_t length) {
    set_inline(self, {{ibv_data_buf{address, length}}});
  };
  qp.wr_set_inline_data_list = [](Self self, size_t count, const ibv_data_buf* list) {
    set_inline(self, {list, count});
  };

  qp.wr_set_ud_addr = [](Self self, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    amend(self, IBV_QPT_UD, [&](ibv_send_wr& request) { request.wr.ud = {ah, qpn, qkey}; });
  };
  qp.wr_set_xrc_srqn = [](Self self, uint32_t srqn) {
    amend(self, IBV_QPT_XRC_SEND, [&](ibv_send_wr& request) { request.qp_type.xrc = {srqn}; });
  };

  // The program calls the wr_* pointers without a null check, so the unsupported ones must be set
  // too.
  qp.wr_send_tso = [](Self self, auto...) { refuse(self); };
  qp.make_extended(flush, [](Self self) { refuse(self); });
}

WrBatch& WrBatch::of(ibv_qp_ex* qp) { return *VerbsQp::around(qp).batch; }

template <class Step>
void WrBatch::attempt(Step step) {
  if (error_ == 0) error_ = or_errno(step);
}

void WrBatch::start() {
  mutex_.lock();
  requests_.clear();
  data_.clear();
  sges_.clear();
  inline_bytes_.clear();
  error_ = 0;
}

void WrBatch::add(ibv_qp_ex* qp, ibv_send_wr request) {
  WrBatch& batch = of(qp);
  request.wr_id = qp->wr_id;
  // In this API, a request is inline only if ibv_wr_set_inline_data* supplies its data.
  request.send_flags = qp->wr_flags & ~IBV_SEND_INLINE;
  batch.attempt([&] {
    batch.requests_.push_back(request);
    batch.data_.push_back({batch.sges_.size(), batch.inline_bytes_.size()});
  });
}

template <class Change>
void WrBatch::amend(ibv_qp_ex* qp, ibv_qp_type type, Change change) {
  WrBatch& batch = of(qp);
  batch.attempt([&] {
    require(!batch.requests_.empty() && qp->qp_base.qp_type == type,
            "an address was set before any request, or is for another type of QP");
    change(batch.requests_.back());
  });
}

void WrBatch::attach(std::span<const ibv_sge> list) {
  require(!requests_.empty() && requests_.back().num_sge == 0,
          "data was set before any request, or twice for one request");
  require(list.size() <= highest_limits.max_sge, "too many scatter/gather entries");
  sges_.insert(sges_.end(), list.begin(), list.end());
  requests_.back().num_sge = static_cast<int>(list.size());
}

void WrBatch::set_sges(ibv_qp_ex* qp, std::span<const ibv_sge> list) {
  of(qp).attempt([&] { of(qp).attach(list); });
}

// Copies the data immediately, because the program may reuse its buffers as soon as this returns.
void WrBatch::set_inline(ibv_qp_ex* qp, std::span<const ibv_data_buf> buffers) {
  WrBatch& batch = of(qp);
  batch.attempt([&] {
    uint32_t length = 0;
    for (const ibv_data_buf& buffer : buffers) {
      require(buffer.length <= highest_limits.max_inline_data - length, "too much inline data");
      const auto* bytes = static_cast<const std::byte*>(buffer.addr);
      batch.inline_bytes_.insert(batch.inline_bytes_.end(), bytes, bytes + buffer.length);
      length += static_cast<uint32_t>(buffer.length);
    }
    batch.attach({{ibv_sge{.length = length}}});
    batch.requests_.back().send_flags |= IBV_SEND_INLINE;
  });
}

int WrBatch::complete(ibv_qp_ex* qp) {
  WrBatch& batch = of(qp);
  const std::scoped_lock lock{std::adopt_lock, batch.mutex_};
  if (batch.error_ != 0) return batch.error_;
  if (os::CallScope::is_open()) return EDEADLK;

  ibv_send_wr* list = nullptr;
  for (std::size_t i = batch.requests_.size(); i-- > 0;) {
    ibv_send_wr& request = batch.requests_[i];
    request.next = std::exchange(list, &request);
    request.sg_list = batch.sges_.data() + batch.data_[i].first_sge;
    if (request.send_flags & IBV_SEND_INLINE)
      request.sg_list->addr =
          reinterpret_cast<std::uintptr_t>(batch.inline_bytes_.data() + batch.data_[i].first_byte);
  }
  const auto post = [&](ibv_send_wr*& /*refused*/) {
    const VerbsQp& wrapper = VerbsQp::of(qp);
    ibv_send_wr* first_bad = nullptr;  // Unused: a batch is posted entirely or not at all.
    return wrapper.engine->post_send(*wrapper.object, list, first_bad, Posting::batch);
  };
  const auto checked = [&] {
    fail_if_asked("post_send", ENOMEM);
    return check::is_on ? check::checked_post(&qp->qp_base, list, post) : post(list);
  };
  return on_data_path([&] { return errno_of(checked, "wr_complete"); });
}

}  // namespace verbena::provider
