#pragma once

#include <cstddef>

// Failure injection. In a program that links this library, all allocations pass through it, and so
// do the system calls with which verbena acquires resources. That includes the calls made by the
// libraries that the program loads.

namespace verbena::injector {

// A callback that runs before each allocation or intercepted system call of the thread that set it.
// Returning true makes that step fail.
using Judge = bool (*)(const char* step);
// Sets the calling thread's judge, and returns the previous one. With null, no step fails.
Judge set_judge(Judge judge);

// A replacement for malloc.
class Heap {
 public:
  virtual ~Heap() = default;
  // Returns null to leave this allocation to malloc.
  virtual void* allocate(std::size_t size) = 0;
  // Frees the block. Returns false if it came from malloc instead.
  virtual bool take_back(void* block) = 0;
};
void set_heap(Heap* heap);

// The number of blocks that any thread has allocated with `new` and that are not yet freed.
std::ptrdiff_t live_allocations();

}  // namespace verbena::injector
