#include "check/checker.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "os/log.hpp"
#include "process/process.hpp"

namespace verbena::check {
namespace {

constexpr std::size_t most_listed = 10;

std::string histories(const std::vector<Record*>& records) {
  std::string text;
  for (const Record* record : std::span{records}.first(std::min(records.size(), most_listed)))
    text += record->history();
  if (records.size() > most_listed)
    text += fmt::format("  and {} more\n", records.size() - most_listed);
  return text;
}

void write_out(std::string text) {
  text.pop_back();  // os::log adds the final newline itself.
  os::log(text);
}

}  // namespace

Checker& Checker::get() {
  static std::atomic<Checker*> latest{nullptr};
  Checker* checker = latest;
  if (checker && checker->generation_ == provider::Process::generation()) return *checker;
  std::unique_ptr<Checker> made{new Checker};
  return latest.compare_exchange_strong(checker, made.get()) ? *made.release() : *checker;
}

Checker::Checker()
    : generation_{provider::Process::generation()},
      is_fatal_{provider::Process::get().config().checking == Checking::fatal} {}

void Checker::on_create(Record record) {
  record.created = StackTrace::here();
  std::scoped_lock lock{mutex_};
  objects_.add(std::move(record));
}

void Checker::on_create_qp(const ibv_qp& qp, bool signals_all, std::uint32_t send_depth) {
  std::scoped_lock lock{mutex_};
  queues_[&qp] = {
      .qpn = qp.qp_num, .srq = qp.srq, .signals_all = signals_all, .send_depth = send_depth};
  qps_[qp.qp_num] = &qp;
}

void Checker::on_modify_qp(const ibv_qp& qp, ibv_qp_state state) {
  std::scoped_lock lock{mutex_};
  Queues& queues = queues_[&qp];
  queues.has_failed = state == IBV_QPS_ERR;
  if (state != IBV_QPS_RESET) return;
  queues.sends.clear();
  queues.unsignaled_in_a_row = 0;
  queues.receives.clear();
}

void Checker::on_bind(const ibv_mw* window, const ibv_mr* mr) {
  std::scoped_lock lock{mutex_};
  if (Record* record = objects_.find(window)) record->parents = {window->pd, mr};
}

void Checker::on_membership(const ibv_qp& qp, const ibv_gid& group, bool is_attached) {
  std::scoped_lock lock{mutex_};
  Record* record = objects_.find(&qp);
  if (!record) return;
  const std::string name = "multicast group " + std::bit_cast<wire::Gid>(group).to_string();
  if (is_attached)
    record->groups.emplace(name, StackTrace::here());
  else
    record->groups.erase(name);
}

bool Checker::is_usable(const void* object, std::string_view verb, bool destroys) {
  std::scoped_lock lock{mutex_};
  const Record* record = objects_.find(object);
  if (!record || !record->is_destroyed()) return true;
  report(destroys ? "double-destroy" : "use-after-destroy",
         fmt::format("ibv_{} is given {}, which has been destroyed", verb, record->name),
         record->history());
  return false;
}

void Checker::after_destroy(const void* object, std::string_view verb, int error) {
  std::scoped_lock lock{mutex_};
  Record* record = objects_.find(object);
  if (!record) return;
  if (error == 0) {
    objects_.mark_destroyed(*record, StackTrace::here());
    if (const auto queues = queues_.extract(object)) qps_.erase(queues.mapped().qpn);
  } else if (error == EBUSY) {
    std::vector<Record*> dependents = objects_.alive();
    std::erase_if(dependents,
                  [&](const Record* one) { return std::ranges::count(one->parents, object) == 0; });
    std::vector<std::string_view> names(dependents.size());
    std::ranges::transform(dependents, names.begin(), &Record::name);
    std::string traces = record->history() + histories(dependents);
    for (const auto& [group, attached] : record->groups) {
      names.emplace_back(group);
      if (names.size() <= most_listed)
        traces += fmt::format("  and attached to {} in\n{}", group, attached.to_string());
    }
    names.resize(std::min(names.size(), most_listed));
    report("has-dependents",
           fmt::format("ibv_{} is refused, as {} is still used by {}", verb, record->name,
                       fmt::join(names, ", ")),
           traces);
  }
}

void Checker::after_close(const ibv_context* context) {
  std::scoped_lock lock{mutex_};
  for (const Record* record : objects_.alive())
    if (record->context == context || record->object == context)
      after_destroy(record->object, "", 0);
}

void Checker::keep(Registration remains) {
  std::scoped_lock lock{mutex_};
  objects_.keep(std::move(remains));
}

void Checker::on_refused_rkey(std::uint32_t rkey) {
  std::scoped_lock lock{mutex_};
  if (const Record* record = objects_.find_key(rkey); record && record->is_destroyed())
    report(
        "stale-rkey",
        fmt::format("a peer's request has the rkey of {}, which has been destroyed", record->name),
        record->history());
}

void Checker::on_unacknowledged(const void* object, std::uint32_t events) {
  std::scoped_lock lock{mutex_};
  report("unacknowledged-events",
         fmt::format("destroying {} would block for ever, as {} of its events are not acknowledged",
                     name_of(object), events),
         history_of(object));
}

// Warns of objects that were never destroyed. Contexts are not listed, because librdmacm never
// closes the ones that it opens.
void Checker::on_exit() {
  std::scoped_lock lock{mutex_};
  std::vector<Record*> left = objects_.alive();
  std::erase_if(left, [](const Record* record) { return !record->context; });
  if (!left.empty())
    warn("alive-at-exit",
         fmt::format("{} of the program's objects were never destroyed", left.size()),
         histories(left));
}

std::string Checker::name_of(const void* object) const {
  const Record* record = objects_.find(object);
  return record ? record->name : "an inherited object";
}

std::string Checker::history_of(const void* object) const {
  const Record* record = objects_.find(object);
  return record ? record->history() : "";
}

std::string Checker::found_here() {
  const std::string here = StackTrace::here().to_string();  // It is empty on the progress thread.
  return here.empty() ? "" : "  found in\n" + here;
}

void Checker::warn(std::string_view rule, std::string_view what, std::string_view traces) {
  write_out(fmt::format("warning: {}: {}\n{}", rule, what, traces));
}

void Checker::report(std::string_view rule, std::string_view what, std::string_view traces) const {
  write_out(fmt::format("error: {}: {}\n{}{}", rule, what, found_here(), traces));
  if (is_fatal_) _exit(fatal_status);
}

}  // namespace verbena::check
