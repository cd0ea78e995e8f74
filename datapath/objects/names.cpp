#include "objects/names.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <span>

#include "wire/address.hpp"

namespace verbena {
namespace {

std::string name_of_bits(unsigned bits, std::string_view prefix,
                         std::span<const std::string_view> names) {
  std::string text;
  for (unsigned bit = 0; bit < 32; ++bit) {
    if ((bits >> bit & 1) == 0) continue;
    if (!text.empty()) text += " | ";
    text += bit < names.size() ? fmt::format("{}{}", prefix, names[bit])
                               : fmt::format("{:#x}", 1U << bit);
  }
  return text;
}

}  // namespace

std::string_view name_of(ibv_qp_state state) {
  constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return static_cast<std::size_t>(state) < names.size() ? names[state] : "an unknown state";
}

std::string_view name_of(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_UC: return "UC";
    case IBV_QPT_UD: return "UD";
    case IBV_QPT_XRC_SEND: return "XRC_SEND";
    case IBV_QPT_XRC_RECV: return "XRC_RECV";
    default: return "RC";
  }
}

std::string name_of(wire::Qpn qpn) {
  return fmt::format("QP {:#x}", static_cast<std::uint32_t>(qpn));
}

std::string name_of_attributes(unsigned mask) {
  constexpr auto names = std::to_array<std::string_view>({"STATE",
                                                          "CUR_STATE",
                                                          "EN_SQD_ASYNC_NOTIFY",
                                                          "ACCESS_FLAGS",
                                                          "PKEY_INDEX",
                                                          "PORT",
                                                          "QKEY",
                                                          "AV",
                                                          "PATH_MTU",
                                                          "TIMEOUT",
                                                          "RETRY_CNT",
                                                          "RNR_RETRY",
                                                          "RQ_PSN",
                                                          "MAX_QP_RD_ATOMIC",
                                                          "ALT_PATH",
                                                          "MIN_RNR_TIMER",
                                                          "SQ_PSN",
                                                          "MAX_DEST_RD_ATOMIC",
                                                          "PATH_MIG_STATE",
                                                          "CAP",
                                                          "DEST_QPN"});
  return name_of_bits(mask, "IBV_QP_", names);
}

std::string name_of_rights(unsigned access) {
  constexpr auto names = std::to_array<std::string_view>(
      {"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND", "ZERO_BASED",
       "ON_DEMAND", "HUGETLB", "FLUSH_GLOBAL", "FLUSH_PERSISTENT"});
  return name_of_bits(access, "IBV_ACCESS_", names);
}

std::string name_of(const ibv_ah_attr& address) {
  return address.is_global ? std::bit_cast<wire::Gid>(address.grh.dgid).to_string()
                           : fmt::format("LID {:#x}", address.dlid);
}

}  // namespace verbena
