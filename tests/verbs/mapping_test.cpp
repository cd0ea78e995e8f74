// Tests what happens when the program unmaps or frees memory that is still registered.

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <thread>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

constexpr std::size_t one_page = 4096;
constexpr std::size_t mapped_size = 16 * one_page;
constexpr int read_write = PROT_READ | PROT_WRITE;

std::uint8_t* map_pages(void* at = nullptr, int flags = 0, std::size_t size = mapped_size) {
  return static_cast<std::uint8_t*>(
      mmap(at, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
}

// Maps a page with a raw system call, which the shim cannot see. Returns false if the address is
// already mapped.
bool map_unseen(std::uintptr_t address) {
  const std::uintptr_t page = address & -one_page;
  return syscall(SYS_mmap, page, one_page, long{read_write},
                 long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE}, -1L, 0L) != -1;
}

std::uintptr_t number_at(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
std::uint8_t byte_at(std::uintptr_t address) { return *reinterpret_cast<std::uint8_t*>(address); }

bool is_sanitized() { return dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr; }
bool has_glibcs_malloc() { return !is_sanitized() && !dlsym(RTLD_DEFAULT, "mallctl"); }

struct Mapping : DeviceTest {
  void register_at(void* start, std::size_t size, unsigned access = all_access) {
    mr = own(ibv_reg_mr(pd.get(), start, size, access), "ibv_reg_mr");
  }

  // Runs one request on a new connection, since a failure moves the QP to the error state.
  ibv_wc_status attempt(const std::function<Request(const End&)>& make) const {
    End one{pd.get()};
    const End other{pd.get()};
    connect(one, other);
    std::ranges::fill(one.memory.bytes, 7);
    return one.run(make(one)).status;
  }
  ibv_wc_status write_to(std::uintptr_t at) const {
    return attempt([&](const End& end) { return write(end.memory.sge(0, 8), {at, mr->rkey}); });
  }
  ibv_wc_status read_from(std::uintptr_t at) const {
    return attempt([&](const End& end) { return read(end.memory.sge(0, 8), {at, mr->rkey}); });
  }

  void expect_refusal(std::uintptr_t at, const char* cause) const {
    testing::internal::CaptureStderr();
    const ibv_sge sge{at, 8, mr->lkey};
    EXPECT_EQ(write_to(at), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(read_from(at), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt([&](const End& end) {
                return fetch_add(end.memory.sge(0, 8), {at, mr->rkey}, 1);
              }),
              IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(attempt([&](const End& end) { return write(sge, end.remote()); }),
              IBV_WC_LOC_PROT_ERR);
    EXPECT_EQ(attempt([&](const End& end) { return read(sge, end.remote()); }),
              IBV_WC_LOC_PROT_ERR);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(std::string{"because "} + cause));
  }

  Owned<ibv_mr> mr;
};

// One way to take the second half of the pages away from the MR.
struct Taking {
  const char* name;
  const char* cause;
  void (*take)(std::uint8_t* half);
};
constexpr std::size_t half_size = mapped_size / 2;

struct MappingTaken : Mapping, testing::WithParamInterface<Taking> {};

TEST_P(MappingTaken, RequestsFailThereAndTheRestKeepsWorking) {
  std::uint8_t* pages = map_pages();
  register_at(pages, mapped_size);
  const std::uintptr_t gone = number_at(pages + half_size);
  ASSERT_EQ(write_to(gone + 8), IBV_WC_SUCCESS);

  GetParam().take(pages + half_size);
  const bool is_mapped_again = map_unseen(gone);
  expect_refusal(gone, GetParam().cause);
  EXPECT_TRUE(!is_mapped_again || byte_at(gone) == 0);
  EXPECT_EQ(write_to(gone - 4), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write_to(gone - 8), IBV_WC_SUCCESS);
  EXPECT_EQ(byte_at(gone - 8), 7);
}

INSTANTIATE_TEST_SUITE_P(
    , MappingTaken,
    testing::Values(
        Taking{"Unmapped", "munmap", [](std::uint8_t* half) { munmap(half, half_size); }},
        Taking{"OneByteUnmapped", "munmap", [](std::uint8_t* half) { munmap(half, 1); }},
        Taking{"Protected", "mprotect",
               [](std::uint8_t* half) { mprotect(half, half_size, PROT_NONE); }},
        Taking{"MappedOver", "mmap",
               [](std::uint8_t* half) { map_pages(half, MAP_FIXED, half_size); }},
        Taking{"Shrunk", "mremap",
               [](std::uint8_t* half) { mremap(half - half_size, mapped_size, half_size, 0); }},
        Taking{"MovedAway", "mremap",
               [](std::uint8_t* half) {
                 mremap(half, half_size, half_size, MREMAP_MAYMOVE | MREMAP_FIXED, map_pages());
               }},
        Taking{"MovedOver", "mremap",
               [](std::uint8_t* half) {
                 mremap(map_pages(), half_size, half_size, MREMAP_MAYMOVE | MREMAP_FIXED, half);
               }},
        Taking{"MovedToGrow", "mremap",
               [](std::uint8_t* half) { mremap(half, one_page, mapped_size, MREMAP_MAYMOVE); }},
        Taking{"UnmappedUnseenAndMappedAgain", "a raw system call",
               [](std::uint8_t* half) {
                 syscall(SYS_munmap, half, half_size);
                 map_pages(half, MAP_FIXED_NOREPLACE, half_size);
               }}),
    [](const auto& row) { return row.param.name; });

TEST_F(Mapping, RightsFollowMprotectBothWays) {
  std::uint8_t* pages = map_pages();
  register_at(pages, mapped_size);
  mprotect(pages, one_page, PROT_READ);
  EXPECT_EQ(write_to(number_at(pages)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(read_from(number_at(pages)), IBV_WC_SUCCESS);
  mprotect(pages, one_page, read_write);
  EXPECT_EQ(write_to(number_at(pages)), IBV_WC_SUCCESS);
}

TEST_F(Mapping, CallsThatLeaveTheMemoryInPlaceChangeNothing) {
  std::uint8_t* pages = map_pages();
  register_at(pages, half_size);
  EXPECT_NE(munmap(pages + 1, one_page), 0);
  EXPECT_EQ(mmap(pages, one_page, read_write, MAP_SHARED | MAP_FIXED, -1, 0), MAP_FAILED);
  munmap(pages + half_size, half_size);
  ASSERT_EQ(mremap(pages, half_size, mapped_size, MREMAP_MAYMOVE), pages);
  EXPECT_EQ(write_to(number_at(pages)), IBV_WC_SUCCESS);
}

TEST_F(Mapping, ANewMrOrAReregistrationHasTheNewPages) {
  std::uint8_t* pages = map_pages();
  register_at(pages, mapped_size);
  map_pages(pages, MAP_FIXED);
  ASSERT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, all_access), 0);
  EXPECT_EQ(write_to(number_at(pages)), IBV_WC_REM_ACCESS_ERR);
  ASSERT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, pages, one_page, 0),
            0);
  EXPECT_EQ(write_to(number_at(pages)), IBV_WC_SUCCESS);
  register_at(pages, mapped_size);
  EXPECT_EQ(write_to(number_at(pages + half_size)), IBV_WC_SUCCESS);
}

TEST_F(Mapping, AWindowReachesNoMoreThanItsMr) {
  std::uint8_t* pages = map_pages();
  register_at(pages, mapped_size, all_access | IBV_ACCESS_MW_BIND);
  const End one{pd.get()};
  const End other{pd.get()};
  connect(one, other);
  const auto window = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
  ibv_mw_bind bind{
      0, IBV_SEND_SIGNALED, {mr.get(), number_at(pages), one_page, IBV_ACCESS_REMOTE_WRITE}};
  ASSERT_EQ(ibv_bind_mw(other.qp.get(), window.get(), &bind), 0);
  ASSERT_THAT(other.completion(), completed(0));
  mprotect(pages, one_page, PROT_READ);
  EXPECT_THAT(one.run(write(one.memory.sge(0, 8), {number_at(pages), window->rkey})),
              completed(0, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Mapping, ASystemVSegmentIsDetached) {
  const int id = shmget(IPC_PRIVATE, mapped_size, 0600);
  void* segment = shmat(id, nullptr, 0);
  shmctl(id, IPC_RMID, nullptr);
  register_at(segment, mapped_size);
  shmdt(segment);
  expect_refusal(number_at(segment) + half_size, "shmdt");
}

TEST_F(Mapping, TheBreakIsLowered) {
  constexpr auto size = static_cast<std::intptr_t>(mapped_size);
  const std::uintptr_t page = number_at(sbrk(size)) + half_size;
  const void* top = sbrk(0);
  register_at(reinterpret_cast<void*>(page), one_page);
  if (sbrk(0) != top) GTEST_SKIP() << "malloc has moved the break meanwhile";
  sbrk(-size);
  sbrk(size);
  expect_refusal(page, "brk");
  EXPECT_EQ(byte_at(page), 0);
}

// Whatever the allocator, the request either fails or lands in what is still the old mapping.
TEST_F(Mapping, ALargeBlockIsFreedOrReallocated) {
  constexpr std::size_t size = 64 << 20;
  for (const bool reallocates : {false, true}) {
    void* block = std::calloc(1, size);
    const volatile std::uintptr_t at = number_at(block);
    register_at(block, one_page);
    void* moved = reallocates ? std::realloc(block, 4 * size) : (std::free(block), nullptr);
    if (number_at(moved) != at && (map_unseen(at) || is_sanitized()))
      expect_refusal(at, has_glibcs_malloc() ? "free" : "");
    else
      EXPECT_EQ(write_to(at), IBV_WC_SUCCESS);
    mr.reset();
    std::free(moved);
  }
}

TEST_F(Mapping, AFreedBlockThatStaysMappedKeepsWorking) {
  void* block = std::calloc(1, 3000);
  const volatile std::uintptr_t at = number_at(block) + 2000;
  register_at(block, 3000);
  const End one{pd.get()};
  const End other{pd.get()};
  connect(one, other);
  ASSERT_THAT(one.run(write(one.memory.sge(0, 8), {at, mr->rkey})), completed(0));
  std::free(block);
  // The block may have a new owner now, so these requests leave its contents unchanged.
  EXPECT_THAT(one.run(read(one.memory.sge(0, 8), {at, mr->rkey})), completed(0));
  if (is_sanitized()) return;  // The sanitizer would report the atomic's access to freed memory.
  EXPECT_THAT(one.run(fetch_add(one.memory.sge(0, 8), {at, mr->rkey}, 0)), completed(0));
}

TEST_F(Mapping, ABlockThatShrinksStaysWhereItIs) {
  if (!has_glibcs_malloc()) GTEST_SKIP() << "it is about glibc's malloc";
  void* block = std::calloc(1, 3000);
  const volatile std::uintptr_t at = number_at(block);
  register_at(block, 100);
  void* shrunk = std::realloc(block, 100);
  EXPECT_EQ(number_at(shrunk), at);
  EXPECT_EQ(write_to(at), IBV_WC_SUCCESS);
  mr.reset();
  std::free(shrunk);
}

// The registered block is freed first, and a later `free` returns its pages to the kernel.
struct MappingTrimmed : Mapping {
  void SetUp() override {
    if (!has_glibcs_malloc()) GTEST_SKIP() << "it is about glibc's malloc";
  }

  // Allocates `count` blocks, registers one, frees them all, and returns the registered address.
  // Another thread registers it, because verbs allocate too, and on this thread their allocations
  // would lie above these blocks and prevent the trim.
  std::uintptr_t free_a_heap(std::size_t count) {
    std::vector<void*> blocks(count);
    std::atomic<void*> chosen{nullptr};
    std::thread memory_verbs{[&] {
      chosen.wait(nullptr);
      register_at(chosen, one_page);
    }};
    for (void*& block : blocks) block = std::malloc(100'000);
    const std::uintptr_t at = number_at(blocks[count - 2]);
    chosen = blocks[count - 2];
    chosen.notify_one();
    memory_verbs.join();
    for (void* block : blocks) std::free(block);
    return at;
  }
};

TEST_F(MappingTrimmed, TheMainHeap) {
  const std::uintptr_t at = free_a_heap(100);
  ASSERT_LT(number_at(sbrk(0)), at);
  expect_refusal(at, "free");
}

TEST_F(MappingTrimmed, AnotherThreadsHeap) {
  std::uintptr_t at = 0;
  std::thread{[&] { at = free_a_heap(1500); }}.join();
  ASSERT_TRUE(map_unseen(at));
  expect_refusal(at, "free");
  EXPECT_EQ(byte_at(at), 0);
}

struct MappingRace : Mapping, testing::WithParamInterface<unsigned> {};

TEST_P(MappingRace, MemoryGoesWhileRequestsStreamIntoIt) {
  const bool is_on_demand = GetParam() != 0;
  for (int round = 0; round < 100; ++round) {
    std::uint8_t* pages = map_pages();
    register_at(pages, mapped_size, all_access | GetParam());
    End one{pd.get()};
    const End other{pd.get()};
    connect(one, other);
    std::ranges::fill(one.memory.bytes, 7);
    const Remote target{number_at(pages), mr->rkey};
    const auto request = [&] {
      return is_on_demand ? fetch_add(one.memory.sge(0, 8), target, 1)
                          : write(one.memory.sge(0, mapped_size), target);
    };
    std::atomic<int> landed{0};
    std::thread streamer{[&] {
      while (one.run(request()).status == IBV_WC_SUCCESS) ++landed;
    }};
    while (landed <= round % 3) std::this_thread::yield();
    if (is_on_demand || round % 2 == 0)
      mprotect(pages, mapped_size, PROT_READ);
    else
      map_pages(pages, MAP_FIXED);
    streamer.join();
    ASSERT_TRUE(is_on_demand || round % 2 == 0 || std::count(pages, pages + mapped_size, 7) == 0);
    mr.reset();
    munmap(pages, mapped_size);
  }
}
INSTANTIATE_TEST_SUITE_P(, MappingRace, testing::Values(0U, IBV_ACCESS_ON_DEMAND));

// The CPU's own atomic instructions stand in for another process that maps the same word.
TEST_F(Mapping, AnAtomicOnDemandLosesNoUpdate) {
  constexpr std::uint64_t rounds = 1000;
  std::uint8_t* pages = map_pages();
  register_at(pages, one_page, all_access | IBV_ACCESS_ON_DEMAND);
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(pages)};
  const End one{pd.get()};
  const End other{pd.get()};
  connect(one, other);

  std::uint64_t by_processor = 0;
  std::jthread rival{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++by_processor) ++word;
  }};
  for (std::uint64_t round = 0; round < rounds; ++round)
    ASSERT_THAT(one.run(fetch_add(one.memory.sge(0, 8), {number_at(pages), mr->rkey}, 1)),
                completed(0));
  rival = {};
  EXPECT_EQ(word, rounds + by_processor);
}

// Open MPI and libfabric overwrite what RTLD_DEFAULT finds, which must be the code that glibc's
// `free` calls. An interposer that comes before the shim must still find the shim's.
TEST_F(Mapping, ALibraryThatPatchesMunmapFindsGlibcs) {
  if (is_sanitized()) GTEST_SKIP() << "a sanitizer has its own munmap";
  const auto file_of = [](void* handle) {
    Dl_info place{};
    dladdr(dlsym(handle, "munmap"), &place);
    return std::string{place.dli_fname};
  };
  EXPECT_THAT(file_of(RTLD_DEFAULT), testing::HasSubstr("/libc.so"));
  EXPECT_THAT(file_of(RTLD_NEXT), testing::HasSubstr("/libverbena-shim.so"));
}

// UCX runs a callback from within munmap. The callback deregisters the MR, as UCX's registration
// cache does.
TEST_F(Mapping, UcxsHooksSeeTheSameCalls) {
  if (is_sanitized()) GTEST_SKIP() << "UCX and a sanitizer patch the same functions";
  void* ucm = dlopen("libucs.so.0", RTLD_NOW);
  ASSERT_NE(ucm, nullptr) << "install ucx-utils";
  using Callback = void (*)(int, void*, void*);
  const auto set_handler =
      reinterpret_cast<int (*)(int, int, Callback, void*)>(dlsym(ucm, "ucm_set_event_handler"));
  constexpr int vm_unmapped = 1 << 17;
  static thread_local Owned<ibv_mr> cached;
  ASSERT_EQ(set_handler(
                vm_unmapped, 0, [](int, void*, void*) { cached.reset(); }, nullptr),
            0);

  std::uint8_t* pages = map_pages();
  register_at(pages, mapped_size);
  cached = own(ibv_reg_mr(pd.get(), pages, mapped_size, all_access), "ibv_reg_mr");
  munmap(pages, mapped_size);
  EXPECT_FALSE(cached);
  expect_refusal(number_at(pages), "munmap");
}

}  // namespace
}  // namespace verbena::test
