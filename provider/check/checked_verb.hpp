#pragma once

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <tuple>
#include <type_traits>

#include "check/checker.hpp"
#include "process/verb_shape.hpp"

// With --check, each entry of the ops table is wrapped in `Checked`, so that the verbs themselves
// need not know about the checker.

namespace verbena::check {

using Objects = std::vector<const void*>;

// `record_of` makes the Record for each type of object: its name in reports, and its key if it has
// one.

inline Record named(const char* kind, const void* object) {
  return {fmt::format("{} {}", kind, object), object};
}
inline Record record_of(const ibv_pd* pd) { return named("PD", pd); }
inline Record record_of(const ibv_td* td) { return named("thread domain", td); }
inline Record record_of(const ibv_xrcd* xrcd) { return named("XRC domain", xrcd); }
inline Record record_of(const ibv_dm* dm) { return named("device memory", dm); }
inline Record record_of(const ibv_ah* ah) { return named("AH", ah); }
inline Record record_of(const ibv_srq* srq) { return named("SRQ", srq); }
inline Record record_of(const ibv_cq* cq) { return named("CQ", cq); }
inline Record record_of(const ibv_cq_ex* cq) { return named("CQ", cq); }
inline Record record_of(const ibv_qp* qp) { return {fmt::format("QP {:#x}", qp->qp_num), qp}; }
inline Record record_of(const ibv_mr* mr) {
  return {.name = fmt::format("MR {:#x}", mr->lkey), .object = mr, .key = mr->lkey};
}
inline Record record_of(const ibv_mw* mw) {
  return {.name = fmt::format("window {:#x}", mw->rkey), .object = mw, .key = mw->rkey};
}

template <class T>
concept Object = requires(T object) {
  record_of(object);
}
&&std::is_pointer_v<T>;

// Adds to `objects` every verbs object that the argument is or refers to.
template <class T>
void collect(Objects& objects, T argument) {
  const auto add_if = [&](bool is_given, const void* object) {
    if (is_given && object) objects.push_back(object);
  };
  if constexpr (Object<T> || std::is_same_v<T, ibv_context*>) {
    add_if(true, argument);
  } else if constexpr (std::is_same_v<T, ibv_qp_init_attr*>) {
    for (const void* one : Objects{argument->send_cq, argument->recv_cq, argument->srq})
      add_if(true, one);
  } else if constexpr (std::is_same_v<T, ibv_qp_init_attr_ex*>) {
    for (const void* one : Objects{argument->send_cq, argument->recv_cq, argument->srq})
      add_if(true, one);
    add_if(argument->comp_mask & IBV_QP_INIT_ATTR_PD, argument->pd);
    add_if(argument->comp_mask & IBV_QP_INIT_ATTR_XRCD, argument->xrcd);
  } else if constexpr (std::is_same_v<T, ibv_srq_init_attr_ex*>) {
    add_if(argument->comp_mask & IBV_SRQ_INIT_ATTR_PD, argument->pd);
    add_if(argument->comp_mask & IBV_SRQ_INIT_ATTR_XRCD, argument->xrcd);
    add_if(argument->comp_mask & IBV_SRQ_INIT_ATTR_CQ, argument->cq);
  } else if constexpr (std::is_same_v<T, ibv_cq_init_attr_ex*>) {
    add_if(argument->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD, argument->parent_domain);
  } else if constexpr (std::is_same_v<T, ibv_parent_domain_init_attr*>) {
    for (const void* one : Objects{argument->pd, argument->td}) add_if(true, one);
  } else if constexpr (std::is_same_v<T, ibv_mw_bind*>) {
    add_if(true, argument->bind_info.mr);
  } else if constexpr (std::is_same_v<T, ibv_qp_open_attr*>) {
    add_if(true, argument->xrcd);
  }
}

// Checks and records the send requests in `list`, and then calls `post(refused)`, which returns 0
// or an errno. If that fails, the records from `refused` onwards are removed again.
template <class Post>
int checked_post(ibv_qp* qp, ibv_send_wr* list, Post post) {
  Checker& checker = Checker::get();
  const List<ibv_send_wr> listed{list};
  for (const ibv_send_wr* wr : listed.requests) {
    const bool is_bind = wr->opcode == IBV_WR_BIND_MW;
    for (const void* named :
         Objects{qp, qp->qp_type == IBV_QPT_UD ? wr->wr.ud.ah : nullptr,
                 is_bind ? wr->bind_mw.mw : nullptr, is_bind ? wr->bind_mw.bind_info.mr : nullptr})
      if (!checker.is_usable(named, "post_send")) return EINVAL;
  }
  checker.before_post(*qp, listed);
  ibv_send_wr* refused = list;
  const int error = post(refused);
  if (list) checker.after_post(*qp, listed, error != 0 ? refused : nullptr);
  return error;
}

// Wraps a verb so that the Checker sees its arguments and its result.
template <auto verb>
struct Checked;

template <class Result, class First, class... Rest, Result (*verb)(First, Rest...)>
struct Checked<verb> {
  using Shape = provider::VerbShape<Result, First, Rest...>;
  template <class... Arguments>
  static constexpr bool is_like = Shape::template is_like<Arguments...>;
  static inline std::atomic<const char*> name{""};

