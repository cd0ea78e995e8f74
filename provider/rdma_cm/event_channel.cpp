#include "rdma_cm/event_channel.hpp"

#include <cstring>

#include "process/process.hpp"

namespace verbena::provider::rdma_cm {
namespace {

wire::Service transport_of(const rdma_ucm_create_id& request) {
  if (request.ps == RDMA_PS_TCP) return wire::Service::rc;
  if (request.ps == RDMA_PS_UDP || request.ps == RDMA_PS_IPOIB) return wire::Service::ud;
  require(request.ps == RDMA_PS_IB, "no such port space");
  return service_of(static_cast<ibv_qp_type>(request.qp_type));
}

}  // namespace

// One command that librdmacm has written: a header followed by a request struct. The request and
// response structs have grown over time, so librdmacm's may be shorter than ours.
class EventChannel::Command {
 public:
  explicit Command(Bytes bytes) {
    require(bytes.size() >= sizeof header_, "the command has no header");
    std::memcpy(&header_, bytes.data(), sizeof header_);
    require(header_.in <= bytes.size() - sizeof header_, "the command is cut short");
    body_ = bytes.subspan(sizeof header_, header_.in);
  }

  std::uint32_t code() const { return header_.cmd; }

  template <class Request>
  Request as() const {
    Request request{};
    std::memcpy(&request, body_.data(), std::min(body_.size(), sizeof request));
    return request;
  }

  // Copies the result of `answer()` to the response buffer at `address`. If the command has no
  // response buffer, this throws without calling `answer`.
  template <class Answer>
  void respond(std::uint64_t address, Answer answer) const {
    require(address != 0 && header_.out != 0, "the command has no response buffer", ENOSPC);
    const auto response = answer();
    std::memcpy(reinterpret_cast<void*>(address), &response,
                std::min<std::size_t>(header_.out, sizeof response));
  }

 private:
  rdma_ucm_cmd_hdr header_{};
  Bytes body_;
};

// The disconnect handshake continues after the last ID is destroyed, so the engine is kept running
// until the process exits.
os::Fd EventChannel::open() {
  auto channel = std::make_shared<EventChannel>(Process::get().permanent_engine());
  os::Fd fd = channel->events_.share_descriptor();
  Process::get().claim(fd.get(), shim::Role::cm, std::move(channel));
  return fd;
}

EventChannel::~EventChannel() {
  std::scoped_lock lock{engine_.cm()};
  ids_.clear();
}

std::size_t EventChannel::write(Bytes bytes) {
  const Command command{bytes};
  // Declared before the lock so that it is released after it: ~EventChannel takes the same lock.
  std::shared_ptr<EventChannel> other;
  if (command.code() == RDMA_USER_CM_CMD_MIGRATE_ID)
    other =
        Process::get().find<EventChannel>(static_cast<int>(command.as<rdma_ucm_migrate_id>().fd));
  std::scoped_lock lock{engine_.cm()};
  if (other)
    migrate_id(command, *other);
  else if (command.code() != RDMA_USER_CM_CMD_GET_EVENT)
    run(command);
  else if (!get_event(command))
    return 0;
  return bytes.size();
}

void EventChannel::run(const Command& command) {
  switch (command.code()) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_id(command);
    case RDMA_USER_CM_CMD_DESTROY_ID: return destroy_id(command);
    case RDMA_USER_CM_CMD_SET_OPTION: return set_option(command.as<rdma_ucm_set_option>());
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave_group(command);
    case RDMA_USER_CM_CMD_BIND_IP: {
      const auto request = command.as<rdma_ucm_bind_ip>();
      return find(request.id).bind(Name::from(request.addr));
    }
    case RDMA_USER_CM_CMD_LISTEN: {
      const auto request = command.as<rdma_ucm_listen>();
      return find(request.id).listen(request.backlog);
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
      const auto request = command.as<rdma_ucm_resolve_ip>();
      std::optional<Name> source;
      if (request.src_addr.sin6_family != AF_UNSPEC) source = Name::from(request.src_addr);
      return find(request.id).resolve_address(source, Name::from(request.dst_addr));
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE: {
      const auto request = command.as<rdma_ucm_resolve_route>();
      Id& id = find(request.id);
      require(request.timeout_ms != 0, "the timeout is 0");
      return id.resolve_route();
    }
    case RDMA_USER_CM_CMD_QUERY_ROUTE: {
      const auto request = command.as<rdma_ucm_query>();
      return command.respond(request.response, [&] { return find(request.id).query_route(); });
    }
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
      const auto request = command.as<rdma_ucm_init_qp_attr>();
      require(request.qp_state <= IBV_QPS_ERR, "no such state");
      return command.respond(request.response, [&] {
        return find(request.id).qp_attributes(static_cast<ibv_qp_state>(request.qp_state));
      });
    }
    case RDMA_USER_CM_CMD_CONNECT: {
      const auto request = command.as<rdma_ucm_connect>();
      return find(request.id).connect(request.conn_param);
    }
    case RDMA_USER_CM_CMD_ACCEPT: {
      const auto request = command.as<rdma_ucm_accept>();
      return find(request.id).accept(request.conn_param, request.uid);
    }
    case RDMA_USER_CM_CMD_REJECT: {
      const auto request = command.as<rdma_ucm_reject>();
      return find(request.id).reject(request);
    }
    case RDMA_USER_CM_CMD_NOTIFY: {
      const auto request = command.as<rdma_ucm_notify>();
      return find(request.id).notify(request.event);
    }
    case RDMA_USER_CM_CMD_DISCONNECT:
      return find(command.as<rdma_ucm_disconnect>().id).disconnect();
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: {
      const auto request = command.as<rdma_ucm_join_ip_mcast>();
      return command.respond(request.response, [&] {
        return find(request.id).join(Name::from(request.addr).address, request.uid);
      });
    }
    case write_cm_event_command: {
      const auto request = command.as<WriteCmEvent>();
      return find(request.id).write_event(request);
    }
    case resolve_ib_service_command:
      return find(command.as<ResolveIbService>().id).resolve_ib_service();
    // librdmacm uses these for AF_IB addresses. It probes with one, and does without if that fails.
    case RDMA_USER_CM_CMD_QUERY:
    case RDMA_USER_CM_CMD_BIND:
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
    case RDMA_USER_CM_CMD_JOIN_MCAST:
    // Linux has never implemented this one.
    case RDMA_USER_CM_CMD_GET_OPTION: throw Refusal{ENOSYS, "the command is not supported"};
    default: throw Refusal{EINVAL, "no such command"};
  }
}

