#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "check/object_table.hpp"
#include "check/requests.hpp"
#include "memory/range.hpp"

namespace verbena::check {

// Set when a device is opened with --check. The checker is not called before that.
inline std::atomic<bool> is_on{false};

// Reports misuse of verbs that on real hardware would fail silently, or only much later. It uses
// only the public ibv_* structs and never calls the engine, so its lock is last in the lock order.
class Checker {
 public:
  static constexpr int fatal_status = 70;

  // Returns this process's checker. A forked child gets a new one.
  static Checker& get();

  void on_create(Record record);
  void on_create_qp(const ibv_qp& qp, bool signals_all, std::uint32_t send_depth);
  void on_modify_qp(const ibv_qp& qp, ibv_qp_state state);
  void on_bind(const ibv_mw* window, const ibv_mr* mr);
  void on_membership(const ibv_qp& qp, const ibv_gid& group, bool is_attached);
  // Reports an error and returns false if the object has already been destroyed.
  bool is_usable(const void* object, std::string_view verb, bool destroys = false);
  void before_deregistration(const ibv_mr& mr, std::string_view verb);
  void after_destroy(const void* object, std::string_view verb, int error);
  void after_close(const ibv_context* context);
  // See ObjectTable::keep.
  void keep(Registration remains);

  // Requests are recorded before they are posted, because another thread may poll the completion
  // before the post returns. `after_refusal` removes the records of those that were not posted.
  void before_post(const ibv_qp& qp, const List<ibv_send_wr>& list);
  void before_post(const void* queue, const List<ibv_recv_wr>& list);
  // `refused` is null if the whole list was posted.
  void after_post(const ibv_qp& qp, const List<ibv_send_wr>& list, const ibv_send_wr* refused);
  void after_refusal(const void* queue, const void* first_refused);
  void on_completion(const ibv_wc& completion);

  void on_changed_buffer(std::uint32_t qpn, std::uint64_t wr_id);
  // `call` is the function that is about to unmap or free the range.
  void on_release(std::string_view call, Range range);
  void on_refused_rkey(std::uint32_t rkey);
  void on_unacknowledged(const void* object, std::uint32_t events);
  void on_exit();

 private:
  Checker();

  Request describe(const void* queue, std::uint64_t wr_id, std::span<const ibv_sge> buffers);
  void judge(const void* queue, const Request& request, const ibv_wc& completion);
  template <class Visit>
  void for_each_request(Visit visit);
  void report_requests(const char* rule, const std::function<std::string()>& complaint,
                       const std::function<bool(const Request&)>& is_meant);
  std::string name_of(const void* object) const;
  std::string history_of(const void* queue, const Request& request) const;
  std::string history_of(const void* object) const;
  static std::string found_here();
  static void warn(std::string_view rule, std::string_view what, std::string_view traces);
  // Logs an error with the current call stack and `traces`. With --check=fatal it then exits.
  void report(std::string_view rule, std::string_view what, std::string_view traces) const;

  const unsigned generation_;
  const bool is_fatal_;
  // Recursive, because writing a report may unmap memory, which calls the checker again.
  std::recursive_mutex mutex_;
  ObjectTable objects_;
  std::map<const void*, Queues> queues_;
  std::map<std::uint32_t, const void*> qps_;
};

}  // namespace verbena::check
