#include "abi/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <filesystem>

#include "abi/driver.hpp"
#include "base/error.hpp"

namespace verbena::abi {
namespace {

constexpr const char* soname = "libibverbs.so.1";

// A Python wheel brings its own copy, with a hash in its soname.
const char* find_renamed_copy() {
  const char* found = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        if (!std::strstr(object->dlpi_name, "/libibverbs-")) return 0;
        *static_cast<const char**>(result) = object->dlpi_name;
        return 1;
      },
      &found);
  return found;
}

void* open_library() {
  if (void* loaded = dlopen(soname, RTLD_NOW | RTLD_NOLOAD)) return loaded;
  const char* copy = find_renamed_copy();
  if (void* opened = dlopen(copy ? copy : soname, RTLD_NOW)) return opened;
  throw Error{ENOENT, "cannot load libibverbs.so.1; install libibverbs1"};
}

std::string file_of(void* handle) {
  const link_map* object = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, &object);
  std::error_code error;
  const auto target = std::filesystem::canonical(object->l_name, error);
  return error ? object->l_name : target;
}

}  // namespace

const Library& Library::get() {
  static const Library& library = *new Library;  // Threads may outlive static destructors.
  return library;
}

bool Library::is_loaded() { return dlopen(soname, RTLD_LAZY | RTLD_NOLOAD) || find_renamed_copy(); }

Library::Library() : handle_{open_library()}, file_{file_of(handle_)} {}

void* Library::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (!found) refuse(fmt::format("it has no {}", name));
  return found;
}

// The private ABI's number covers the structs that we cannot examine. It does not cover the ops
// table, which release 62 changed without a new number.
const Layout& Library::find_layout() const {
  bool is_abi_known = false;
  for (const Layout& layout : known_layouts) {
    if (!dlsym(handle_, fmt::format("verbs_register_driver_{}", layout.private_abi).c_str()))
      continue;
    is_abi_known = true;
    if (layout.describes(reinterpret_cast<Layout::SetOps>(symbol("verbs_set_ops")))) return layout;
  }
  refuse(is_abi_known ? "its ops table has an unknown layout" : "its private ABI is unknown");
}

// ibv_qp_to_qp_ex tests a flag in the first private field, so we try the flag in each place.
std::size_t Library::find_size_of_qp_ex() const {
  const auto to_extended = function<void*(void*)>("ibv_qp_to_qp_ex");
  for (std::size_t size = offsetof(ibv_qp_ex, wr_atomic_write);
       size + Qp::private_size <= sizeof(Qp); size += sizeof(void*)) {
    std::vector<std::uint32_t> qp(4 * sizeof(Qp));
    qp[size / sizeof qp[0]] = Qp::is_extended;
    if (to_extended(qp.data())) return size;
  }
  refuse("its ibv_qp_ex has an unknown layout");
}

void Library::refuse(const std::string& reason) const {
  throw Error{ENOSYS,
              "{:?} is not supported, as {}; use rdma-core {} to {}, or a newer verbena",
              file_,
              reason,
              known_layouts.front().first_release,
              known_layouts.back().last_release};
}

}  // namespace verbena::abi
