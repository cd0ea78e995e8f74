#include "verbs/cq_cursor.hpp"

#include "process/boundary.hpp"
#include "process/entry.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

// How far the wall clock is ahead of the monotonic one. That changes only when the time is set, but
// each measurement differs a little, which would let later completions have earlier times. So the
// last result is kept until it is clearly wrong. It errs low, so that a correction goes forwards.
Duration wall_clock_offset() {
  static std::atomic<Duration> known{};
  const Duration before = os::now().time_since_epoch();
  const Duration wall = std::chrono::system_clock::now().time_since_epoch();
  const Duration least = wall - os::now().time_since_epoch();
  Duration offset = known;
  if (offset < least - 100us || offset > wall - before + 100us) known = offset = least;
  return offset;
}

}  // namespace

void CqCursor::install(ibv_cq_ex& cq) {
  using Self = ibv_cq_ex*;
  cq.start_poll = [](Self self, ibv_poll_cq_attr* attr) {
    return os::CallScope::is_open() ? EDEADLK : on_data_path([=] { return start(self, attr); });
  };
  cq.next_poll = [](Self self) { return on_data_path([=] { return next(self); }); };
  cq.end_poll = [](Self self) { of(self).mutex_.unlock(); };

  cq.read_opcode = [](Self self) { return of(self).current_.wc.opcode; };
  cq.read_vendor_err = [](Self self) { return of(self).current_.wc.vendor_err; };
  cq.read_byte_len = [](Self self) { return of(self).current_.wc.byte_len; };
  cq.read_imm_data = [](Self self) { return of(self).current_.wc.imm_data; };
  cq.read_qp_num = [](Self self) { return of(self).current_.wc.qp_num; };
  cq.read_src_qp = [](Self self) { return of(self).current_.wc.src_qp; };
  cq.read_wc_flags = [](Self self) { return of(self).current_.wc.wc_flags; };
  cq.read_slid = [](Self self) -> std::uint32_t { return of(self).current_.wc.slid; };
  cq.read_sl = [](Self self) { return of(self).current_.wc.sl; };
  cq.read_dlid_path_bits = [](Self self) { return of(self).current_.wc.dlid_path_bits; };
  cq.read_completion_ts = [](Self self) { return device_ticks(of(self).current_.timestamp); };
  cq.read_completion_wallclock_ns = [](Self self) -> std::uint64_t {
    std::optional<Duration>& time = of(self).wall_clock_time_;
    if (!time) time = of(self).current_.timestamp.time_since_epoch() + wall_clock_offset();
    return time->count();
  };
}

CqCursor& CqCursor::of(ibv_cq_ex* cq) { return VerbsCq::around(cq).cursor; }

int CqCursor::start(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
  if (attr && attr->comp_mask != 0) return EINVAL;
  if (const int error = or_errno([] { fail_if_asked("poll_cq", EIO); })) return error;
  of(cq).mutex_.lock();
  const int error = next(cq);
  if (error != 0) of(cq).mutex_.unlock();
  return error;
}

int CqCursor::next(ibv_cq_ex* cq) {
  Completion& current = of(cq).current_;
  of(cq).wall_clock_time_.reset();
  int count = 0;
  if (const int error = or_errno([&] {
        const bool is_checked = check::is_on;
        require(!is_checked || check::Checker::get().is_usable(cq, "start_poll"),
                "it is destroyed");
        count = engine_of(cq).poll_cq(*VerbsCq::of(cq).object, std::span{&current, 1});
        if (is_checked && count == 1) check::Checker::get().on_completion(current.wc);
      }))
    return error;
  if (count != 1) return count == 0 ? ENOENT : -count;
  cq->wr_id = current.wc.wr_id;
  cq->status = current.wc.status;
  return 0;
}

}  // namespace verbena::provider
