#pragma once

#include <cstddef>
#include <string>

namespace verbena::abi {

// A release of rdma-core. The private layouts change between releases without notice, and a wrong
// guess would crash the program, so we support only the releases whose layouts we know.
struct Release {
  static constexpr unsigned oldest = 44;
  static constexpr unsigned newest = 65;

  // The version of the private ABI, such as the 34 in verbs_register_driver_34.
  unsigned private_abi() const;
  // The sizes of two public structs in this release. They have grown over time, which moves the
  // private data next to them.
  std::size_t size_of_verbs_context() const;
  std::size_t size_of_qp_ex() const;

  unsigned number = 0;
};

// Parses the release from a file name: libibverbs.so.1.14.44.0 is release 44. Throws an Error that
// names the file if the release is not supported.
Release check_release(const std::string& file_name);
// Calls `check_release` for the libibverbs that the program has loaded. If it has loaded none, the
// one that the dynamic loader finds is checked.
Release check_loaded_release();

// Looks up a symbol in the loaded libibverbs. Throws an Error if there is no such symbol.
void* find_symbol(const std::string& name);

}  // namespace verbena::abi
