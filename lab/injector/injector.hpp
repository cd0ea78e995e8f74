#pragma once

#include <cstddef>

// A program that links this has its allocations, and the system calls with which verbena acquires
// anything, pass through here. So do those of the libraries that it loads.

namespace verbena::injector {

// Is asked before each such step of the calling thread, and makes it fail by returning true.
using Judge = bool (*)(const char* step);
// Returns the one before. Null lets every step through.
Judge set_judge(Judge judge);

// Stands in for malloc.
class Heap {
 public:
  virtual ~Heap() = default;
  // Null leaves this one to malloc.
  virtual void* allocate(std::size_t size) = 0;
  // False if the block is malloc's.
  virtual bool take_back(void* block) = 0;
};
void set_heap(Heap* heap);

// Of all threads, through `new`.
std::ptrdiff_t live_allocations();

}  // namespace verbena::injector
