#include "admin/resources.hpp"

namespace verbena {
namespace {

using Kind = Resource::Kind;

// Takes from each of an object's parents what the listing shows of it.
struct Parents {
  void operator()(const Dependency<Pd>& pd) const {
    if (!pd) return;
    resource.pd = pd.handle().index();
    resource.device = pd->context().device;
  }
  void operator()(const Dependency<Xrcd>& xrcd) const {
    if (xrcd) resource.device = xrcd->context.device;
  }
  void operator()(const Dependency<Cq>& cq) const {
    if (cq) resource.cq = cq.handle().index();
  }
  void operator()(const Dependency<Srq>& srq) const {
    if (srq) resource.srq = srq.handle().index();
  }
  void operator()(const Dependency<Dm>& /*dm*/) const {}

  Resource& resource;
};

template <class T>
Resource start_of(Kind kind, const Ref<T>& object, ContextId context = {}) {
  return {.kind = kind,
          .device = context.device,
          .number = object.handle().index(),
          .context = context.number,
          .users = object.dependents()};
}

Resource resource_of(const Ref<ContextId>& id) { return start_of(Kind::context, id, *id); }
Resource resource_of(const Ref<Pd>& pd) { return start_of(Kind::pd, pd, pd->context()); }

Resource resource_of(const Ref<Cq>& cq) {
  Resource resource = start_of(Kind::cq, cq, cq->context());
  resource.size = cq->capacity();
  return resource;
}

Resource resource_of(const Ref<Mr>& mr) {
  Resource resource = start_of(Kind::mr, mr);
  mr->for_each_dependency(Parents{resource});
  resource.size = mr->attributes().memory.length;
  return resource;
}

Resource resource_of(const Ref<Srq>& srq) {
  Resource resource = start_of(Kind::srq, srq);
  srq->for_each_dependency(Parents{resource});
  resource.type = srq->domain() ? IBV_SRQT_XRC : IBV_SRQT_BASIC;
  return resource;
}

Resource resource_of(const Qp& qp, const ibv_qp_attr& attr) {
  Resource resource{.kind = Kind::qp,
                    .type = static_cast<std::uint8_t>(qp.type()),
                    .state = static_cast<std::uint8_t>(attr.qp_state),
                    .number = static_cast<std::uint32_t>(qp.number()),
                    .port = attr.port_num,
                    .qpn = attr.dest_qp_num,
                    .rq_psn = attr.rq_psn,
                    .sq_psn = attr.sq_psn};
  qp.for_each_dependency(Parents{resource});
  return resource;
}

ibv_qp_type qp_type_of(wire::Service service) {
  if (service == wire::Service::xrc) return IBV_QPT_XRC_SEND;
  if (service == wire::Service::ud) return IBV_QPT_UD;
  return service == wire::Service::uc ? IBV_QPT_UC : IBV_QPT_RC;
}

Resource resource_of(const CmId::Summary& id) {
  return {.kind = Kind::cm_id,
          .type = static_cast<std::uint8_t>(qp_type_of(id.transport)),
          .state = static_cast<std::uint8_t>(id.state),
          .number = id.handle,
          .port = id.has_device ? only_port : 0U,
          .qpn = static_cast<std::uint32_t>(id.qpn),
          .port_space = static_cast<std::uint32_t>(id.space),
          .source_port = id.source.port,
          .destination_port = id.destination.port,
          .source = id.source.address,
          .destination = id.destination.address};
}

}  // namespace

std::vector<Resource> list_resources(Objects& objects, const Lanes& lanes,
                                     std::span<const CmId::Summary> ids) {
  std::vector<Resource> resources;
  const auto add = [&](auto& pool) {
    for (const auto handle : pool.handles())
      if (const auto object = pool.find(handle)) resources.push_back(resource_of(object));
  };
  add(objects.contexts);
  add(objects.pds);
  add(objects.cqs);
  add(objects.mrs);
  add(objects.srqs);
  for (const Handle<Qp> handle : objects.qps.handles())
    if (const Ref<Qp> qp = objects.qps.find(handle))
      resources.push_back(lanes[qp->lane()]->inspect(
          [&](Scheduler& scheduler) { return resource_of(*qp, scheduler.query(*qp)); }));
  for (const CmId::Summary& id : ids) resources.push_back(resource_of(id));
  return resources;
}

}  // namespace verbena
