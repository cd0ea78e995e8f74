#pragma once

#include <cstddef>
#include <string>

namespace verbena::abi {

// A release of rdma-core. The private layouts change between releases without notice, and a wrong
// guess would crash the program, so we serve only those whose layouts we know.
struct Release {
  static constexpr unsigned oldest = 44;
  static constexpr unsigned newest = 65;

  // The number in the names of its private symbols.
  unsigned private_abi() const;
  // Of public structs that have grown, and so have moved what lies beside them.
  std::size_t size_of_verbs_context() const;
  std::size_t size_of_qp_ex() const;

  unsigned number = 0;
};

// For a file such as libibverbs.so.1.14.44.0, which is release 44. Throws an Error that names an
// unknown one.
Release check_release(const std::string& file_name);
// The same, for the libibverbs that the program has loaded, or else for the one that it would.
Release check_loaded_release();

// Of that libibverbs. Throws an Error if it has no such symbol.
void* find_symbol(const std::string& name);

}  // namespace verbena::abi
