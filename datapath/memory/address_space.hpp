#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "memory/range.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Applies a compare-and-swap or a fetch-and-add, and returns the word's original value.
inline std::uint64_t apply_atomic(std::uint64_t& target, wire::Operation operation,
                                  const wire::AtomicEth& operands) {
  const std::atomic_ref word{target};
  if (operation == wire::Operation::fetch_add) return word.fetch_add(operands.swap_or_add);
  std::uint64_t original = operands.compare;
  word.compare_exchange_strong(original, operands.swap_or_add);
  return original;
}

// Tracks the mappings behind one MR. We cannot pin pages, so this watches for the program to unmap
// or otherwise change them. When that happens it sets the MR's `has_changed` flag, and while the
// flag is set the MR calls `check` before each access.
class Backing {
 public:
  enum class Access : std::uint8_t {
    direct,
    guarded,  // The memory may be unmapped at any moment, so use a guarded copy.
    refused,
  };

  virtual ~Backing() = default;
  // Forgets earlier changes, and starts to track what is currently mapped at `memory`.
  virtual void follow(Range memory) noexcept = 0;
  // Says how `memory` may be accessed. If the answer is `refused`, it also tells the user why.
  virtual Access check(Range memory, bool is_write) noexcept = 0;
};

// The engine's interface to the program's memory mappings. It creates the Backing of each MR.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;
  virtual std::unique_ptr<Backing> make_backing(wire::Key key, std::atomic<bool>& has_changed) = 0;
  // Applies an atomic operation to a word that may be unmapped. Returns the word's original value,
  // or nothing if the word is unmapped.
  virtual std::optional<std::uint64_t> apply_guarded_atomic(std::uint64_t& word,
                                                            wire::Operation operation,
                                                            const wire::AtomicEth& operands) = 0;
  // Writes the mapped files that hold `memory` to their storage. Returns false if that fails.
  virtual bool persist(Bytes memory) = 0;
};

}  // namespace verbena