Id& EventChannel::find(std::uint32_t handle) {
  const auto found = ids_.find(handle);
  require(found != ids_.end(), "the channel has no such ID", ENOENT);
  return *found->second;
}

void EventChannel::create_id(const Command& command) {
  const auto request = command.as<rdma_ucm_create_id>();
  require(request.uid != 0, "the command has no user ID (uid)");
  auto id = std::make_unique<Id>(engine_, events_, wire::PortSpace{request.ps},
                                 transport_of(request), request.uid);
  command.respond(request.response, [&, handle = id->handle()] {
    ids_.emplace(handle, std::move(id));
    return rdma_ucm_create_id_resp{handle};
  });
}

// The response is the number of events delivered for the ID. librdmacm waits until the program has
// acknowledged that many.
void EventChannel::destroy_id(const Command& command) {
  const auto request = command.as<rdma_ucm_destroy_id>();
  command.respond(request.response, [&] {
    const rdma_ucm_destroy_id_resp response{find(request.id).events_delivered()};
    ids_.erase(request.id);
    return response;
  });
}

bool EventChannel::get_event(const Command& command) {
  std::optional<Event> event = events_.take();
  if (!event) return false;
  command.respond(command.as<rdma_ucm_get_event>().response, [&] { return event->response; });
  event->id->on_delivery(*event);
  if (event->request) ids_.emplace(event->response.id, std::move(event->request));
  return true;
}

void EventChannel::set_option(const rdma_ucm_set_option& request) {
  require(request.level == RDMA_OPTION_ID, "a path cannot be given", ENOSYS);
  require(request.optval != 0, "the option has no value");
  find(request.id)
      .set_option(static_cast<int>(request.optname),
                  {reinterpret_cast<const std::byte*>(request.optval), request.optlen});
}

void EventChannel::leave_group(const Command& command) {
  const auto request = command.as<rdma_ucm_destroy_id>();
  const auto member = std::ranges::find_if(
      ids_, [&](const auto& entry) { return entry.second->has_joined(request.id); });
  require(member != ids_.end(), "no such join", ENOENT);
  command.respond(request.response, [&] { return member->second->leave(request.id); });
}

void EventChannel::migrate_id(const Command& command, EventChannel& from) {
  const auto request = command.as<rdma_ucm_migrate_id>();
  Id& id = from.find(request.id);
  command.respond(request.response, [&] {
    id.move_to(events_);
    ids_.insert(from.ids_.extract(request.id));
    return rdma_ucm_migrate_resp{id.events_delivered()};
  });
}

}  // namespace verbena::provider::rdma_cm
