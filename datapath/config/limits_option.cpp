#include "config/limits_option.hpp"

#include <boost/algorithm/string.hpp>

#include <array>
#include <charconv>
#include <vector>

#include "base/error.hpp"
#include "config/option_text.hpp"

namespace verbena {
namespace {

struct LimitInfo {
  std::string_view name;
  std::uint32_t Limits::*member;
  std::uint32_t least;  // The lowest value allowed. It is 0 if the feature is optional.
};

constexpr auto limit_table = std::to_array<LimitInfo>({
    {"max_qp", &Limits::max_qp, 1},
    {"max_qp_wr", &Limits::max_qp_wr, 1},
    {"max_sge", &Limits::max_sge, 1},
    {"max_inline_data", &Limits::max_inline_data, 0},
    {"max_qp_rd_atom", &Limits::max_qp_rd_atom, 0},
    {"max_msg_sz", &Limits::max_msg_sz, 1},
    {"max_cq", &Limits::max_cq, 1},
    {"max_cqe", &Limits::max_cqe, 1},
    {"max_pd", &Limits::max_pd, 1},
    {"max_mr", &Limits::max_mr, 1},
    {"max_mw", &Limits::max_mw, 0},
    {"max_ah", &Limits::max_ah, 0},
    {"max_srq", &Limits::max_srq, 0},
    {"max_srq_wr", &Limits::max_srq_wr, 1},
    {"max_srq_sge", &Limits::max_srq_sge, 1},
    {"max_mcast_grp", &Limits::max_mcast_grp, 0},
    {"max_mcast_qp_attach", &Limits::max_mcast_qp_attach, 1},
    {"max_dm_size", &Limits::max_dm_size, 0},
});

const LimitInfo& find_limit(const std::string& typed) {
  std::array<std::string_view, limit_table.size()> names;
  std::ranges::transform(limit_table, names.begin(), &LimitInfo::name);
  return limit_table.at(choose("--limits", "limit", typed, names));
}

// Parses a decimal or hexadecimal number. A suffix of K, M or G multiplies it by a power of 1024.
std::uint32_t parse_value(const LimitInfo& limit, const std::string& typed) {
  const std::string text = boost::to_lower_copy(typed);
  const bool is_hex = text.starts_with("0x");
  const char* end = text.data() + text.size();
  std::uint32_t number = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);

  std::string unit = boost::trim_copy(std::string{stop, end});
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.size() == 2 && unit.ends_with('i')) unit.pop_back();
  constexpr std::array<std::string_view, 4> units{"", "k", "m", "g"};
  const auto power = std::ranges::find(units, unit) - units.begin();

  const std::uint32_t most = highest_limits.*limit.member;
  const std::uint64_t value =
      power < std::ssize(units) ? std::uint64_t{number} << 10 * power : ~0UL;
  if (error != std::errc{} || value < limit.least || value > most)
    throw Error{EINVAL,     "--limits: {} takes a whole number from {} to {}, not {:?}",
                limit.name, limit.least,
                most,       typed};
  return static_cast<std::uint32_t>(value);
}

}  // namespace

Limits parse_limits(const std::string& text) {
  Limits limits;
  for (const auto& [name, value] :
       parse_settings("--limits", text, ",;\n", "max_qp=64,max_sge=2")) {
    const LimitInfo& limit = find_limit(name);
    limits.*limit.member = parse_value(limit, value);
  }
  return limits;
}

}  // namespace verbena
