#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "injector/injector.hpp"

namespace verbena::explorer {

// A scenario's heap. Each block has pages of its own, which are never reused within a run and fault
// once it is freed. So any access after free is caught, not only that of a lock or an atomic. A new
// block is full of junk, and has more behind it, where an overrun shows.
class GuardedHeap final : public injector::Heap {
 public:
  // The explorer's own memory comes from malloc, while one of these lives. No fault is injected.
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
  // Protecting pages is slow, so a scenario can do without it while it sets up.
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
  std::vector<Block> blocks_;  // By first page.
  std::size_t pages_used_ = 0;
  std::size_t live_ = 0;
  bool is_in_use_ = false;
  bool is_guarding_ = true;
};

}  // namespace verbena::explorer
