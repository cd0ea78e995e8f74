#include "abi/driver.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "abi/release.hpp"

namespace verbena::abi {
namespace {

// The parts of the loaded libibverbs that allocate and free a context. They are looked up once, in
// advance, because closing a context must not fail.
struct Library {
  static const Library& get() {
    static const Library library;
    return library;
  }

  const Release release = check_loaded_release();
  const std::size_t context_offset = release.size_of_verbs_context() - sizeof(ibv_context);
  void* const allocate = find_symbol("_verbs_init_and_alloc_context");
  void* const uninit = find_symbol("verbs_uninit_context");
};

}  // namespace

void Qp::make_extended(void (*refuse)(ibv_qp_ex*)) {
  constexpr std::uint32_t is_extended = 1U << 1;
  auto* start = reinterpret_cast<std::byte*>(this);
  const std::size_t public_size = Library::get().release.size_of_qp_ex();
  for (auto at = offsetof(ibv_qp_ex, wr_atomic_write); (at += sizeof(void*)) < public_size;)
    std::memcpy(start + at, &refuse, sizeof refuse);
  std::memcpy(start + public_size, &is_extended, sizeof is_extended);
}

void register_driver(const Driver& driver) {
  const auto name = fmt::format("verbs_register_driver_{}", Library::get().release.private_abi());
  reinterpret_cast<void (*)(const Driver*)>(find_symbol(name))(&driver);
}

ibv_context* allocate_context(ibv_device* device, int command_fd, std::size_t extra) {
  using Allocate = std::byte*(ibv_device*, int, std::size_t size, void* offset, std::uint32_t id);
  const Library& library = Library::get();
  std::byte* start = reinterpret_cast<Allocate*>(library.allocate)(
      device, command_fd, library.release.size_of_verbs_context() + extra, nullptr, 0);
  return start ? reinterpret_cast<ibv_context*>(start + library.context_offset) : nullptr;
}

verbs_context* start_of(ibv_context* context) {
  return reinterpret_cast<verbs_context*>(reinterpret_cast<std::byte*>(context) -
                                          Library::get().context_offset);
}

void free_context(ibv_context* context) {
  reinterpret_cast<void (*)(verbs_context*)>(Library::get().uninit)(start_of(context));
  std::free(start_of(context));
}

}  // namespace verbena::abi
