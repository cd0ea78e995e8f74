// Creates and destroys objects at random, and checks them against a model of their dependencies.

#include <rapidcheck.h>

#include <functional>
#include <list>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

enum class Kind : std::uint8_t {
  pd,
  parent_domain,
  cq,
  xrcd,
  mr,
  mw,
  ah,
  srq,
  xrc_srq,
  qp,
  xrc_qp,
  count
};

class Graph {
 public:
  // Creates an object of this kind, unless an object that it depends on is missing.
  void create(Kind kind, unsigned choice) {
    choice_ = choice;
    needs_.clear();
    auto* pd = kind == Kind::pd || kind == Kind::cq || kind == Kind::xrcd || kind == Kind::xrc_qp
                   ? nullptr
                   : need<ibv_pd>(choice % 4 == 0 ? Kind::parent_domain : Kind::pd);
    auto* cq = kind == Kind::qp || kind == Kind::xrc_srq ? need<ibv_cq>(Kind::cq) : nullptr;
    auto* xrcd =
        kind == Kind::xrc_qp || kind == Kind::xrc_srq ? need<ibv_xrcd>(Kind::xrcd) : nullptr;
    auto* srq = kind == Kind::qp && choice % 3 == 0 ? need<ibv_srq>(Kind::srq) : nullptr;
    if (std::ranges::count(needs_, nullptr) != 0) return;

    ibv_context* context = context_.get();
    ibv_parent_domain_init_attr parent{pd};
    switch (kind) {
      case Kind::pd: return add(kind, ibv_alloc_pd(context), ibv_dealloc_pd);
      case Kind::parent_domain:
        return add(kind, ibv_alloc_parent_domain(context, &parent), ibv_dealloc_pd);
      case Kind::cq:
        return add(kind, ibv_create_cq(context, 1, nullptr, nullptr, 0), ibv_destroy_cq);
      case Kind::xrcd: return add(kind, open_xrcd(context), ibv_close_xrcd);
      case Kind::mr: return add(kind, ibv_reg_mr(pd, &choice_, sizeof choice_, 0), ibv_dereg_mr);
      case Kind::mw: return add(kind, ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw);
      case Kind::ah: return add(kind, create_ah(pd, {{0xff, 0x0e, 1}}).release(), ibv_destroy_ah);
      case Kind::srq: return add(kind, create_srq(pd, 1).release(), ibv_destroy_srq);
      case Kind::xrc_srq: return add(kind, create_xrc_srq(pd, xrcd, cq).release(), ibv_destroy_srq);
      case Kind::qp:
        return add(kind, create_qp(qp_request(pd, cq, IBV_QPT_UD, srq)).release(), ibv_destroy_qp);
      default: return add(kind, create_xrc_receive_qp(xrcd).release(), ibv_destroy_qp);
    }
  }

  void destroy(unsigned choice) {
    if (vertices_.empty()) return;
    const auto victim = std::next(vertices_.begin(), static_cast<long>(choice % vertices_.size()));
    const bool has_dependents = std::ranges::any_of(vertices_, [&](const Vertex& one) {
      return std::ranges::count(one.needs, victim->object) != 0;
    });
    RC_ASSERT(victim->destroy() == (has_dependents ? EBUSY : 0));
    if (!has_dependents) vertices_.erase(victim);
  }

 private:
  struct Vertex {
    Kind kind;
    void* object;
    std::vector<void*> needs;
    std::function<int()> destroy;
  };

  template <class T>
  T* need(Kind kind) {
    std::vector<void*> candidates;
    for (const Vertex& one : vertices_)
      if (one.kind == kind) candidates.push_back(one.object);
    needs_.push_back(candidates.empty() ? nullptr : candidates[choice_ % candidates.size()]);
    return static_cast<T*>(needs_.back());
  }

  template <class T>
  void add(Kind kind, T* object, int (*verb)(T*)) {
    RC_ASSERT(object != nullptr);
    vertices_.push_back({kind, object, needs_, [=] { return verb(object); }});
  }

  Owned<ibv_context> context_ = open_device();  // Closing it destroys what is left.
  std::list<Vertex> vertices_;
  std::vector<void*> needs_;
  unsigned choice_ = 0;
};

TEST(LifetimeModel, AnObjectIsBusyExactlyWhileAnotherDependsOnIt) {
  const OpenDevice keeps_the_engine_between_trials;
  EXPECT_TRUE(rc::check([] {
    constexpr auto kinds = static_cast<unsigned>(Kind::count);
    const auto any_number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 16));
    Graph graph;
    for (const unsigned step : *rc::gen::container<std::vector<unsigned>>(any_number)) {
      if (step % 16 < kinds)
        graph.create(static_cast<Kind>(step % 16), step / 16);
      else
        graph.destroy(step / 16);
    }
  }));
}

}  // namespace
}  // namespace verbena::test
