#pragma once

#include <mutex>

#include "explorer/scenario.hpp"

// A twin is a small program that breaks one rule on purpose, in the way that real code did. The
// twins are written in the style of that code, with manual references and raw pointers.

// NOLINTBEGIN(clang-analyzer-*): the twins misuse these on purpose.
namespace verbena::lab::twin {

using explorer::expect, explorer::Mutex, explorer::note, explorer::together;

// A reference count, whose value is shown in the timeline's `refs` column.
class Count {
 public:
  explicit Count(int initial = 1) : value_{initial} { explorer::show_count(initial); }

  void get(std::string_view step) { change(step, +1); }
  // Returns true if that was the last reference.
  bool put(std::string_view step) { return change(step, -1) == 0; }
  bool is_zero() const { return value_ == 0; }

 private:
  int change(std::string_view step, int by) {
    note(step);
    explorer::show_count(value_ += by);
    expect(value_ >= 0, "the count falls below zero", explorer::Failure::Kind::double_release);
    return value_;
  }

  int value_;
};

struct Object {
  Count references;
  int state = 0;
};

inline void put(Object* object, std::string_view step) {
  if (!object->references.put(step)) return;
  note("frees it");
  delete object;
}

void unset_field();
void read_after_destroy();
void path_overrun();
void double_put();
void fatal_counters();

void early_publish();
void late_reference();
void early_eviction();
void check_then_attach();
void two_groups();
void unowned_cq();
void close_in_order();
void unpinned_task();
void running_timer();
void kept_pointer();
void freed_twice();
void resize_in_place();
void unchecked_sleep();
void unreminded_batch();
void unchecked_favour();

}  // namespace verbena::lab::twin
// NOLINTEND(clang-analyzer-*)
