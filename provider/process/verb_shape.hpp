#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <tuple>

namespace verbena::provider {

// Classifies a verb by its signature, for the templates that wrap verbs.
template <class Result, class First, class... Rest>
struct VerbShape {
  template <class... Arguments>
  static constexpr bool is_like =
      std::is_same_v<std::tuple<First, Rest...>, std::tuple<Arguments...>>;
  static constexpr bool creates = std::is_pointer_v<Result>;
  static constexpr bool destroys = !creates && sizeof...(Rest) == 0;
  static constexpr bool polls = is_like<ibv_cq*, int, ibv_wc*>;
  static constexpr bool posts_sends = is_like<ibv_qp*, ibv_send_wr*, ibv_send_wr**>;
  static constexpr bool posts_receives = is_like<First, ibv_recv_wr*, ibv_recv_wr**>;
  static constexpr bool posts = posts_sends || posts_receives;
  static constexpr bool is_on_data_path = posts || polls;

  // Reports `error` by this verb's convention: sets errno and any `*bad_wr`, and returns null from
  // a create verb, the negated error from poll_cq, or else the error itself.
  static Result refuse(int error, [[maybe_unused]] Rest... rest) {
    errno = error;
    if constexpr (posts)
      if (const auto [list, bad_wr] = std::tuple{rest...}; bad_wr) *bad_wr = list;
    if constexpr (creates)
      return nullptr;
    else
      return polls ? -error : error;
  }
};

}  // namespace verbena::provider
