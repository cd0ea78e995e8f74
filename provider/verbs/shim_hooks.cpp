#include "verbs/shim_hooks.hpp"

#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>

#include <cstring>

#include "verbs/boundary.hpp"
#include "verbs/process.hpp"
#include "verbs/sysfs.hpp"

namespace verbena::provider {
namespace {

using Kind = Process::Channel::Kind;

int open_attribute(const char* name) {
  return or_minus_one([&] {
    const auto text = sysfs_attribute(name, Process::get().port());
    require(text.has_value(), "no such attribute", ENOENT);
    os::Fd file{memfd_create("verbena-sysfs", MFD_CLOEXEC), "create a sysfs attribute"};
    os::check(pwrite(file.get(), text->data(), text->size(), 0), "write a sysfs attribute");
    return file.release();
  });
}

// The only command that libibverbs sends by itself is the one for a completion channel.
ssize_t run_command(const void* command, std::size_t size) {
  return or_minus_one([&] {
    struct {
      ib_uverbs_cmd_hdr header;
      ib_uverbs_create_comp_channel body;
    } request{};
    require(size == sizeof request, "unknown command", EOPNOTSUPP);
    std::memcpy(&request, command, size);
    require(request.header.command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "unknown command",
            EOPNOTSUPP);

    auto* response = reinterpret_cast<ib_uverbs_create_comp_channel_resp*>(request.body.response);
    response->fd =
        Process::get().open_channel({std::make_shared<EventQueue>(), Kind::completion}).release();
    return static_cast<ssize_t>(size);
  });
}

ssize_t take_event(int fd, void* out, std::size_t size) {
  return or_minus_one([&]() -> ssize_t {
    const auto [queue, kind] = Process::get().find_channel(fd);
    // A completion event is the first field of an async one.
    const std::size_t needed = kind == Kind::async ? sizeof(ib_uverbs_async_event_desc)
                                                   : sizeof(ib_uverbs_comp_event_desc);
    require(size >= needed, "the buffer is too small for an event");
    const std::optional<Event> event = queue->take();
    if (!event) return 0;
    const ib_uverbs_async_event_desc description{event->element, event->type};
    std::memcpy(out, &description, needed);
    return static_cast<ssize_t>(needed);
  });
}

void on_close(int fd) { Process::get().on_close(fd); }

}  // namespace

const shim::Hooks shim_hooks{open_attribute, run_command, take_event, on_close};

}  // namespace verbena::provider
