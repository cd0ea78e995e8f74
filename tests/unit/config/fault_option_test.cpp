#include "config/fault_option.hpp"

#include "support/matchers.hpp"

namespace verbena {
namespace {

TEST(FaultOption, ReadsRatesAndTimesAsPeopleTypeThem) {
  for (const char* text :
       {"loss=2%,delay=1500us,seed=16", "Drop=2%,latency=1.5ms,seed=16",
        " LOSS = 0.02 , Delay=1.5 ms; seed=0x10,", "loss=2 %\ndelay=1500µs\nseed=16",
        "loss=50%,loss=2e-2,delay=.0015s,seed=16"}) {
    const Faults faults = parse_faults(text);
    EXPECT_DOUBLE_EQ(faults.packets.loss, 0.02) << text;
    EXPECT_EQ(faults.packets.delay, 1500us) << text;
    EXPECT_EQ(faults.seed, 16) << text;
  }
  EXPECT_FALSE(parse_faults("loss=0,delay=0").packets.any());
}

TEST(FaultOption, GivesEachVerbTheSettingsThatFollowIt) {
  const auto verbs = parse_faults("verb=ibv_reg_mr:nth=3,verb=Create-QP_ex,errno=eperm").verbs;
  ASSERT_THAT(verbs, test::SizeIs(2));
  EXPECT_THAT(verbs[0], testing::FieldsAre("reg_mr", 3, std::nullopt));
  EXPECT_THAT(verbs[1], testing::FieldsAre("create_qp", std::nullopt, EPERM));
}

TEST(FaultOption, NamesTheCauseOfARefusal) {
  const std::pair<const char*, const char*> refusals[]{{"loss", "is not NAME=VALUE"},
                                                       {"los=1%", "the nearest is loss"},
                                                       {"loss=2", "as in 2% or 0.02"},
                                                       {"loss=101%", "up to 100%"},
                                                       {"loss=-1%", "up to 100%"},
                                                       {"loss=nan", "up to 100%"},
                                                       {"dup=", "up to 100%"},
                                                       {"delay=50", "with its unit"},
                                                       {"delay=11s", "up to 10s"},
                                                       {"seed=x", "a whole number"},
                                                       {"nth=3", "must follow a verb"},
                                                       {"verb=regmr", "the nearest is reg_mr"},
                                                       {"verb=reg_mr:nth=0", "from 1 up"},
                                                       {"verb=reg_mr:errno=ENOPE", "as in ENOMEM"}};
  for (const auto& refusal : refusals)
    EXPECT_THAT([&] { parse_faults(refusal.first); }, test::fails_with(EINVAL, refusal.second));
}

}  // namespace
}  // namespace verbena
