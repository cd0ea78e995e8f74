#include "lessons/catalogue.hpp"

#include <array>

#include "lessons/shipped.hpp"
#include "lessons/twins.hpp"

namespace verbena::lab {

std::string_view text_of_rule(unsigned rule) {
  constexpr std::array rules{
      "Reserve, construct, and only then publish",
      "Lookup pins under its lock, and refuses a dying object",
      "A reference has one owner, and no manual put",
      "Destroy unpublishes, evicts, waits, and frees last",
      "Check and attach are one step",
      "Tasks and timers hold a reference, and destroy removes them",
      "Queued work keeps keys and copies, never pointers",
      "Every field starts with a value",
      "A step that fails leaves things as they were",
      "Input is checked once, where it enters",
      "A thread that leaves work unfinished wakes the progress thread",
  };
  return rules.at(rule - 1);
}

std::span<const Lesson> lessons() {
  using enum explorer::Failure::Kind;
  static constexpr Lesson all[]{
      // The five Linux crash reports that motivated verbena.
      {"mthca", 8, "Destroy reads an uninitialised field, and drops a reference never taken",
       "mthca, Linux 4.19. Confirmed, and fixed by 9d9f59b4204b", twin::unset_field, crash,
       shipped::destroy_unconfigured},
      {"uverbs", 4, "A handler reads the object after destroying it",
       "uverbs, 2005. Inferred from the source of the time and the registers",
       twin::read_after_destroy, use_after_free, shipped::two_destroyers, 3},
      {"cm-req", 10, "Two path records are cleared where one was allocated",
       "cm_req_handler, Linux 4.14-rc5. The overrun is confirmed; that it explains the trace is "
       "not",
       twin::path_overrun, overrun, shipped::any_request},
      {"rxe", 3, "A failed transmit drops a reference by hand, and its packet drops it again",
       "rxe, Linux 4.14. Inferred; the mailing-list thread reached no conclusion", twin::double_put,
       double_release, shipped::failing_transmit},
      {"mlx4", 9, "Missing counters fail the whole device",
       "mlx4, Linux 5.14. Confirmed, and fixed by 378c67413de1", twin::fatal_counters, wrong_result,
       shipped::failing_open},

      {"early-publish", 1, "Lookup finds an object that is not built yet", "CVE-2026-68417",
       twin::early_publish, crash, shipped::create_against_lookup, 4},
      {"late-reference", 2, "The reference is taken after the lock is released", "CVE-2026-64582",
       twin::late_reference, use_after_free, shipped::lookup_against_destroy, 4},
      {"stale-cache", 4, "A cache is evicted too early, and refills before the MR is unpublished",
       "No report: it is a hazard of verbena's own caches", twin::early_eviction, deadlock,
       shipped::eviction_against_lookup, 2},
      {"window", 5, "A window is bound while its MR is being deregistered", "linux-rdma, 2026",
       twin::check_then_attach, use_after_free, shipped::bind_against_deregistration, 2},
      {"two-joins", 5, "Two multicast joins both create the group", "8a48ac7f6c24",
       twin::two_groups, leak, shipped::two_joins, 2},
      {"busy-cq", 5, "A CQ is destroyed while a QP can still complete to it",
       "No report: the verbs specification forbids it", twin::unowned_cq, use_after_free,
       shipped::cq_destroy_against_completion, 2},
      {"close", 5, "Closing the device frees objects newest first, ignoring dependencies",
       "No report: a bind makes an older object depend on a newer one", twin::close_in_order,
       use_after_free, shipped::close_with_live_objects},
      {"queued-task", 6, "Deferred work takes its reference only once it runs", "CVE-2022-50666",
       twin::unpinned_task, use_after_free, shipped::task_against_destroy},
      {"timer", 6, "A timer fires during destroy", "CVE-2026-45910", twin::running_timer,
       use_after_free, shipped::timer_against_destroy, 2},
      {"read", 7, "An MR is deregistered between two packets of a READ",
       "8a1a0be894da, CVE-2022-49929", twin::kept_pointer, use_after_free,
       shipped::deregistration_during_read},
      {"half-built", 9, "A failed create frees a queue, and so does the clean-up",
       "CVE-2022-50127, CVE-2022-50543, CVE-2025-38024", twin::freed_twice, double_release,
       shipped::failing_create},
      {"resize", 9, "A resize frees the old ring before it has the new one", "CVE-2025-68379",
       twin::resize_in_place, use_after_free, shipped::failing_resize},
      {"hand-over", 11, "Work is queued just as the progress thread goes to sleep",
       "No report: it is a hazard of verbena's own design", twin::unchecked_sleep, lost_wake_up,
       shipped::hand_over, 2},
      {"batch", 11, "A post is deferred for batching just as the ring's reader goes to sleep",
       "No report: it is a hazard of verbena's own design", twin::unreminded_batch, lost_wake_up,
       shipped::unfinished_batch, 1},
      {"favour", 5, "A lock's bias owner enters just after the bias has been revoked",
       "No report: it is a hazard of verbena's own lock", twin::unchecked_favour, wrong_result,
       shipped::favoured_lock, 2},
  };
  return all;
}

}  // namespace verbena::lab
