// Address handles and multicast.

#include <bit>

#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* address) {
  return or_null([&] {
    auto wrapper = std::make_unique<VerbsAh>();
    wrapper->object = engine_of(pd).create_ah(VerbsPd::of(pd).object, *address);
    wrapper->handle = wrapper->object.handle().index();
    return Context::of(pd->context).adopt(std::move(wrapper));
  });
}

// A group is known by its GID alone.
int attach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t lid) {
  return or_errno([&] {
    require(!Process::get().config().is_infiniband || wire::Lid{lid} >= wire::Lid::first_multicast,
            "the LID must be multicast, from 0xc000 up");
    engine_of(qp).multicast().attach(VerbsQp::of(qp).object, std::bit_cast<wire::Gid>(*group));
  });
}

int detach_mcast(ibv_qp* qp, const ibv_gid* group, std::uint16_t /*lid*/) {
  return or_errno([&] {
    engine_of(qp).multicast().detach(*VerbsQp::of(qp).object, std::bit_cast<wire::Gid>(*group));
  });
}

}  // namespace

void add_datagram_ops(abi::OpsTable& ops) {
  add_verb<create_ah>(ops, "create_ah");
  add_verb<VerbsAh::destroy>(ops, "destroy_ah");
  add_verb<attach_mcast>(ops, "attach_mcast");
  add_verb<detach_mcast>(ops, "detach_mcast");
}

}  // namespace verbena::provider
