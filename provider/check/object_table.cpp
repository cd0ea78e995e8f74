#include "check/object_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "memory/mr.hpp"

namespace verbena::check {
namespace {

template <class Map, class Key>
Record* record_in(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second.get() : nullptr;
}

}  // namespace

std::string Record::history() const {
  std::string text = fmt::format("  {} was created in\n{}", name, created.to_string());
  if (is_destroyed()) text += fmt::format("  and destroyed in\n{}", destroyed.to_string());
  return text;
}

void ObjectTable::add(Record record) {
  record.serial = ++last_serial_;
  const auto shared = std::make_shared<Record>(std::move(record));
  by_address_[shared->object] = shared;
  if (shared->key != 0) by_stem_[MemoryKeys::stem(shared->key)] = shared;
}

void ObjectTable::mark_destroyed(Record& record, const StackTrace& where) {
  record.destroyed = where;
  destroyed_.push_back(by_address_.at(record.object));
  if (destroyed_.size() <= remembered) return;
  const Record* oldest = destroyed_.front().get();
  if (find(oldest->object) == oldest) by_address_.erase(oldest->object);
  if (find_key(oldest->key) == oldest) by_stem_.erase(MemoryKeys::stem(oldest->key));
  destroyed_.pop_front();
}

void ObjectTable::keep(Registration remains) {
  remains_.push_back(std::move(remains));
  if (remains_.size() > remembered) remains_.pop_front();
}

Record* ObjectTable::find(const void* object) const { return record_in(by_address_, object); }

Record* ObjectTable::find_key(std::uint32_t key) const {
  return record_in(by_stem_, MemoryKeys::stem(key));
}

std::vector<Record*> ObjectTable::alive() const {
  std::vector<Record*> records;
  for (const auto& [address, record] : by_address_)
    if (!record->is_destroyed()) records.push_back(record.get());
  std::ranges::sort(records, {}, &Record::serial);
  return records;
}

}  // namespace verbena::check
