#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "injector/injector.hpp"

namespace verbena::explorer {

// A scenario's heap. Each block has its own pages, which are never reused within a run and are made
// inaccessible when the block is freed. So every access after free is caught, not only accesses to
// a lock or an atomic. A new block and a margin after it are filled with junk bytes, and a changed
// margin reveals an overrun.
class GuardedHeap final : public injector::Heap {
 public:
  // While a Bypass exists, allocations come from malloc and no failure is injected. The explorer
  // uses it for its own memory.
  class Bypass {
   public:
    Bypass()
        : before_{std::exchange(heap_.is_in_use_, false)}, judge_{injector::set_judge(nullptr)} {}
    Bypass(const Bypass&) = delete;
    ~Bypass() {
      heap_.is_in_use_ = before_;
      injector::set_judge(judge_);
    }

   private:
    GuardedHeap& heap_ = get();
    const bool before_;
    const injector::Judge judge_;
  };

  static GuardedHeap& get();

  // Forgets all blocks of the last run.
  void reset();
  void set_in_use(bool is_in_use) { is_in_use_ = is_in_use; }
  // Protecting pages is slow, so a scenario can turn it off during its set-up.
  void set_guarding(bool is_guarding) { is_guarding_ = is_guarding; }

  bool contains(const void* address) const;
  std::size_t live_blocks() const { return live_; }

  void* allocate(std::size_t size) override;
  bool take_back(void* block) override;

 private:
  struct Block {
    std::size_t size = 0;
    bool is_live = false;
  };

  GuardedHeap();

  std::byte* const arena_;
  std::vector<Block> blocks_;  // Indexed by the number of the block's first page.
  std::size_t pages_used_ = 0;
  std::size_t live_ = 0;
  bool is_in_use_ = false;
  bool is_guarding_ = true;
};

}  // namespace verbena::explorer