  static Result call(First first, Rest... rest) try {
    Objects objects;
    collect(objects, first);
    if constexpr (Shape::creates || binds ||
                  is_like<ibv_mr*, int, ibv_pd*, void*, std::size_t, int>)
      (collect(objects, rest), ...);
    for (const void* object : objects)
      if (!Checker::get().is_usable(object, name.load(), destroys))
        return Shape::refuse(EINVAL, rest...);
    return run(objects, first, rest...);
  } catch (const std::exception&) {  // The checker has run out of memory.
    return Shape::refuse(ENOMEM, rest...);
  }

 private:
  static constexpr bool destroys = Object<First> && Shape::destroys;
  static constexpr bool binds = is_like<ibv_qp*, ibv_mw*, ibv_mw_bind*>;

  static Result run(const Objects& objects, First first, Rest... rest) {
    [[maybe_unused]] Checker& checker = Checker::get();
    [[maybe_unused]] const std::tuple arguments{rest...};
    if constexpr (Shape::posts) {
      return post(first, rest...);
    } else if constexpr (binds) {
      return bind(first, rest...);
    } else {
      if constexpr (destroys && std::is_same_v<First, ibv_mr*>)
        checker.before_deregistration(*first, name.load());
      const Result result = verb(first, rest...);
      const int error = errno;
      if constexpr (Shape::creates) {
        if (result) on_create(result, objects, first, rest...);
      } else if constexpr (destroys) {
        checker.after_destroy(first, name.load(), result);
      } else if constexpr (is_like<ibv_qp*, const ibv_gid*, std::uint16_t>) {
        const bool attaches = name.load() == std::string_view{"attach_mcast"};
        if (result == 0) checker.on_membership(*first, *std::get<0>(arguments), attaches);
      } else if constexpr (Shape::polls) {
        for (int i = 0; i < result; ++i) checker.on_completion(std::get<1>(arguments)[i]);
      } else if constexpr (is_like<ibv_qp*, ibv_qp_attr*, int>) {
        const auto [attr, mask] = arguments;
        if (result == 0 && (mask & IBV_QP_STATE)) checker.on_modify_qp(*first, attr->qp_state);
      }
      errno = error;
      return result;
    }
  }

  // The bind of a type 1 window takes a slot of the send queue, as any other request does.
  static int bind(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* wanted) {
    ibv_send_wr request{
        .wr_id = wanted->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = wanted->send_flags};
    request.bind_mw = {window, 0, wanted->bind_info};
    return checked_post(qp, &request, [&](auto& /*refused*/) { return verb(qp, window, wanted); });
  }

  template <class WorkRequest>
  static int post(First queue, WorkRequest* list, WorkRequest** bad_wr) {
    WorkRequest* bad = list;
    int error = 0;
    if constexpr (Shape::posts_sends) {
      error = checked_post(queue, list, [&](WorkRequest*& refused) {
        const int result = verb(queue, list, &refused);
        bad = refused;
        return result;
      });
    } else {
      Checker::get().before_post(queue, List<WorkRequest>{list});
      if ((error = verb(queue, list, &bad)) != 0) Checker::get().after_refusal(queue, bad);
    }
    if (error != 0 && bad_wr) *bad_wr = bad;
    return error;
  }

  static void on_create(Result made, const Objects& parents, First first, Rest... rest) {
    [[maybe_unused]] const std::tuple arguments{rest...};
    Record record = record_of(made);
    record.parents = parents;
    if constexpr (std::is_same_v<First, ibv_context*>)
      record.context = first;
    else
      record.context = first->context;
    if constexpr (is_like<ibv_pd*, void*, std::size_t, std::uint64_t, int>) {
      const auto [address, length, iova, access] = arguments;
      record.has_plain_memory = iova == reinterpret_cast<std::uintptr_t>(address) &&
                                !(access & (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_ZERO_BASED));
    }
    Checker::get().on_create(std::move(record));
    if constexpr (std::is_same_v<Result, ibv_qp*>) {
      const auto* init = std::get<0>(arguments);
      if constexpr (requires { init->sq_sig_all; })
        Checker::get().on_create_qp(*made, init->sq_sig_all != 0, init->cap.max_send_wr);
      else
        Checker::get().on_create_qp(*made, false, 0);
    }
  }
};

}  // namespace verbena::check
