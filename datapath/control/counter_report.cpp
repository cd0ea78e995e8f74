#include "control/counter_report.hpp"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "base/error.hpp"
#include "os/output.hpp"

namespace verbena {
namespace {

template <class Counters>
nlohmann::json to_object(const Counters& counters) {
  nlohmann::json object;
  for (const auto& [name, member] : Counters::names()) object[std::string{name}] = counters.*member;
  return object;
}

}  // namespace

os::Fd CounterReport::open(const std::filesystem::path& file) {
  const std::string step = fmt::format("open the --counters file {:?}", file.string());
  return {::open(file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666), step};
}

std::string CounterReport::to_json() const {
  nlohmann::json report{{"pid", getpid()},
                        {"transport", to_object(transport)},
                        {"injected_verb_failures", failed_verbs}};
  for (const auto& [name, counters] : links)
    report["links"][std::string{name}] = to_object(counters);
  if (!qps) return report.dump();

  nlohmann::json& list = report["qps"] = nlohmann::json::array();
  for (const auto& [qpn, counters] : *qps) {
    list.push_back(to_object(counters.traffic));
    list.back().update(to_object(counters.transport));
    list.back()["qpn"] = qpn;
  }
  return report.dump();
}

void CounterReport::append_to(const os::Fd& file) const {
  const std::string line = to_json() + '\n';
  if (!os::append_record(file, std::as_bytes(std::span{line})))
    os::fail("write the --counters file");
}

}  // namespace verbena
