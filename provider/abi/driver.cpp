#include "abi/driver.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "abi/library.hpp"

namespace verbena::abi {
namespace {

constexpr std::size_t flush_offset = offsetof(ibv_qp_ex, wr_atomic_write) + sizeof(void*);

// It is looked up in advance, because closing a context must not fail.
void (*uninit_context)(verbs_context*) = nullptr;

}  // namespace

bool Qp::has_atomic_write() {
  return Library::get().size_of_qp_ex() > offsetof(ibv_qp_ex, wr_atomic_write);
}

bool Qp::has_flush() { return Library::get().size_of_qp_ex() > flush_offset; }

void Qp::make_extended(Flush flush, void (*refuse)(ibv_qp_ex*)) {
  auto* start = reinterpret_cast<std::byte*>(this);
  const std::size_t public_size = Library::get().size_of_qp_ex();
  if (has_flush()) std::memcpy(start + flush_offset, &flush, sizeof flush);
  for (auto at = flush_offset; (at += sizeof(void*)) < public_size;)
    std::memcpy(start + at, &refuse, sizeof refuse);
  std::memset(start + public_size, 0, private_size);
  std::memcpy(start + public_size, &is_extended, sizeof is_extended);
}

void register_driver(const Driver& driver) {
  const Library& library = Library::get();
  uninit_context = library.function<void(verbs_context*)>("verbs_uninit_context");
  const auto name = fmt::format("verbs_register_driver_{}", library.layout().private_abi);
  library.function<void(const Driver*)>(name.c_str())(&driver);
}

ibv_context* allocate_context(ibv_device* device, int command_fd, std::size_t extra) {
  using Allocate = std::byte*(ibv_device*, int, std::size_t size, void* offset, std::uint32_t id);
  const Library& library = Library::get();
  const std::size_t offset = library.layout().context_offset();
  std::byte* start = library.function<Allocate>("_verbs_init_and_alloc_context")(
      device, command_fd, offset + sizeof(ibv_context) + extra, nullptr, 0);
  return start ? reinterpret_cast<ibv_context*>(start + offset) : nullptr;
}

verbs_context* start_of(ibv_context* context) {
  return reinterpret_cast<verbs_context*>(reinterpret_cast<std::byte*>(context) -
                                          Library::get().layout().context_offset());
}

void free_context(ibv_context* context) {
  uninit_context(start_of(context));
  std::free(start_of(context));
}

}  // namespace verbena::abi
