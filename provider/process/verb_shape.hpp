#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <tuple>

namespace verbena::provider {

// What a wrapper can tell of a verb from its type.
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

  // Fails in the way that the verb's callers expect.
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
