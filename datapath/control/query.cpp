#include "control/query.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "fabric/outsiders.hpp"
#include "os/clock.hpp"
#include "os/output.hpp"
#include "os/scheduling.hpp"
#include "os/unix_socket.hpp"

namespace verbena {
namespace {

using fabric::Record;

constexpr Duration query_timeout = 2s;
constexpr int look_interval_ms = 5;
constexpr int looks_if_stopped = 4;
constexpr std::size_t most_resources = 1 << 20;

struct QueryMessage {
  fabric::SocketKey key{};
  Query query{};
};

os::UnixAddress query_address(const fabric::Registry& registry, fabric::ProcessId id) {
  return os::UnixAddress::abstract(query_socket_name(registry.home(), id));
}

os::Fd bound_socket(const os::UnixAddress& address) {
  os::Fd socket = os::unix_socket(SOCK_DGRAM);
  os::check(bind(socket.get(), address.get(), address.size), "bind a Unix socket");
  return socket;
}

// Returns a message without a size if the process does not answer.
os::UnixMessage ask(const fabric::Registry& registry, const Record& member, Query query) {
  const fabric::ProcessId id = process_of(member.endpoint);
  const os::UnixAddress address = query_address(registry, id);
  // The kernel picks a name for the socket, and once it is connected takes only that peer's
  // replies.
  const os::Fd socket = bound_socket({.size = sizeof(sa_family_t)});
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  if (connect(socket.get(), address.get(), address.size) != 0) return {};

  const QueryMessage message{std::bit_cast<fabric::SocketKey>(member.address), query};
  bool is_sent = false;
  int stopped_looks = 0;
  for (const Time limit = os::now() + query_timeout; os::now() < limit;) {
    if (!registry.key_of(Record::Kind::query_socket, id)) break;
    is_sent = is_sent || os::send_message(socket, std::as_bytes(std::span{&message, 1}), {});
    pollfd one{socket.get(), static_cast<short>(is_sent ? POLLIN : POLLOUT)};
    poll(&one, 1, look_interval_ms);
    if (os::UnixMessage reply = os::receive_message(socket, {}); reply.size >= 0) return reply;
    stopped_looks = os::is_stopped(static_cast<pid_t>(member.number)) ? stopped_looks + 1 : 0;
    if (stopped_looks == looks_if_stopped) break;
  }
  return {};
}

std::vector<Resource> resources_in(const os::Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  std::vector<Resource> resources(std::min(status.st_size / sizeof(Resource), most_resources));
  const ssize_t size = pread(file.get(), resources.data(), std::span{resources}.size_bytes(), 0);
  resources.resize(std::max<ssize_t>(size, 0) / sizeof(Resource));
  return resources;
}

std::vector<ProcessResources> ask_all(const fabric::Registry& registry, Query query) {
  std::vector<ProcessResources> answers;
  for (const Record& record : registry.record_table().read()) {
    if (record.kind != Record::Kind::query_socket) continue;
    const os::UnixMessage reply = ask(registry, record, query);
    if (reply.descriptors[0]) answers.push_back({reply.pid, resources_in(reply.descriptors[0])});
  }
  return answers;
}

}  // namespace

QuerySocket::QuerySocket(fabric::Registry& registry, Handler handler)
    : handler_{std::move(handler)},
      socket_{bound_socket(query_address(registry, id_))},
      record_{registry, Record::Kind::query_socket, id_} {}

// A reply that cannot be sent is dropped, as the asker has given up.
void QuerySocket::serve() const {
  QueryMessage message;
  const auto received =
      os::receive_message(socket_, std::as_writable_bytes(std::span{&message, 1}));
  if (received.size < 0 || message.key != record_.key()) return;
  const std::vector<Resource> resources = handler_(message.query);
  if (resources.empty()) return void(os::send_message(socket_, {}, {}, received.sender));
  const os::Fd file{memfd_create("verbena-resources", MFD_CLOEXEC), "list the resources"};
  if (!os::write_at(file, std::as_bytes(std::span{resources}), 0)) os::fail("list the resources");
  os::send_message(socket_, {}, std::array{file.get()}, received.sender);
}

DeviceCounters fabric_counters(const fabric::Registry& registry) {
  ask_all(registry, Query::counters);
  return registry.totals();
}

std::vector<ProcessResources> fabric_resources(const fabric::Registry& registry) {
  return ask_all(registry, Query::resources);
}

}  // namespace verbena
