// Tests each set of address ranges against a bitmap that serves as its model.

#include <gtest/gtest.h>

#include <bitset>
#include <deque>
#include <random>

#include "mappings/span_index.hpp"

namespace verbena::provider {
namespace {

struct Spans : testing::Test {
  static constexpr std::uintptr_t space = 20'000;

  Span any(std::uintptr_t longest) {
    const std::uintptr_t start = random() % (space - longest);
    return {start, start + 1 + random() % longest};
  }
  void mark(Span span, bool is_in) {
    for (auto at = span.start; at < span.end; ++at) model[at] = is_in;
  }
  bool is_marked(Span span) const {
    while (span.start < span.end && !model[span.start]) ++span.start;
    return span.start < span.end;
  }
  bool is_in_filter(Span span) const {
    return filter->gap_at(span.start, filter->version()).end < span.end;
  }

  std::minstd_rand random{1};  // NOLINT(cert-msc*): each run is to be the same.
  std::bitset<space> model;
  std::unique_ptr<shim::RangeFilter> filter = std::make_unique<shim::RangeFilter>();
};

TEST_F(Spans, TheSetAndTheFilterHoldExactlyWhatTheyAreGiven) {
  SpanSet set{kernel_memory()};
  for (int step = 0; step < 5000; ++step) {
    const Span span = any(100);
    const bool is_in = random() % 2 == 0;
    mark(span, is_in);
    set.assign(span, is_in);
    is_in ? filter->add(span) : filter->remove(span);
    const Span asked = any(20);
    ASSERT_EQ(set.overlaps(asked), is_marked(asked));
    ASSERT_EQ(is_in_filter(asked), is_marked(asked));
  }
}

TEST_F(Spans, AFullFilterMissesNothing) {
  for (int step = 0; step < 8000; ++step) {
    const Span span = any(2);
    mark(span, step % 4 != 0);
    step % 4 != 0 ? filter->add(span) : filter->remove(span);
  }
  int extra = 0;
  for (std::uintptr_t at = 0; at < space; ++at) {
    ASSERT_GE(is_in_filter({at, at + 1}), model[at]) << at;
    extra += is_in_filter({at, at + 1}) != model[at] ? 1 : 0;
  }
  EXPECT_GT(extra, 0);
}

TEST_F(Spans, TheIndexFindsEveryEntryThatOverlaps) {
  std::deque<SpanIndex::Entry> entries(500);
  SpanIndex index;
  for (SpanIndex::Entry& entry : entries) {
    entry.span = any(1 << random() % 14);
    index.insert(entry);
  }
  for (int step = 0; step < 500; ++step) {
    const Span asked = any(50);
    int found = 0;
    index.find_overlapping(asked, [&](const SpanIndex::Entry&) { return ++found == 0; });
    ASSERT_EQ(found, std::ranges::count_if(
                         entries, [&](const auto& one) { return one.span.overlaps(asked); }));
  }
}

}  // namespace
}  // namespace verbena::provider
