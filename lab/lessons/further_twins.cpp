#include "lessons/twins.hpp"

// NOLINTBEGIN(clang-analyzer-*,*-member-init): these mistakes are the lessons.
namespace verbena::lab::twin {

void early_publish() {
  struct Qp {
    Count references;
    int* queue;
  };
  int queue = 0;
  Qp* table = nullptr;
  const auto create = [&] {
    note("enters the QP in the table");
    table = new Qp;
    note("gives it a queue");
    table->queue = &queue;
  };
  const auto receive = [&] {
    note("looks the QP up");
    if (!table) return;
    table->references.get("takes a reference");
    note("uses its queue");
    ++*table->queue;
  };
  together({{"create", create}, {"receive", receive}});
  delete table;
}

void late_reference() {
  Mutex lock;
  auto* table = new Object;
  const auto lookup = [&] {
    lock.lock();
    note("finds the QP");
    Object* qp = table;
    lock.unlock();
    if (!qp) return;
    qp->references.get("takes a reference");
    put(qp, "puts it");
  };
  const auto destroy = [&] {
    lock.lock();
    note("removes the QP");
    Object* qp = std::exchange(table, nullptr);
    lock.unlock();
    put(qp, "puts the last reference");
  };
  together({{"lookup", lookup}, {"destroy", destroy}});
}

void early_eviction() {
  Object mr{Count{0}};
  Mutex lock;
  explorer::Condition drained;
  bool is_published = true;
  bool is_cached = false;
  const auto post = [&] {
    const std::scoped_lock held{lock};
    if (is_published && !std::exchange(is_cached, true)) mr.references.get("caches the MR");
  };
  const auto deregister = [&] {
    std::unique_lock held{lock};
    note("evicts the MR");
    if (std::exchange(is_cached, false)) mr.references.put("puts the cache's reference");
    held.unlock();
    held.lock();
    note("unpublishes it, and waits");
    is_published = false;
    drained.wait(held, [&] { return mr.references.is_zero(); });
  };
  together({{"post", post}, {"deregister", deregister}});
}

void check_then_attach() {
  auto* mr = new Object;
  bool is_valid = true;
  int windows = 0;
  Object* bound = nullptr;
  const auto bind = [&] {
    note("checks that the MR is valid");
    if (!is_valid) return;
    note("counts the window");
    ++windows;
    (bound = mr)->references.get("attaches it");
  };
  const auto deregister = [&] {
    note("checks that it has no window");
    if (windows != 0) return;
    is_valid = false;
    put(mr, "puts the MR");
  };
  together({{"bind", bind}, {"deregister", deregister}});
  if (bound) put(bound, "unbinds");
  if (is_valid) put(mr, "deregisters");
}

void two_groups() {
  Object* table = nullptr;
  const auto join = [&] {
    note("looks for the group");
    if (table) return table->references.get("joins it");
    note("creates it");
    table = new Object;
  };
  together({{"one QP", join}, {"another", join}});
  note("both leave, and the group in the table is freed");
  delete table;
}

void unowned_cq() {
  auto* cq = new Object;
  const auto complete = [&] {
    note("the QP, with no reference, pushes a completion");
    ++cq->state;
  };
  together({{"complete", complete}, {"destroy", [&] { put(cq, "puts the CQ"); }}});
}

void close_in_order() {
  note("makes a window, and then an MR");
  auto* mr = new Object;
  const bool is_bound = explorer::choose(2) == 1;
  if (is_bound) mr->references.get("binds the window to the MR");
  note("close frees the newest: the MR");
  delete mr;
  note("close frees the window");
  if (is_bound) mr->references.put("which puts its MR");
}

void unpinned_task() {
  auto* qp = new Object;
  Object* run_queue = qp;
  note("a packet schedules the QP's task");
  const auto worker = [&] {
    Object* next = std::exchange(run_queue, nullptr);
    if (!next) return;
    next->references.get("starts the task, and takes the QP");
    put(next, "finishes it");
  };
  const auto destroy = [&] {
    note("empties the run queue");
    run_queue = nullptr;
    put(qp, "puts the QP");
  };
  together({{"worker", worker}, {"destroy", destroy}});
}

void running_timer() {
  auto* qp = new Object;
  bool is_armed = true;
  const auto timer = [&] {
    note("expires");
    if (!std::exchange(is_armed, false)) return;
    note("retries the QP's request");
    ++qp->state;
  };
  const auto destroy = [&] {
    note("cancels the timer, and does not wait");
    is_armed = false;
    put(qp, "puts the QP");
  };
  together({{"timer", timer}, {"destroy", destroy}});
}

void kept_pointer() {
  auto* table = new Object;
  const auto respond = [&] {
    Object* mr = table;
    if (!mr) return;
    mr->references.get("finds the MR, and sends packet 1");
    const bool was_last = mr->references.put("puts it, and keeps the pointer");
    note("sends packet 2 from it");
    expect(mr->state == 0, "");
    if (was_last) delete mr;
  };
  together(
      {{"responder", respond},
       {"deregister", [&] { put(std::exchange(table, nullptr), "removes and puts the MR"); }}});
}

void freed_twice() {
  int* send_queue = nullptr;
  int* receive_queue = nullptr;
  explorer::with_each_step_failing([&] {
    note("allocates the send queue");
    send_queue = new int;
    note("allocates the receive queue");
    if ((receive_queue = new (std::nothrow) int)) return;
    note("frees the send queue on the error path");
    delete send_queue;
  });
  note("the QP's clean-up frees both queues");
  delete send_queue;
  delete receive_queue;
}

void resize_in_place() {
  int* ring = new int[4]{};
  explorer::with_each_step_failing([&] {
    note("frees the old ring");
    delete[] ring;
    note("allocates the new one");
    ring = new int[8]{};
  });
  note("pushes a completion");
  ++ring[0];
  delete[] ring;
}

void unchecked_sleep() {
  bool has_work = false;
  bool is_asleep = false;
  bool is_rung = false;
  const auto progress = [&] {
    note("looks for work");
    if (has_work) return;
    note("marks itself asleep, and does not check again");
    is_asleep = true;
    explorer::await([&] { return is_rung; });
  };
  const auto post = [&] {
    note("queues work, and rings the doorbell only if progress is asleep");
    has_work = true;
    is_rung = is_asleep;
  };
  together({{"progress", progress}, {"post", post}});
}

void unreminded_batch() {
  bool is_reader_asleep = false;
  bool wants_reminder = false;
  bool is_reminded = false;
  const auto reader = [&] {
    note("goes to sleep, and wakes the writer if it has asked for that");
    is_reader_asleep = true;
    is_reminded = wants_reminder;
  };
  const auto writer = [&] {
    note("sees that the reader is awake");
    if (is_reader_asleep) return;
    note("defers its post, and only now asks to be woken");
    wants_reminder = true;
    explorer::await([&] { return is_reminded; });
  };
  together({{"writer", writer}, {"reader", reader}});
}

void unchecked_favour() {
  bool is_biased = true;
  bool is_inside = false;
  bool is_taken = false;
  const auto bias_owner = [&] {
    note("sees that the lock is biased to it");
    if (!is_biased) return;
    note("marks the lock as held, and does not check the bias again");
    is_inside = true;
    expect(!is_taken, "two threads hold the lock");
  };
  const auto another = [&] {
    note("revokes the bias, and enters unless the bias owner holds the lock");
    is_biased = false;
    is_taken = !is_inside;
  };
  together({{"bias owner", bias_owner}, {"another", another}});
}

}  // namespace verbena::lab::twin
// NOLINTEND(clang-analyzer-*,*-member-init)
