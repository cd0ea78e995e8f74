#include "abi/release.hpp"

#include "support/matchers.hpp"

namespace verbena::test {
namespace {

TEST(Release, TheOneThatWeWereBuiltWithIsAccepted) { EXPECT_NO_THROW(abi::check_loaded_release()); }

TEST(Release, AnUnknownOneIsRefusedByName) {
  for (const char* file : {"libibverbs.so.1.18.66.0", "libibverbs.so.1.8.28.0", "libibverbs.so"})
    EXPECT_THAT([&] { abi::check_release(file); }, fails_with(ENOSYS, file));
}

}  // namespace
}  // namespace verbena::test
