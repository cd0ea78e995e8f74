#include <fmt/format.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/error.hpp"
#include "config/option_text.hpp"
#include "os/clock.hpp"
#include "tools/processes.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {
namespace {

// The counters of a process, or of one of its links or QPs.
struct Row {
  pid_t pid = 0;
  std::string title;
  std::map<std::string, std::uint64_t> counters;
};

constexpr std::array columns{"sent_pkts", "sent_bytes", "rcvd_pkts", "rcvd_bytes"};

void add_counters(Row& row, const Json& counters) {
  for (const auto& [name, value] : counters.get_ref<const Json::object_t&>()) {
    const bool is_payload = name.ends_with("_payload_bytes");
    if (name != "qpn")
      row.counters[is_payload ? name.substr(0, 4) + "_bytes" : name] += value.get<std::uint64_t>();
  }
}

std::vector<Row> rows_of(const Json& processes) {
  std::vector<Row> rows;
  for (const Json& process : processes) {
    const pid_t pid = process["pid"];
    const std::size_t whole = rows.size();
    rows.push_back({pid, title_of(process)});
    if (process.contains("error")) {
      rows.back().title += ": " + printable(process["error"]);
      continue;
    }
    add_counters(rows[whole], process["transport"]);
    for (const auto& [name, link] : process["links"].get_ref<const Json::object_t&>()) {
      add_counters(rows[whole], link);
      if (std::ranges::any_of(link, [](const Json& value) { return value != 0; }))
        add_counters(rows.emplace_back(Row{pid, "  link " + name}), link);
    }
    for (const Json& qp : process["qps"])
      add_counters(rows.emplace_back(Row{pid, fmt::format("  QP {:#x}", qp.value("qpn", 0))}), qp);
  }
  return rows;
}

// Prints each row's counters: first those in `columns`, and then any others that are not zero.
template <class Format>
void print_rows(std::vector<Row> rows, const char* unit, Format format) {
  if (rows.empty()) return print_that_there_are_none();
  fmt::print("{:<24}", "");
  for (const char* column : columns) fmt::print(" {:>13}", fmt::format("{}{}", column, unit));
  for (Row& row : rows) {
    fmt::print("\n{:<24}", row.title);
    if (row.counters.empty()) continue;
    for (const char* column : columns)
      fmt::print(" {:>13}", format(row.counters.extract(column).mapped()));
    for (const auto& [name, value] : row.counters)
      if (value != 0) fmt::print("  {} {}{}", name, format(value), unit);
  }
  fmt::print("\n");
}

std::string with_prefix(double value) {
  for (const char* prefix : {"", "k", "M"}) {
    if (value < 999.5) return fmt::format("{:.3g}{}", value, prefix);
    value /= 1000;
  }
  return fmt::format("{:.3g}G", value);
}

// Subtracts the earlier counters from the current ones. A row that was not there earlier counts
// from zero. So does a counter that has decreased, which means that the device was opened again.
std::vector<Row> growth(std::vector<Row> rows, const std::vector<Row>& earlier) {
  std::map<std::pair<pid_t, std::string_view>, const Row*> before;
  for (const Row& row : earlier) before[{row.pid, row.title}] = &row;
  for (Row& row : rows) {
    const auto found = before.find({row.pid, row.title});
    if (found == before.end()) continue;
    for (const auto& [name, value] : found->second->counters)
      if (std::uint64_t& now = row.counters[name]; now >= value) now -= value;
  }
  return rows;
}

Duration parse_interval(const std::string& typed) {
  const auto with_unit = parse_duration(typed);
  const auto interval = with_unit ? with_unit : parse_duration(typed + "s");
  if (!interval || *interval < 10ms || *interval > 1h)
    throw Error{EINVAL, "--interval takes a time from 10ms to 3600s, as in 2 or 500ms, not {:?}",
                typed};
  return *interval;
}

}  // namespace

int stat(Arguments arguments) {
  CLI::App app{"Shows the counters of running processes, and of their links and QPs.",
               "verbena stat"};
  std::vector<std::string> pids;
  app.add_option("PID", pids, ProcessSelection::help);
  const auto* json = app.add_flag("--json")->description("For scripts");
  if (!parse_or_help(app, arguments)) return 0;

  const Json processes = ProcessSelection{"stat", pids}.ask("stat");
  if (*json)
    print_json(processes);
  else
    print_rows(rows_of(processes), "", [](std::uint64_t value) { return value; });
  return 0;
}

int top(Arguments arguments) {
  CLI::App app{"Shows the counters of running processes as rates, until it is interrupted.",
               "verbena top"};
  std::vector<std::string> pids;
  std::string interval = "1s";
  std::string count;
  app.add_option("PID", pids, ProcessSelection::help);
  app.add_option("--interval", interval, "Time between tables; 1s by default")->type_name("TIME");
  const auto* has_count =
      app.add_option("--count", count, "Exit after printing N tables")->type_name("N");
  if (!parse_or_help(app, arguments)) return 0;

  const Duration pause = parse_interval(interval);
  std::uint64_t left = *has_count ? parse_whole_number(count).value_or(0) : ~0ULL;
  if (left == 0) throw Error{EINVAL, "--count takes a whole number from 1 up, not {:?}", count};

  const ProcessSelection selection{"top", pids};
  std::vector<Row> earlier = rows_of(selection.ask("stat"));
  for (Time then = os::now(); left-- != 0;) {
    std::this_thread::sleep_for(pause);
    std::vector<Row> rows = rows_of(selection.ask("stat"));
    const Time now = os::now();
    const std::chrono::duration<double> elapsed = now - std::exchange(then, now);

    fmt::print("{}", isatty(STDOUT_FILENO) ? "\x1b[H\x1b[J" : "\n");
    print_rows(growth(rows, earlier), "/s", [&](std::uint64_t value) {
      return with_prefix(static_cast<double>(value) / elapsed.count());
    });
    os::check(std::fflush(stdout), "write the table");
    earlier = std::move(rows);
  }
  return 0;
}

}  // namespace verbena::tools
