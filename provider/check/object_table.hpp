#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/registration.hpp"
#include "check/trace.hpp"

namespace verbena::check {

// The story of one of the program's objects.
struct Record {
  bool is_destroyed() const { return !destroyed.empty(); }
  // Where it was created, and destroyed.
  std::string history() const;

  std::string name;
  const void* object = nullptr;
  const ibv_context* context = nullptr;  // Null for a context itself.
  std::vector<const void*> parents;
  std::uint32_t key = 0;  // Of an MR or a window.
  bool has_plain_memory =
      false;  // Its requests give addresses of this process, which must be mapped.
  Trace created;
  Trace destroyed;
  std::uint64_t serial = 0;
};

// The objects that live, and the latest that have been destroyed.
class ObjectTable {
 public:
  static constexpr std::size_t remembered = 1 << 16;

  void add(Record record);
  void mark_destroyed(Record& record, const Trace& where);
  // Keeps the memory of a destroyed object, since libibverbs reads it before it calls us.
  void keep(Registration remains);

  // Null if it is unknown, as one is that a forked child has inherited.
  Record* find(const void* object) const;
  Record* find_key(std::uint32_t key) const;
  // Oldest first.
  std::vector<Record*> alive() const;

 private:
  std::unordered_map<const void*, std::shared_ptr<Record>> by_address_;
  std::unordered_map<std::uint32_t, std::shared_ptr<Record>> by_stem_;
  std::deque<std::shared_ptr<Record>> destroyed_;
  std::deque<Registration> remains_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace verbena::check
