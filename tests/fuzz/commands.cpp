// Fuzzes the commands that the shim intercepts from libibverbs and librdmacm, on a real engine that
// serves this host only. The fuzzer chooses every byte except pointers, which point to valid blocks
// of the stated size.

#include <arpa/inet.h>
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include <thread>

#include "fuzz/fuzz.hpp"
#include "process/process.hpp"
#include "rdma_cm/event_channel.hpp"
#include "verbs/channel.hpp"

// A stub for the shim, which normally forwards the calls on our descriptors to the provider.
const verbena::shim::Services* verbena::shim::verbena_shim_attach(const Hooks* /*hooks*/) {
  static RangeFilter registered;
  static const cpu_set_t no_cores{};
  static constexpr Services services{.claim = [](int, Role) { return true; },
                                     .on_fork = [] {},
                                     .watch_mappings = [] {},
                                     .watch_heap = [](HeapWatch) {},
                                     .registered = registered,
                                     .first_cores = no_cores,
                                     .has_main_exited = [] { return false; },
                                     .setting = secure_getenv};
  return &services;
}

namespace verbena::fuzz {
namespace {

using provider::Process;
using namespace provider::rdma_cm;

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
bool start_process() {
  for (const OptionInfo& option : option_table) unsetenv(option.variable);
  setenv("VERBENA_FABRIC", fmt::format("fuzz-{}", getpid()).c_str(), 1);
  static constexpr shim::Hooks none{.blocking_clears = os::EventFd::blocking_clears};
  Process::attach(none);
  Process::get().permanent_engine();
  return std::atexit(Process::on_exit) == 0;
}
// NOLINTEND(concurrency-mt-unsafe)

class Caller {
 public:
  explicit Caller(Input& input) : input_{input} {}
  Caller(const Caller&) = delete;
  ~Caller() {
    for (const os::Fd& channel : channels_) Process::get().on_close(channel.get());
  }

  void take_step() try {
    switch (const std::uint32_t code = input_.up_to(write_cm_event_command + 2)) {
      case RDMA_USER_CM_CMD_CREATE_ID: return send<rdma_ucm_create_id>(code);
      case RDMA_USER_CM_CMD_DESTROY_ID:
      case RDMA_USER_CM_CMD_LEAVE_MCAST: return send<rdma_ucm_destroy_id>(code);
      case RDMA_USER_CM_CMD_BIND_IP: return send<rdma_ucm_bind_ip>(code);
      case RDMA_USER_CM_CMD_RESOLVE_IP: return send<rdma_ucm_resolve_ip>(code);
      case RDMA_USER_CM_CMD_RESOLVE_ROUTE: return send<rdma_ucm_resolve_route>(code);
      case RDMA_USER_CM_CMD_QUERY_ROUTE: return send<rdma_ucm_query>(code);
      case RDMA_USER_CM_CMD_CONNECT: return send<rdma_ucm_connect>(code);
      case RDMA_USER_CM_CMD_LISTEN: return send<rdma_ucm_listen>(code);
      case RDMA_USER_CM_CMD_ACCEPT: return send<rdma_ucm_accept>(code);
      case RDMA_USER_CM_CMD_REJECT: return send<rdma_ucm_reject>(code);
      case RDMA_USER_CM_CMD_DISCONNECT: return send<rdma_ucm_disconnect>(code);
      case RDMA_USER_CM_CMD_INIT_QP_ATTR: return send<rdma_ucm_init_qp_attr>(code);
      case RDMA_USER_CM_CMD_GET_EVENT: return send<rdma_ucm_get_event>(code);
      case RDMA_USER_CM_CMD_SET_OPTION: return send<rdma_ucm_set_option>(code);
      case RDMA_USER_CM_CMD_NOTIFY: return send<rdma_ucm_notify>(code);
      case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return send<rdma_ucm_join_ip_mcast>(code);
      case RDMA_USER_CM_CMD_MIGRATE_ID: return send<rdma_ucm_migrate_id>(code);
      case RDMA_USER_CM_CMD_GET_OPTION: return connect_two();
      case resolve_ib_service_command: return send<ResolveIbService>(code);
      case write_cm_event_command: return send<WriteCmEvent>(code);
      case write_cm_event_command + 1: return send_to_device();
      default: return send<rdma_ucm_disconnect>(code + input_.any<std::uint16_t>() * 32);
    }
  } catch (const Error&) {  // The program would get its errno.
  }

 private:
  const os::Fd& some_channel() { return channels_.at(input_.rarely() ? 1 : 0); }

  sockaddr_in6 some_address() {
    const auto port = htons(static_cast<std::uint16_t>(input_.up_to(1)));
    if (input_.rarely()) return input_.any<sockaddr_in6>();
    if (input_.flag()) return {AF_INET6, port, 0, input_.flag() ? in6addr_loopback : in6addr_any};
    return ipv4(input_.one_of<std::uint32_t>({INADDR_LOOPBACK, INADDR_ANY, 0xef010101, 0xc6120001}),
                port);
  }
  static sockaddr_in6 ipv4(std::uint32_t address, std::uint16_t port) {
    return {AF_INET, port, htonl(address)};
  }

