#include "fabric/record_table.hpp"

#include <bit>

namespace verbena::fabric {

RecordTable::Entry::Entry(RecordTable& table, const Record& record)
    : file_{table.file_}, at_{table.claim_slot()} {
  if (file_.try_write(at_, record)) return;
  file_.release(at_);
  os::fail("write the QP registry in " + file_.home().folder());
}

RecordTable::Entry::~Entry() {
  // If this write fails, the record stays behind without a lock, like that of a dead process.
  (void)file_.try_write(at_, Record{});
  file_.release(at_);
}

// The limit keeps a member that makes the file huge from exhausting the memory of the others.
std::vector<Record> RecordTable::read() const {
  constexpr std::size_t most_records = 1 << 21;
  for (std::size_t room = 128;; room *= 4) {
    std::vector<Record> records(room);
    const std::size_t size = file_.read(place_of(0), std::as_writable_bytes(std::span{records}));
    records.resize(size / sizeof(Record));
    if (records.size() < room || room >= most_records) return records;
  }
}

// Prefers an empty slot. Finding a slot that a dead process left behind takes one system call per
// slot, so that search is made only when the table would otherwise grow past a power of two.
off_t RecordTable::claim_slot() {
  const std::vector<Record> records = read();
  for (std::size_t slot = 0; slot < records.size(); ++slot)
    if (records[slot].kind == Record::Kind::none && file_.try_claim(place_of(slot)))
      return place_of(slot);
  for (std::size_t slot = std::has_single_bit(records.size()) ? 0 : records.size();; ++slot)
    if (file_.try_claim(place_of(slot))) return place_of(slot);
}

}  // namespace verbena::fabric
