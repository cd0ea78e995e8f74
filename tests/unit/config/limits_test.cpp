#include "config/limits_option.hpp"
#include "support/matchers.hpp"

namespace verbena::test {
namespace {

TEST(LimitsOption, ReadsWhatPeopleTypeAsTheCleanForm) {
  for (const char* text : {"max_qp=64,max_cqe=4096", " MAX_QP = 64 , max-cqe=4K,\r\n",
                           "max_qp=0x40;max_cqe=4 KiB", "max_qp=1,,max_cqe=04096,max_qp=64"}) {
    const Limits limits = parse_limits(text);
    EXPECT_EQ(limits.max_qp, 64) << text;
    EXPECT_EQ(limits.max_cqe, 4096) << text;
    EXPECT_EQ(limits.max_sge, highest_limits.max_sge) << text;
  }
  EXPECT_EQ(parse_limits("max_msg_sz=2g").max_msg_sz, 1U << 31);
  EXPECT_EQ(parse_limits("max_inline_data=0").max_inline_data, 0);
}

TEST(LimitsOption, NamesWhatIsWrong) {
  const auto parse = [](const char* text) { return [=] { parse_limits(text); }; };
  EXPECT_THAT(parse("max_qps=1"), fails_with(EINVAL, R"("max_qps", and the nearest is max_qp; )"));
  EXPECT_THAT(parse("max_qp"), fails_with(EINVAL, "is not NAME=VALUE"));
  for (const char* text : {"max_qp=65537", "max_qp=0", "max_qp=-1", "max_qp=", "max_qp=1.5k",
                           "max_qp=4x", "max_qp=4G", "max_qp=99999999999999999999"})
    EXPECT_THAT(parse(text), fails_with(EINVAL, "from 1 to 65536")) << text;
}

}  // namespace
}  // namespace verbena::test
