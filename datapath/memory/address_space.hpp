#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "memory/range.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Applies a compare-and-swap or a fetch-and-add, and returns what the word held.
inline std::uint64_t apply_atomic(std::uint64_t& target, wire::Operation operation,
                                  const wire::AtomicEth& operands) {
  const std::atomic_ref word{target};
  if (operation == wire::Operation::fetch_add) return word.fetch_add(operands.swap_or_add);
  std::uint64_t original = operands.compare;
  word.compare_exchange_strong(original, operands.swap_or_add);
  return original;
}

// What is mapped behind one MR. Pages cannot be pinned, so this follows what the program does to
// them. When any of them changes, it sets a flag in the MR, and is then asked about each access.
class Backing {
 public:
  enum class Access : std::uint8_t {
    direct,
    guarded,  // The memory may go at any moment.
    refused,
  };

  virtual ~Backing() = default;
  // Starts afresh, with the memory that is mapped there now.
  virtual void follow(Range memory) noexcept = 0;
  // If it refuses, it tells the user why.
  virtual Access check(Range memory, bool is_write) noexcept = 0;
};

// The program's memory as a whole.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;
  virtual std::unique_ptr<Backing> make_backing(wire::Key key, std::atomic<bool>& has_changed) = 0;
  // For a word that may not be mapped. Empty if it is not.
  virtual std::optional<std::uint64_t> apply_guarded_atomic(std::uint64_t& word,
                                                            wire::Operation operation,
                                                            const wire::AtomicEth& operands) = 0;
};

}  // namespace verbena
