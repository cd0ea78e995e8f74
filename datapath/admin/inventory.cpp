#include "admin/inventory.hpp"

#include <nlohmann/json.hpp>

#include <map>

#include "objects/names.hpp"

namespace verbena {
namespace {

// An object's kind, such as "QP", and its name among the objects of that kind.
using Id = std::pair<std::string_view, std::string>;

template <class T>
Id by_index(std::string_view kind, Handle<T> handle) {
  return {kind, std::to_string(handle.index())};
}

std::string hex(auto number) { return fmt::format("{:#x}", static_cast<std::uint64_t>(number)); }

Id id_of(const Td& /*td*/, Handle<Td> handle) { return by_index("TD", handle); }
Id id_of(const Pd& /*pd*/, Handle<Pd> handle) { return by_index("PD", handle); }
Id id_of(const Xrcd& /*xrcd*/, Handle<Xrcd> handle) { return by_index("XRCD", handle); }
Id id_of(const Ah& /*ah*/, Handle<Ah> handle) { return by_index("AH", handle); }
Id id_of(const Dm& /*dm*/, Handle<Dm> handle) { return by_index("DM", handle); }
Id id_of(const Cq& /*cq*/, Handle<Cq> handle) { return by_index("CQ", handle); }
Id id_of(const Srq& /*srq*/, Handle<Srq> handle) { return by_index("SRQ", handle); }
Id id_of(const Mr& mr, Handle<Mr> /*handle*/) { return {"MR", hex(mr.key())}; }
Id id_of(const Mw& mw, Handle<Mw> /*handle*/) { return {"MW", hex(mw.first_key())}; }
Id id_of(const Qp& qp, Handle<Qp> /*handle*/) { return {"QP", hex(qp.number())}; }

// Returns a label such as "QP 0x100" for the object behind a Ref or a Dependency.
std::string label_of(const auto& reference) {
  const auto [kind, name] = id_of(*reference, reference.handle());
  return fmt::format("{} {}", kind, name);
}

std::string text_of(const CmId::End& end) {
  const std::string address = end.address.to_string();
  return fmt::format("{}:{}", end.address.is_ipv4() ? address : '[' + address + ']', end.port);
}

// Builds the JSON report of `verbena ls`, one pool at a time.
class Inventory {
 public:
  explicit Inventory(const Lanes& lanes) : lanes_{lanes} {}

  template <class T>
  void add(Pool<T>& pool) {
    std::vector<Handle<T>> handles = pool.handles();
    omitted_ += handles.size() - std::min(handles.size(), most_listed);
    handles.resize(std::min(handles.size(), most_listed));
    for (const Handle<T> handle : handles) {
      const Ref<T> object = pool.find(handle);
      if (!object) continue;
      // Leave out the reference that this loop holds.
      begin_entry(id_of(*object, handle).first, label_of(object), object.references() - 1);
      describe(object);
    }
  }

  // An ID is not pooled, and only the program holds it.
  void add(std::span<const CmId::Summary> ids) {
    omitted_ += ids.size() - std::min(ids.size(), most_listed);
    for (const CmId::Summary& id : ids.first(std::min(ids.size(), most_listed))) {
      begin_entry("CM ID", fmt::format("CM ID {}", id.handle), 1);
      add_program();
      set("state", CmId::state_names.at(static_cast<std::size_t>(id.state)));
      if (id.source.port != 0) set("source", text_of(id.source));
      if (id.destination.port != 0) set("destination", text_of(id.destination));
      if (id.qpn != wire::Qpn{}) set("qpn", id.qpn);
    }
  }

  std::string finish() {
    for (Json& entry : entries_) entry["holders"] = holders_[entry["id"].get<std::string>()];
    return Json{{"objects", std::move(entries_)}, {"omitted", omitted_}}.dump();
  }

 private:
  using Json = nlohmann::json;

  void begin_entry(std::string_view kind, std::string id, std::uint32_t references) {
    id_ = std::move(id);
    entry_ = &entries_.emplace_back();
    set("id", id_);
    set("kind", kind);
    set("references", references);
    set("depends_on", Json::array());
  }

