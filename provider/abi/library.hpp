#pragma once

#include <cstddef>
#include <string>

#include "abi/layout.hpp"

namespace verbena::abi {

// The libibverbs that the program has loaded. What we know of it is learnt by calling it, since a
// copy or a bind mount may give its file any name.
class Library {
 public:
  // If the program has loaded none, this loads the one that the dynamic loader finds. Throws an
  // Error that names the file if its layout is unknown.
  static const Library& get();
  static bool is_loaded();

  const std::string& file() const { return file_; }
  const Layout& layout() const { return layout_; }
  // The size of its ibv_qp_ex, after which it keeps a QP's private fields.
  std::size_t size_of_qp_ex() const { return size_of_qp_ex_; }

  // Private symbols are looked up at run time. Their version changes with the private ABI, so a
  // build that linked to them would not work with other releases.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  Library();

  void* symbol(const char* name) const;
  const Layout& find_layout() const;
  std::size_t find_size_of_qp_ex() const;
  [[noreturn]] void refuse(const std::string& reason) const;

  void* const handle_;
  const std::string file_;
  const Layout& layout_ = find_layout();
  const std::size_t size_of_qp_ex_ = find_size_of_qp_ex();
};

}  // namespace verbena::abi
