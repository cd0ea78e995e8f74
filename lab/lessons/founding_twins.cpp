// The twins of the five Linux crash reports that motivated verbena.

#include <algorithm>
#include <array>
#include <memory>

#include "lessons/twins.hpp"

// NOLINTBEGIN(clang-analyzer-*,*-member-init): these mistakes are the lessons.
namespace verbena::lab::twin {

void unset_field() {
  struct Qp {
    Object* gid;
  };
  auto* gid = new Object;
  note("allocates a QP, without zeroing it");
  auto* qp = new Qp;
  if (explorer::choose(2) == 0) {
    gid->references.get("connects it, and takes its GID");
    qp->gid = gid;
  }
  if (qp->gid) put(qp->gid, "destroys it, and puts its GID");
  delete qp;
  put(gid, "removes the GID");
}

// This bug is hidden on one processor, where the cleaner runs only after the handler has returned.
void read_after_destroy() {
  auto* qp = new Object;
  qp->references.get("the table takes a reference");
  bool is_destroyed = false;
  together({{"destroy",
             [&] {
               put(qp, "destroys the QP");
               is_destroyed = true;
               note("reads its event count");
               expect(qp->state == 0, "");
             }},
            {"cleaner", [&] {
               explorer::await([&] { return is_destroyed; });
               put(qp, "drops the table's entry");
             }}});
}

void path_overrun() {
  using PathRecord = std::array<std::byte, 64>;
  const bool has_alternate_lid = explorer::choose(2) == 1;
  const bool has_alternate_gid = explorer::choose(2) == 1;
  note(has_alternate_lid ? "the REQ has an alternate LID: allocates two paths"
                         : "the REQ has no alternate LID: allocates one path");
  auto* paths = new PathRecord[has_alternate_lid ? 2 : 1];
  note(has_alternate_gid ? "it has an alternate GID: clears two" : "clears one");
  std::fill_n(paths, has_alternate_gid ? 2 : 1, PathRecord{});
  note("frees them");
  delete[] paths;
}

void double_put() {
  struct Packet {
    ~Packet() { qp.references.put("the packet's destructor puts the QP"); }
    Object& qp;
  };
  Object qp;
  explorer::with_each_step_failing([&] {
    qp.references.get("takes the QP for a packet");
    const Packet packet{qp};
    if (explorer::step_fails("the transmit")) qp.references.put("puts the QP on the error path");
  });
  qp.references.put("destroy puts the QP");
}

void fatal_counters() {
  bool has_queues = false;
  const bool is_open = explorer::with_each_step_failing([&] {
    note("allocates the queues");
    const auto queues = std::make_unique<int>();
    has_queues = true;
    note("sets up the port counters");
    const auto counters = std::make_unique<int>();
  });
  note(is_open ? "registers the device" : "gives up with ENOMEM");
  expect(is_open || !has_queues, "the device fails to open, though only counters are missing");
}

}  // namespace verbena::lab::twin
// NOLINTEND(clang-analyzer-*,*-member-init)