  void set(const char* field, Json value) { (*entry_)[field] = std::move(value); }
  void add_holder(const std::string& holder, std::size_t times = 1) {
    holders_[id_].insert(holders_[id_].end(), times, holder);
  }
  void add_program(std::size_t times = 1) { add_holder("the program", times); }

  void add_dependencies(auto& object) {
    object.for_each_dependency([&](const auto& dependency) {
      if (!dependency) return;
      (*entry_)["depends_on"].push_back(label_of(dependency));
      holders_[label_of(dependency)].push_back(id_);
    });
  }

  void add_key_caches(const auto& memory) {
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane)
      if (lanes_[lane]->inspect([&](Scheduler& in) { return in.context().keys.holds(memory); }))
        add_holder(fmt::format("the key cache of lane {}", lane));
  }

  // The program holds a Ref to the objects that the data path uses, so it is listed as a holder of
  // those. For the other objects it has only a handle.

  void describe(const Ref<Td>& /*td*/) {}
  void describe(const Ref<Xrcd>& /*xrcd*/) {}
  void describe(const Ref<Pd>& pd) { add_dependencies(*pd); }

  void describe(const Ref<Ah>& ah) {
    set("destination", ah->destination.route.destination.to_string());
    add_program();
    add_dependencies(*ah);
  }

  void describe(const Ref<Dm>& dm) {
    set("length", dm->size());
    add_program();
  }

  void describe(const Ref<Mr>& mr) {
    set("address", hex(mr->attributes().range().start));
    set("length", mr->attributes().memory.length);
    set("access", name_of_rights(mr->attributes().access));
    add_key_caches(*mr);
    add_dependencies(*mr);
  }

  void describe(const Ref<Mw>& mw) {
    set("type", mw->type() == IBV_MW_TYPE_1 ? "1" : "2");
    add_key_caches(*mw);
    add_dependencies(*mw);
  }

  void describe(const Ref<Cq>& cq) {
    set("state", cq->has_failed() ? "ERR" : "OK");
    set("completions", {{"depth", cq->size()}, {"capacity", cq->capacity()}});
    add_program();
    add_dependencies(*cq);
  }

  void describe(const Ref<Srq>& srq) {
    set("receives", {{"depth", srq->size()}, {"capacity", srq->query().max_wr}});
    add_program();
    add_dependencies(*srq);
  }

  void describe(const Ref<Qp>& qp) {
    Lane& lane = *lanes_[qp->lane()];
    lane.inspect([&](Scheduler& scheduler) {
      const ibv_qp_cap cap = qp->cap();
      set("qpn", qp->number());
      set("type", name_of(qp->type()));
      set("state", name_of(qp->state()));
      set("sends", {{"depth", qp->sq().size()}, {"capacity", cap.max_send_wr}});
      if (cap.max_recv_wr != 0)
        set("receives", {{"depth", qp->rq().size()}, {"capacity", cap.max_recv_wr}});
      add_program(qp->openers());
      add_holder("a multicast group", qp.dependents());
      add_dependencies(*qp);
      if (qp->cached_srq()) holders_[label_of(qp->cached_srq())].push_back(id_);

      const std::optional<unsigned> link = scheduler.link_of(*qp);
      if (link) add_holder(fmt::format("its tasks in lane {}", qp->lane()));
      if (!link || qp->type() == IBV_QPT_UD) return;
      set("peer", {{"qpn", qp->attr().dest_qp_num},
                   {"gid", name_of(qp->attr().ah_attr)},
                   {"link", link == Links::shm_index ? "shm" : lane.network()->name()}});
    });
  }

  const Lanes& lanes_;
  Json::array_t entries_;
  std::map<std::string, std::vector<std::string>> holders_;
  std::size_t omitted_ = 0;
  // The label and the JSON entry of the object that is being described.
  std::string id_;
  Json* entry_ = nullptr;
};

}  // namespace

std::string take_inventory(Objects& objects, const Lanes& lanes,
                           std::span<const CmId::Summary> ids) {
  Inventory inventory{lanes};
  [&](auto&... pools) { (inventory.add(pools), ...); }(
      objects.tds, objects.pds, objects.xrcds, objects.dms, objects.cqs, objects.srqs, objects.qps,
      objects.mrs, objects.mws, objects.ahs);
  inventory.add(ids);
  return inventory.finish();
}

}  // namespace verbena
