#pragma once

#include <map>
#include <memory>

#include "process/descriptor.hpp"
#include "rdma_cm/id.hpp"

namespace verbena::provider::rdma_cm {

// An open /dev/infiniband/rdma_cm, which executes librdmacm's commands. It owns the IDs that those
// commands create.
class EventChannel final : public Descriptor {
 public:
  static os::Fd open();

  explicit EventChannel(Engine& engine) : engine_{engine} {}
  ~EventChannel() override;

  std::size_t write(Bytes bytes) override;

 private:
  class Command;

  void run(const Command& command);
  Id& find(std::uint32_t handle);
  void create_id(const Command& command);
  void destroy_id(const Command& command);
  bool get_event(const Command& command);
  void set_option(const rdma_ucm_set_option& request);
  void leave_group(const Command& command);
  void migrate_id(const Command& command, EventChannel& from);

  Engine& engine_;
  EventQueue events_;
  std::map<std::uint32_t, std::unique_ptr<Id>> ids_;
};

}  // namespace verbena::provider::rdma_cm
