// The test transfer that `verbena doctor` runs. It is an ordinary verbs program, with one QP that
// sends an RDMA WRITE to itself.

#include <infiniband/verbs.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <numeric>
#include <string_view>
#include <system_error>
#include <vector>

namespace {

void check(int error, const char* verb) {
  if (error != 0) throw std::system_error{error, std::generic_category(), verb};
}

template <class T, class Destroy>
auto own(T* object, Destroy* destroy, const char* verb) {
  if (!object) throw std::system_error{errno, std::generic_category(), verb};
  return std::unique_ptr<T, Destroy*>{object, destroy};
}

auto open_device() {
  const auto list = own(ibv_get_device_list(nullptr), ibv_free_device_list, "ibv_get_device_list");
  for (ibv_device** device = list.get(); *device; ++device)
    if (std::string_view{(*device)->name} == "verbena0")
      return own(ibv_open_device(*device), ibv_close_device, "ibv_open_device");
  throw std::runtime_error{"libibverbs does not list verbena0"};
}

void connect_to_itself(ibv_qp* qp) {
  ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                   .dest_qp_num = qp->qp_num,
                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                   .ah_attr = {.is_global = 1, .port_num = 1},
                   .port_num = 1,
                   .timeout = 14,
                   .retry_cnt = 7};
  check(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) != 0 ? errno : 0, "ibv_query_gid");
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

void transfer() {
  constexpr std::uint32_t size = 1 << 20;
  std::vector<std::uint32_t> memory(std::size_t{2} * size / sizeof(std::uint32_t));
  const auto middle = memory.begin() + std::ssize(memory) / 2;
  std::iota(memory.begin(), middle, 1);
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());

  const auto context = open_device();
  const auto pd = own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
  const auto cq =
      own(ibv_create_cq(context.get(), 1, nullptr, nullptr, 0), ibv_destroy_cq, "ibv_create_cq");
  // NOLINTNEXTLINE(readability-redundant-parentheses): they bypass the macro of that name.
  const auto mr = own((ibv_reg_mr)(pd.get(), memory.data(), std::size_t{2} * size,
                                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
                      ibv_dereg_mr, "ibv_reg_mr");
  ibv_qp_init_attr wanted{.send_cq = cq.get(),
                          .recv_cq = cq.get(),
                          .cap = {1, 1, 1, 1},
                          .qp_type = IBV_QPT_RC,
                          .sq_sig_all = 1};
  const auto qp = own(ibv_create_qp(pd.get(), &wanted), ibv_destroy_qp, "ibv_create_qp");
  connect_to_itself(qp.get());

  ibv_sge source{address, size, mr->lkey};
  ibv_send_wr request{.sg_list = &source,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .wr = {.rdma = {address + size, mr->rkey}}};
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(qp.get(), &request, &refused), "ibv_post_send");

  ibv_wc completion{.status = IBV_WC_RESP_TIMEOUT_ERR};
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{30};
  while (ibv_poll_cq(cq.get(), 1, &completion) == 0 && std::chrono::steady_clock::now() < limit)
    continue;
  if (completion.status != IBV_WC_SUCCESS)
    throw std::runtime_error{ibv_wc_status_str(completion.status)};
  if (!std::equal(memory.begin(), middle, middle)) throw std::runtime_error{"the data has changed"};
}

}  // namespace

int main() try {
  transfer();
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s; `verbena doctor --log warn` may say why\n", error.what());
  return 1;
}
