// Prints the port's active MTU and GIDs at the start, and again when standard input ends.

#include <arpa/inet.h>
#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "support/verbs.hpp"

namespace verbena::test {
namespace {

void report(ibv_context* context) {
  ibv_port_attr port{};
  check(ibv_query_port(context, 1, &port), "ibv_query_port");
  std::string line = std::to_string(128 << port.active_mtu);
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (ibv_query_gid_ex(context, 1, index, &entry, 0) == 0)
      line += fmt::format(" {}", inet_ntop(AF_INET6, &entry.gid, text.data(), text.size()));
  }
  fmt::print("{}\n", line);
  check(std::fflush(stdout), "fflush");
}

}  // namespace
}  // namespace verbena::test

int main() {
  try {
    const auto context = verbena::test::open_device();
    verbena::test::report(context.get());
    while (std::getchar() != EOF) {
    }
    verbena::test::report(context.get());
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "port_report: %s\n", error.what());
    return 1;
  }
}
