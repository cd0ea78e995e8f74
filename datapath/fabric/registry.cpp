#include "fabric/registry.hpp"

#include <unistd.h>

#include <bit>

#include "base/error.hpp"

namespace verbena::fabric {
namespace {

// Block 0 holds the management QPs and the last block holds the multicast QP, so neither can be
// claimed.
constexpr std::uint32_t usable_blocks = wire::max_qpn / Registry::block_size - 1;

constexpr off_t place_of_block(std::uint32_t index) {
  return RegistryFile::blocks_at + off_t{index};
}

constexpr RegistryFile::Range range_of_mark(std::uint64_t name) {
  return {RegistryFile::marks_at + static_cast<off_t>(name % RegistryFile::marks_at)};
}

}  // namespace

Registry::Block::Block(Registry& registry, Endpoint owner)
    : first_qp_{registry.file_.numbering() == Numbering::random ? first_id_ : std::uint16_t{0}},
      index_{registry.claim_next_block()},
      claim_{
          Registration{[&registry, at = place_of_block(index_)] { registry.file_.release(at); }}},
      record_{registry.record_table_, {Record::Kind::block, index_, owner}} {
  registry.file_.write(RegistryFile::cursor_at, index_);
}

Registry::Socket::Socket(Registry& registry, Record::Kind kind, ProcessId id)
    : record_{registry.record_table_,
              {kind, static_cast<std::uint32_t>(getpid()), endpoint_of(id, 0),
               std::bit_cast<wire::Gid>(key_)}} {}

// Two processes may read the same cursor and try the same block. Only one gets the block's lock,
// and the other moves on to the next block.
std::uint32_t Registry::claim_next_block() {
  auto index = file_.read<std::uint32_t>(RegistryFile::cursor_at);
  for (std::uint32_t tries = 0; tries < usable_blocks; ++tries) {
    index = index % usable_blocks + 1;
    if (file_.try_claim(place_of_block(index))) return index;
  }
  throw Error{ENOMEM, "all QP numbers of this host are in use"};
}

Endpoint Registry::owner_of(std::uint32_t block) const {
  const auto found = record_table_.find_live([&](const Record& record) {
    return record.kind == Record::Kind::block && record.number == block;
  });
  return found ? found->endpoint : Endpoint::none;
}

std::optional<SocketKey> Registry::key_of(Record::Kind kind, ProcessId id) const {
  const auto found = record_table_.find_live([&](const Record& record) {
    return record.kind == kind && process_of(record.endpoint) == id;
  });
  return found ? std::optional{std::bit_cast<SocketKey>(found->address)} : std::nullopt;
}

bool Registry::try_add_to_totals(const DeviceCounters& growth) {
  static_assert(RegistryFile::totals_at + sizeof growth <= RegistryFile::records_at);
  if (!file_.try_claim(RegistryFile::totals_at)) return false;
  const Registration claim{[this] { file_.release(RegistryFile::totals_at); }};
  DeviceCounters sum = totals();
  sum += growth;
  file_.write(RegistryFile::totals_at, sum);
  return true;
}

Registration Registry::join(const wire::Gid& group, Endpoint member) {
  return Registration::owning(std::make_unique<RecordTable::Entry>(
      record_table_, Record{Record::Kind::member, 0, member, group}));
}

std::vector<Endpoint> Registry::members_of(const wire::Gid& group) const {
  std::vector<Endpoint> members;
  for (const Record& record : record_table_.read())
    if (record.kind == Record::Kind::member && record.address == group)
      members.push_back(record.endpoint);
  return members;
}

Registration Registry::mark(std::uint64_t name) {
  if (!file_.try_lock(range_of_mark(name), RegistryFile::Lock::shared))
    os::fail("lock the QP registry");
  return Registration{[this, name] { file_.unlock(range_of_mark(name)); }};
}

bool Registry::is_marked_by_another(std::uint64_t name) const {
  return file_.is_locked_by_another(range_of_mark(name));
}

}  // namespace verbena::fabric
