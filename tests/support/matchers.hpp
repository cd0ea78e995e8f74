#pragma once

#include <gmock/gmock.h>
#include <infiniband/verbs.h>

#include <ostream>

#include "base/error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const ibv_wc& wc, std::ostream* out) {
  *out << "{id " << wc.wr_id << ", status " << wc.status << ", opcode " << wc.opcode << ", "
       << wc.byte_len << " bytes}";
}

namespace verbena::test {

using testing::AllOf, testing::Each, testing::ElementsAre, testing::Field, testing::HasSubstr,
    testing::IsEmpty, testing::SizeIs;

inline testing::Matcher<ibv_wc> completed(std::uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS) {
  return AllOf(Field("wr_id", &ibv_wc::wr_id, id), Field("status", &ibv_wc::status, status));
}

// Matches a callable that throws an Error with this code, and with `words` in its message.
inline auto fails_with(int code, const char* words = "") {
  return testing::Throws<Error>(AllOf(testing::Property(&Error::code, code),
                                      testing::Property(&Error::what, HasSubstr(words))));
}

}  // namespace verbena::test
