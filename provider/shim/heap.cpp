// Interposes `free` and `realloc`, to notice when registered memory is freed. Most allocators unmap
// memory through the calls in mappings.cpp, but glibc's and the sanitizers' make the system calls
// directly.
//
// glibc gives a large block a mapping of its own, which is unmapped when the block is freed. Any
// other block stays mapped, and its MR must keep working, because registration caches rely on that.
// However, any later `free` may trim the heap and unmap the block. So once a registered block has
// been freed, the engine accesses it only with guarded copies (os::guarded_copy), and every `free`
// checks whether the heap was trimmed.

#include <gnu/libc-version.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "shim/interpose.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): glibc and sanitizer
// names.
extern "C" {
[[gnu::visibility("default")]] extern void* __curbrk;
[[gnu::weak, gnu::visibility("default")]] int __sanitizer_get_ownership(const void* block);
[[gnu::weak, gnu::visibility("default")]] size_t __sanitizer_get_allocated_size(const void* block);
[[gnu::weak, gnu::visibility("default")]] int __sanitizer_install_malloc_and_free_hooks(
    void (*on_malloc)(const void*, size_t), void (*on_free)(const void*));
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace verbena::shim {
namespace {

// Reads the chunk header that glibc's malloc keeps in the two words before a block.
class Chunk {
 public:
  explicit Chunk(void* block)
      : start_{reinterpret_cast<std::uintptr_t>(block)}, header_{static_cast<size_t*>(block)[-1]} {}

  bool has_own_mapping() const { return (header_ & 2) != 0; }
  Span own_mapping() const {
    const std::uintptr_t chunk = start_ - 2 * word;
    return {chunk - *reinterpret_cast<const size_t*>(chunk), chunk + size()};
  }
  Span bytes() const { return {start_, start_ + size() - word}; }

  // Returns the heap that contains the block if glibc might unmap that heap, and otherwise null.
  // Each arena other than the main one is a list of aligned heaps, and never unmaps its first.
  void* heap_that_may_go() const {
    constexpr std::uintptr_t heap_size = 64 << 20;
    if ((header_ & 4) == 0 || !knows_heap_size) return nullptr;
    auto* heap = reinterpret_cast<void**>(start_ & -heap_size);
    const bool has_earlier_heap = heap[1] != nullptr;
    return has_earlier_heap ? heap : nullptr;
  }

  static inline constinit bool knows_heap_size = false;

 private:
  static constexpr size_t word = sizeof(size_t);

  size_t size() const { return header_ & ~size_t{7}; }

  const std::uintptr_t start_;
  const size_t header_;
};

void first_free(void* block);

constinit std::atomic<void (*)(void*)> next_free{first_free};
constinit Next<void*(void*, size_t)> next_realloc{"realloc"};
constinit Next<int(size_t)> next_malloc_trim{"malloc_trim"};

constinit std::atomic<HeapWatch> glibc_watch{HeapWatch::off};
constinit std::atomic<bool> is_sanitizer_watched{false};
constinit std::atomic<bool> is_glibcs{false};

// Caches the address range in which this thread last found no registered memory.
struct KnownGap {
  static constexpr std::uint64_t none = ~0UL;

  // The version of `registered` for which the range is valid.
  std::uint64_t version = none;
  // Equal to `version` if `free` may take its fast path for a block in the range; otherwise `none`.
  std::uint64_t plain_version = none;
  Span addresses;  // Never includes address 0, so a null pointer misses the cache.
};
[[gnu::tls_model("initial-exec")]] constinit thread_local KnownGap known_gap;

// Resolves the real `free` on first use. dlsym may itself free an old error message. That nested
// call is ignored, which leaks the message.
void first_free(void* block) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local bool is_looking = false;
  if (is_looking) return;
  is_looking = true;
  next_free = reinterpret_cast<void (*)(void*)>(dlsym(RTLD_NEXT, "free"));
  is_looking = false;
  next_free.load()(block);
}

bool may_be_registered(Span bytes) {
  const std::uint64_t version = registered.version();
  const Span gap = registered.gap_at(bytes.start, version);
  const bool is_plain = is_glibcs && glibc_watch != HeapWatch::freed;
  known_gap = {version,
               is_plain ? version : KnownGap::none,
               {std::max<std::uintptr_t>(gap.start, 1), gap.end}};
  return bytes.end > gap.end;
}

// The fast path, which is all the overhead that most calls of `free` have. It is laid out so that
// no branch is taken.
[[gnu::always_inline]] inline bool is_in_known_gap(void* block, std::uint64_t known_version) {
  if (known_version != registered.version()) [[unlikely]]
    return false;
  if (reinterpret_cast<std::uintptr_t>(block) < known_gap.addresses.start) [[unlikely]]
    return false;
  const Chunk chunk{block};
  if (chunk.has_own_mapping()) [[unlikely]]
    return false;
  return chunk.bytes().end <= known_gap.addresses.end;
}

std::uintptr_t current_break() {
  return reinterpret_cast<std::uintptr_t>(__atomic_load_n(&__curbrk, __ATOMIC_RELAXED));
}

[[gnu::noinline]] void report_trim(Span addresses) {
  if (glibc_watch == HeapWatch::freed) call(&Hooks::after_trim, addresses);
}

[[gnu::noinline]] void report_if_gone(void* heap) {
  const int error = errno;
  unsigned char is_resident = 0;
  // Earlier heaps of the arena may have been unmapped too, so report all addresses.
  if (mincore(heap, 1, &is_resident) != 0) report_trim({0, ~0UL});
  errno = error;
}

template <class Release>
[[gnu::always_inline]] inline void looking_for_trim(void* heap, Release release) {
  const std::uintptr_t before = current_break();
  release();
  if (current_break() < before) [[unlikely]]
    report_trim({current_break(), before});
  if (heap && glibc_watch == HeapWatch::freed) [[unlikely]]
    report_if_gone(heap);
}

template <class Release>
void unmapping(Span pages, Release release) {
  change_mapping({"free", pages}, [&] {
    release();
    return MappingChange::Outcome::done;
  });
}

// Tells the provider about a block that is about to be freed. Returns false if nothing is left to
// do, because the block is null or has been freed here.
[[gnu::noinline]] bool prepare_to_free(void* block) {
  if (!block) return false;
  const Chunk chunk{block};
  if (chunk.has_own_mapping()) {
    unmapping(chunk.own_mapping(), [&] { next_free.load()(block); });
    return false;
  }
  if (may_be_registered(chunk.bytes()) && glibc_watch != HeapWatch::off)
    call(&Hooks::before_free, chunk.bytes());
  return true;
}

[[gnu::noinline]] void free_carefully(void* block) {
  if (is_in_known_gap(block, known_gap.version) || prepare_to_free(block))
    looking_for_trim(Chunk{block}.heap_that_may_go(), [&] { next_free.load()(block); });
}

// The provider must be told before a registered block is freed, but whether glibc's realloc moves a
// block is known only afterwards. So this function does the move itself.
void* reallocate_registered(void* block, size_t size) {
  const size_t old_size = malloc_usable_size(block);
  if (size != 0 && size <= old_size) return block;
  void* moved = size == 0 ? nullptr : std::malloc(size);
  if (moved) std::memcpy(moved, block, old_size);
  if (moved || size == 0) free_carefully(block);
  return moved;
}

// A sanitizer unmaps a large block at some unknown later time, so that counts as unmapped at once.
// It never unmaps a small block.
void on_sanitizer_free(const void* block) {
  constexpr size_t largest_kept = 120 << 10;
  const auto start = reinterpret_cast<std::uintptr_t>(block);
  if (!is_sanitizer_watched || !block || !may_be_registered({start, ~0UL})) return;
  const size_t size = __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;
  if (size == 0 || !may_be_registered({start, start + size})) return;
  if (size > largest_kept)
    unmapping({start, start + size}, [] {});
  else
    call(&Hooks::before_free, Span{start, start + size});
}

// Finds out whether the allocator is glibc's. With the hugetlb tunable, glibc's heaps do not have
// the size that Chunk assumes.
[[gnu::constructor]] void find_allocator() {
  first_free(nullptr);
  const char* tunables = secure_getenv("GLIBC_TUNABLES");
  Chunk::knows_heap_size = !tunables || !std::strstr(tunables, "hugetlb");
  is_glibcs = library_of(next_free.load()) == library_of(gnu_get_libc_version);
}

}  // namespace

void hook_sanitizer() {
  if (__sanitizer_install_malloc_and_free_hooks)
    __sanitizer_install_malloc_and_free_hooks([](const void*, size_t) {}, on_sanitizer_free);
}

void watch_heap(HeapWatch watch) {
  is_sanitizer_watched = watch != HeapWatch::off;
  if (is_glibcs) glibc_watch = watch;
  registered.renew();
}

VERBENA_INTERPOSE [[gnu::aligned(64)]] void free(void* block) noexcept {
  if (is_in_known_gap(block, known_gap.plain_version)) [[likely]]
    return next_free.load(std::memory_order_relaxed)(block);
  (is_glibcs ? free_carefully : next_free.load(std::memory_order_relaxed))(block);
}

VERBENA_INTERPOSE void* realloc(void* block, size_t size) noexcept {
  if (glibc_watch == HeapWatch::off || !block) return next_realloc(block, size);
  const Chunk chunk{block};
  if (!is_in_known_gap(block, known_gap.version) && may_be_registered(chunk.bytes()))
    return reallocate_registered(block, size);
  void* result = nullptr;
  looking_for_trim(chunk.heap_that_may_go(), [&] { result = next_realloc(block, size); });
  return result;
}

VERBENA_INTERPOSE int malloc_trim(size_t pad) noexcept {
  if (glibc_watch != HeapWatch::freed) return next_malloc_trim(pad);
  int result = 0;
  looking_for_trim(nullptr, [&] { result = next_malloc_trim(pad); });
  return result;
}

}  // namespace verbena::shim
