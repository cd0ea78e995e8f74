#include "verbs/channel.hpp"

#include <rdma/ib_user_verbs.h>

#include <cstring>

#include "process/process.hpp"
#include "progress/linux_platform.hpp"

namespace verbena::provider {

os::Fd Channel::open(std::shared_ptr<EventQueue> queue, Kind kind) {
  os::Fd fd = queue->share_descriptor();
  Process::get().claim(fd.get(), kind == Kind::async ? shim::Role::events : shim::Role::channel,
                       std::make_shared<Channel>(std::move(queue), kind));
  return fd;
}

std::size_t Channel::read(MutableBytes event) {
  // The struct of a completion event matches the first field of an async event's struct, so one
  // struct serves for both.
  const std::size_t size =
      kind_ == Kind::async ? sizeof(ib_uverbs_async_event_desc) : sizeof(ib_uverbs_comp_event_desc);
  require(event.size() >= size, "the buffer is too small for an event");
  const std::optional<Event> taken = queue_->take();
  if (!taken) return 0;
  if (kind_ == Kind::completion) LinuxPlatform::on_event_read();
  const ib_uverbs_async_event_desc description{taken->element, taken->type};
  std::memcpy(event.data(), &description, size);
  return size;
}

std::size_t run_device_command(Bytes command) {
  struct {
    ib_uverbs_cmd_hdr header;
    ib_uverbs_create_comp_channel body;
  } request{};
  require(command.size() == sizeof request, "unknown command", EOPNOTSUPP);
  std::memcpy(&request, command.data(), sizeof request);
  require(request.header.command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "unknown command",
          EOPNOTSUPP);

  fail_if_asked("create_comp_channel", ENOMEM);
  require(request.body.response != 0, "the command has no response buffer", ENOSPC);
  auto* response = reinterpret_cast<ib_uverbs_create_comp_channel_resp*>(request.body.response);
  response->fd = Channel::open(std::make_shared<EventQueue>(), Channel::Kind::completion).release();
  return sizeof request;
}

}  // namespace verbena::provider