  template <class Request>
  void send(std::uint32_t code) {
    Request request{};
    if constexpr (requires { request.id; })
      request.id = handles_.at(input_.up_to(handles_.size() - 1));
    if constexpr (requires { request.uid; }) request.uid = 1;
    if constexpr (requires { request.ps; })
      request.ps = input_.one_of({RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB});
    if constexpr (requires { request.qp_type; }) request.qp_type = input_.any<std::uint8_t>();
    if constexpr (requires { request.qp_state; }) request.qp_state = input_.up_to(IBV_QPS_ERR);
    if constexpr (requires { request.conn_param; }) request.conn_param.valid = input_.flag();
    if constexpr (requires { request.addr; }) request.addr = some_address();
    if constexpr (requires { request.dst_addr; }) request.dst_addr = some_address();
    if constexpr (requires { request.timeout_ms; }) request.timeout_ms = 1;
    if constexpr (std::is_same_v<Request, WriteCmEvent>) request.event = EventType::user;
    if constexpr (requires { request.fd; }) request.fd = some_channel().get();
    input_.garble(std::as_writable_bytes(std::span{&request, 1}));

    std::vector<std::byte> option(input_.one_of({1U, 4U, 0U, 9U}), std::byte{1});
    if constexpr (requires { request.optval; }) {
      request.optname = input_.up_to(4);
      request.optval = reinterpret_cast<std::uintptr_t>(option.data());
      request.optlen = static_cast<std::uint32_t>(option.size());
    }
    // The request is truncated only at a word boundary, since half a pointer would be invalid.
    const std::size_t size =
        input_.rarely() ? input_.up_to(sizeof request / 8) * 8 : sizeof request;
    write(code, request, size, input_.rarely() ? input_.up_to(600) : sizeof(rdma_ucm_event_resp));
  }

  template <class Request>
  void write(std::uint32_t code, Request request, std::size_t size = sizeof(Request),
             std::size_t room = sizeof(rdma_ucm_event_resp)) {
    std::vector<std::byte> response(room);
    if constexpr (requires { request.response; })
      request.response = reinterpret_cast<std::uintptr_t>(response.data());
    const rdma_ucm_cmd_hdr header{code, static_cast<std::uint16_t>(size),
                                  static_cast<std::uint16_t>(room)};
    std::vector<std::byte> command(sizeof header + size);
    std::memcpy(command.data(), &header, sizeof header);
    std::memcpy(command.data() + sizeof header, &request, size);
    if (input_.rarely())
      command = {command.begin(), command.begin() + input_.up_to(command.size())};
    Process::get().find(some_channel().get())->write(command);

    const std::size_t handle_at =
        code == RDMA_USER_CM_CMD_GET_EVENT ? offsetof(rdma_ucm_event_resp, id) : 0;
    std::uint32_t handle = 0;
    if (room >= handle_at + sizeof handle)
      std::memcpy(&handle, &response[handle_at], sizeof handle);
    if (handle != 0) handles_.push_back(handle);
  }

  // Sends a connection request from one ID to another. Random commands alone would seldom get as
  // far as a request that reaches a listener.
  void connect_two() {
    const rdma_ucm_create_id create{
        .uid = 1, .ps = static_cast<std::uint16_t>(input_.one_of({RDMA_PS_TCP, RDMA_PS_UDP}))};
    const sockaddr_in6 address = ipv4(INADDR_LOOPBACK, htons(1));
    write(RDMA_USER_CM_CMD_CREATE_ID, create);
    write(RDMA_USER_CM_CMD_BIND_IP, rdma_ucm_bind_ip{.addr = address, .id = handles_.back()});
    write(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{handles_.back()});
    write(RDMA_USER_CM_CMD_CREATE_ID, create);
    const std::uint32_t id = handles_.back();
    write(RDMA_USER_CM_CMD_RESOLVE_IP, rdma_ucm_resolve_ip{.dst_addr = address, .id = id});
    write(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{id, 1});
    write(RDMA_USER_CM_CMD_CONNECT, rdma_ucm_connect{.conn_param = {.valid = 1}, .id = id});
    std::this_thread::sleep_for(200us);
    for (int event = 0; event < 3; ++event) write(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
  }

  void send_to_device() {
    ib_uverbs_create_comp_channel_resp response{};
    struct {
      ib_uverbs_cmd_hdr header;
      ib_uverbs_create_comp_channel body;
    } command{{input_.mostly<std::uint32_t>(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL)},
              {input_.rarely() ? 0 : reinterpret_cast<std::uintptr_t>(&response)}};
    const Bytes bytes = std::as_bytes(std::span{&command, 1});
    provider::run_device_command(
        bytes.first(input_.rarely() ? input_.up_to(bytes.size()) : bytes.size()));
    const os::Fd channel{static_cast<int>(response.fd)};
    Process::get().on_close(channel.get());
  }

  Input& input_;
  const std::array<os::Fd, 2> channels_{provider::rdma_cm::EventChannel::open(),
                                        provider::rdma_cm::EventChannel::open()};
  std::vector<std::uint32_t> handles_{0};
};

}  // namespace

void commands(Input& input) {
  static const bool has_started = start_process();
  expect(has_started, "the engine starts");
  Caller caller{input};
  while (input.has_more()) caller.take_step();
}

}  // namespace verbena::fuzz
