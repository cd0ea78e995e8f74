#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/registration.hpp"
#include "check/stack_trace.hpp"

namespace verbena::check {

// What the checker knows about one of the program's objects.
struct Record {
  bool is_destroyed() const { return !destroyed.empty(); }
  // Formats the stack traces of the object's creation and, if it has happened, its destruction.
  std::string history() const;

  std::string name;
  const void* object = nullptr;
  const ibv_context* context = nullptr;  // Null for a context itself.
  std::vector<const void*> parents;
  std::uint32_t key = 0;  // The key of an MR or a memory window; otherwise 0.
  // True for an MR whose requests use this process's virtual addresses, which must stay mapped.
  bool has_plain_memory = false;
  std::map<std::string, StackTrace> groups;  // Where a QP was attached to each multicast group.
  StackTrace created;
  StackTrace destroyed;
  std::uint64_t serial = 0;
};

// Holds the Records of all live objects and of the most recently destroyed ones.
class ObjectTable {
 public:
  static constexpr std::size_t remembered = 1 << 16;

  void add(Record record);
  void mark_destroyed(Record& record, const StackTrace& where);
  // Delays freeing the verbs object of something that has been destroyed. If the program uses the
  // object again, libibverbs reads that memory before it calls us.
  void keep(Registration remains);

  // Both return null for an unknown object, such as one that a forked child has inherited.
  Record* find(const void* object) const;
  Record* find_key(std::uint32_t key) const;
  // Returns the objects that have not been destroyed, oldest first.
  std::vector<Record*> alive() const;

 private:
  std::unordered_map<const void*, std::shared_ptr<Record>> by_address_;
  std::unordered_map<std::uint32_t, std::shared_ptr<Record>> by_stem_;
  std::deque<std::shared_ptr<Record>> destroyed_;
  std::deque<Registration> remains_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace verbena::check
