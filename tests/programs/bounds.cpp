// Tries the arguments of the verbs and of rdma_cm at and around their bounds, and prints each
// answer on a line. It runs on any RoCE device whose GID 1 is an IPv4 address, so that the answers
// of two devices can be compared.

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "config/errno_names.hpp"
#include "objects/names.hpp"
#include "support/cm.hpp"
#include "support/loopback.hpp"

namespace {

using namespace verbena;
using namespace verbena::test;
using fmt::format;

void say(std::string_view what, int error) {
  fmt::print("{}: {}\n", what, error == 0 ? "ok" : errno_name(std::abs(error)));
}

// Any new object is destroyed.
template <class T>
void say(std::string_view what, T* object) {
  const int error = errno;
  say(what, Owned<T>{object} ? 0 : error);
}

// The limits differ between devices, so the values near them go by name.
std::array<std::pair<const char*, int>, 5> around(int limit) {
  return {{{"-1", -1}, {"0", 0}, {"1", 1}, {"limit", limit}, {"limit + 1", limit + 1}}};
}

class Bounds : OpenDevice {
 public:
  Bounds() { check(ibv_query_device(context.get(), &device_), "ibv_query_device"); }

  void queries() const {
    ibv_port_attr port{};
    for (const std::uint8_t number : Image{0, 2, 1})
      say(format("query_port {}", number), ibv_query_port(context.get(), number, &port));
    ibv_gid_entry entry{};
    for (const auto& [name, index] : around(port.gid_tbl_len - 1))
      say(format("query_gid_ex {}", name), ibv_query_gid_ex(context.get(), 1, index, &entry, 0));
  }

  void cqs() const {
    for (const auto& [name, size] : around(device_.max_cqe)) {
      say(format("create_cq cqe {}", name),
          ibv_create_cq(context.get(), size, nullptr, nullptr, 0));
      say(format("resize_cq {}", name), ibv_resize_cq(new_cq().get(), size));
    }
    for (const auto& [name, vector] : around(context->num_comp_vectors - 1))
      if (std::string_view{name} != "1")
        say(format("create_cq vector {}", name),
            ibv_create_cq(context.get(), 1, nullptr, nullptr, vector));
  }

  void srqs() const {
    const auto create = [&](int depth, int sges, int limit = 0) {
      ibv_srq_init_attr init{.attr = {static_cast<unsigned>(depth), static_cast<unsigned>(sges),
                                      static_cast<unsigned>(limit)}};
      return ibv_create_srq(pd.get(), &init);
    };
    for (const auto& [name, sges] : around(device_.max_srq_sge))
      say(format("create_srq max_sge {}", name), create(1, sges));
    for (const auto& [name, value] : around(device_.max_srq_wr)) {
      say(format("create_srq max_wr {}", name), create(value, 1));
      ibv_srq_attr attr{.max_wr = static_cast<unsigned>(value)};
      say(format("modify_srq max_wr {}", name),
          ibv_modify_srq(own(create(4, 1), "srq").get(), &attr, IBV_SRQ_MAX_WR));
    }
    const auto srq = own(create(7, 1, 1000), "ibv_create_srq");
    ibv_srq_attr attr{};
    check(ibv_query_srq(srq.get(), &attr), "ibv_query_srq");
    for (const auto& [name, limit] : around(static_cast<int>(attr.max_wr))) {
      attr.srq_limit = limit;
      say(format("modify_srq srq_limit {}", name), ibv_modify_srq(srq.get(), &attr, IBV_SRQ_LIMIT));
    }
    say("modify_srq no mask", ibv_modify_srq(srq.get(), &attr, 0));
  }

  void memory() const {
    constexpr std::size_t page = 4096;
    auto* pages = static_cast<char*>(
        mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages + page, page, PROT_READ);
    mprotect(pages + 2 * page, page, PROT_NONE);
    const auto reg = [&](std::string_view what, char* start, std::size_t length, unsigned access,
                         std::uint64_t shift = 0) {
      say(format("reg_mr {}", what),
          ibv_reg_mr_iova2(pd.get(), start, length, reinterpret_cast<std::uintptr_t>(start) + shift,
                           access));
    };
    for (const int bit : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 19, 20, 29, 30, 31}) {
      reg(format("access bit {} alone", bit), pages, page, 1U << bit);
      reg(format("access bit {} with local write", bit), pages, page, 1U << bit | 1);
    }
    reg("length 0 at the start of a page", pages, 0, 1);
    reg("length 0 inside a page", pages + 8, 0, 1);
    reg("length 0 at null", nullptr, 0, 1);
    reg("at null", nullptr, 1, 1);
    reg("wrapping", pages, ~0UL, 1);
    reg("read-only page to read", pages + page, page, IBV_ACCESS_REMOTE_READ);
    reg("read-only page to write", pages + page, page, 1);
    reg("read-only page to bind", pages + page, page, IBV_ACCESS_MW_BIND);
    reg("forbidden page", pages + 2 * page, 1, 0);
    reg("iova a page off", pages, 1, 1, page);
    reg("iova a byte off", pages, 1, 1, 1);
    for (const int type : {0, 1, 2, 3})
      say(format("alloc_mw type {}", type), ibv_alloc_mw(pd.get(), static_cast<ibv_mw_type>(type)));
  }

  void new_qps() const {
    const auto create = [&](std::string_view what, auto change) {
      ibv_qp_init_attr init = plain_request(IBV_QPT_RC);
      change(init);
      say(format("create_qp {}", what), ibv_create_qp(pd.get(), &init));
    };
    const auto sizes = [&](const char* field, std::uint32_t ibv_qp_cap::*member, int limit) {
      for (const auto& one : around(limit))
        create(format("{} {}", field, one.first),
               [&](auto& init) { init.cap.*member = one.second; });
    };
    sizes("max_send_wr", &ibv_qp_cap::max_send_wr, device_.max_qp_wr);
    sizes("max_recv_wr", &ibv_qp_cap::max_recv_wr, device_.max_qp_wr);
    sizes("max_send_sge", &ibv_qp_cap::max_send_sge, device_.max_sge);
    sizes("max_recv_sge", &ibv_qp_cap::max_recv_sge, device_.max_sge);
    sizes("max_inline_data", &ibv_qp_cap::max_inline_data, 512);
    for (const int type : {0, 1, 2, 3, 4, 5, 8})
      create(format("type {}", type),
             [&](auto& init) { init.qp_type = static_cast<ibv_qp_type>(type); });
  }

  void transitions(ibv_qp_type type) const {
    for (const ibv_qp_state from :
         {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR})
      for (int to = IBV_QPS_RESET; to <= IBV_QPS_UNKNOWN; ++to)
        transition(type, from, static_cast<ibv_qp_state>(to));
  }

  // This also finds the attributes that the transition needs, and those that it takes.
  void transition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) const {
    const int usual = to == from + 1 ? mask_for(type, to) : IBV_QP_STATE;
    const auto attempt = [&](int mask) {
      ibv_qp_attr attr = usual_attributes();
      attr.cur_qp_state = from;
      return move_to(qp_in(from, type).get(), to, attr, mask);
    };
    const std::string what =
        format("modify_qp {} {} to {}", name_of(type), name_of(from), name_of(to));
    const int error = attempt(usual);
    say(what, error);
    if (error != 0) return;
    unsigned needs = 0;
    unsigned takes = 0;
    for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
      const bool works = attempt(usual ^ bit) == 0;
      if ((usual & bit) && !works) needs |= bit;
      if (!(usual & bit) && works) takes |= bit;
    }
    if (needs != 0) fmt::print("{} needs: {}\n", what, name_of_attributes(needs));
    if (takes != 0) fmt::print("{} takes: {}\n", what, name_of_attributes(takes));
  }

  void attributes() const {
    using Attr = ibv_qp_attr;
    const auto values = [&](const char* name, ibv_qp_state to, auto member,
                            std::initializer_list<unsigned> list, int more = 0) {
      for (const unsigned value : list) {
        Attr attr = usual_attributes();
        attr.*member = static_cast<std::remove_reference_t<decltype(attr.*member)>>(value);
        say(format("modify_qp {} {:#x}", name, value),
            move_to(qp_in(static_cast<ibv_qp_state>(to - 1)).get(), to, attr,
                    mask_for(IBV_QPT_RC, to) | more));
      }
    };
    values("pkey_index", IBV_QPS_INIT, &Attr::pkey_index, {1, 0xffff});
    values("port_num", IBV_QPS_INIT, &Attr::port_num, {0, 2});
    values("qp_access_flags", IBV_QPS_INIT, &Attr::qp_access_flags,
           {0, 0x1f, 0x20, 0x40, 0x80, 0x300, 0x400, 1 << 20});
    values("path_mtu", IBV_QPS_RTR, &Attr::path_mtu, {0, 1, 5, 6});
    values("dest_qp_num", IBV_QPS_RTR, &Attr::dest_qp_num, {0, 1, 0xffffff, 0x1000000});
    values("rq_psn", IBV_QPS_RTR, &Attr::rq_psn, {0xffffff, 0x1000000});
    values("max_dest_rd_atomic", IBV_QPS_RTR, &Attr::max_dest_rd_atomic, {0, 128, 129, 255});
    values("min_rnr_timer", IBV_QPS_RTR, &Attr::min_rnr_timer, {0, 31, 32, 255});
    values("alt_port_num", IBV_QPS_RTR, &Attr::alt_port_num, {1}, IBV_QP_ALT_PATH);
    values("sq_psn", IBV_QPS_RTS, &Attr::sq_psn, {0xffffff, 0x1000000});
    values("timeout", IBV_QPS_RTS, &Attr::timeout, {0, 31, 32});
    values("retry_cnt", IBV_QPS_RTS, &Attr::retry_cnt, {0, 8, 255});
    values("rnr_retry", IBV_QPS_RTS, &Attr::rnr_retry, {0, 8, 255});
    values("max_rd_atomic", IBV_QPS_RTS, &Attr::max_rd_atomic, {0, 128, 129});
    values("path_mig_state", IBV_QPS_RTS, &Attr::path_mig_state, {0, 1, 2}, IBV_QP_PATH_MIG_STATE);
    values("cur_qp_state", IBV_QPS_RTS, &Attr::cur_qp_state, {IBV_QPS_INIT, IBV_QPS_RTS},
           IBV_QP_CUR_STATE);
  }

  void addresses() const {
    const auto both = [&](const char* what, auto change) {
      ibv_qp_attr attr = usual_attributes();
      change(attr.ah_attr);
      say(format("address for an AH, {}", what), ibv_create_ah(pd.get(), &attr.ah_attr));
      say(format("address for a QP, {}", what),
          move_to(qp_in(IBV_QPS_INIT).get(), IBV_QPS_RTR, attr, to_rtr));
    };
    both("port 0", [](auto& one) { one.port_num = 0; });
    both("port 2", [](auto& one) { one.port_num = 2; });
    both("no GRH", [](auto& one) { one.is_global = 0; });
    both("unused sgid_index", [](auto& one) { one.grh.sgid_index = 15; });
    both("sgid_index of the other family", [](auto& one) { one.grh.sgid_index = 0; });
    both("no dgid", [](auto& one) { one.grh.dgid = {}; });
    both("hop_limit 0", [](auto& one) { one.grh.hop_limit = 0; });
    both("flow_label of 32 bits", [](auto& one) { one.grh.flow_label = ~0U; });
    both("traffic_class 255", [](auto& one) { one.grh.traffic_class = 255; });
    both("sl 16", [](auto& one) { one.sl = 16; });
    both("static_rate 255", [](auto& one) { one.static_rate = 255; });
    both("a dlid", [](auto& one) { one.dlid = 0xc001; });
  }

  void posts() const {
    std::array<ibv_sge, 3> sges{memory_.sge(0, 1), memory_.sge(1, 1), memory_.sge(2, 1)};
    for (const ibv_qp_state state :
         {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR}) {
      ibv_recv_wr receive{.sg_list = sges.data(), .num_sge = 1};
      ibv_recv_wr* bad_receive = nullptr;
      say(format("post_recv in {}", name_of(state)),
          ibv_post_recv(qp_in(state).get(), &receive, &bad_receive));
      ibv_send_wr* bad = nullptr;
      say(format("post_send in {}", name_of(state)),
          ibv_post_send(qp_in(state).get(), send(sges[0]).get(), &bad));
    }
    for (const int count : {0, 2, 3}) {
      ibv_recv_wr receive{.sg_list = sges.data(), .num_sge = count};
      ibv_recv_wr* bad_receive = nullptr;
      say(format("post_recv num_sge {} of 2", count),
          ibv_post_recv(qp_in(IBV_QPS_RTS).get(), &receive, &bad_receive));
    }
    const Remote target{memory_.address(), memory_.mr->rkey};
    run("num_sge 0", {IBV_WR_RDMA_WRITE, {}});
    run("num_sge 3 of 2", {IBV_WR_RDMA_WRITE, {sges.begin(), sges.end()}, target});
    run("inline at the limit",
        write(memory_.sge(0, 32), target).flags(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
    run("inline past the limit",
        write(memory_.sge(0, 33), target).flags(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
    run("an unknown flag", write(sges[0], target).flags(IBV_SEND_SIGNALED | 1 << 10));
    run("a bad lkey", write({memory_.address(), 1, 1}, target));
    run("a bad rkey", write(sges[0], {target.address, 1}));
    run("no bytes with bad keys", write({0, 0, 1}, {0, 1}));
    run("a byte past the local MR", write(memory_.sge(4095, 2), target));
    run("a byte past the remote MR", read(memory_.sge(0, 2), {target.address + 4095, target.rkey}));
    run("an atomic of 4 bytes", fetch_add(memory_.sge(0, 4), target, 1));
    run("an atomic of 16 bytes", fetch_add(memory_.sge(0, 16), target, 1));
    run("an atomic that is not aligned",
        fetch_add(memory_.sge(0, 8), {target.address + 4, target.rkey}, 1));
  }

  void groups_and_destroys() const {
    const ibv_gid group{{0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
    const ibv_gid own_gid = usual_attributes().ah_attr.grh.dgid;
    const auto qp = qp_in(IBV_QPS_RTS, IBV_QPT_UD);
    say("attach_mcast an RC QP", ibv_attach_mcast(qp_in(IBV_QPS_RTS).get(), &group, 0));
    say("attach_mcast a unicast GID", ibv_attach_mcast(qp.get(), &own_gid, 0));
    say("detach_mcast before", ibv_detach_mcast(qp.get(), &group, 0));
    say("attach_mcast", ibv_attach_mcast(qp.get(), &group, 0));
    say("attach_mcast again", ibv_attach_mcast(qp.get(), &group, 0));
    say("destroy_qp in a group", ibv_destroy_qp(qp.get()));
    say("detach_mcast", ibv_detach_mcast(qp.get(), &group, 0));
    say("detach_mcast again", ibv_detach_mcast(qp.get(), &group, 0));
    say("destroy_cq in use", ibv_destroy_cq(cq_.get()));
    say("dealloc_pd in use", ibv_dealloc_pd(pd.get()));
  }

  std::string own_ip() const {
    std::array<char, INET_ADDRSTRLEN> text{};
    const ibv_gid gid = usual_attributes().ah_attr.grh.dgid;
    return inet_ntop(AF_INET, &gid.raw[12], text.data(), text.size());
  }

 private:
  Owned<ibv_cq> new_cq() const {
    return own(ibv_create_cq(context.get(), 16, nullptr, nullptr, 0), "ibv_create_cq");
  }
  ibv_qp_init_attr plain_request(ibv_qp_type type) const {
    return {.send_cq = cq_.get(), .recv_cq = cq_.get(), .cap = {2, 2, 2, 2, 32}, .qp_type = type};
  }
  ibv_qp_attr usual_attributes(std::uint32_t peer = 0x123456) const {
    Address address{.qpn = peer};
    ibv_query_gid(context.get(), 1, 1, &address.gid);
    ibv_qp_attr attr = connection_to(address);
    attr.alt_ah_attr = attr.ah_attr;
    return attr;
  }
  static int mask_for(ibv_qp_type type, ibv_qp_state to) {
    constexpr int only_rc = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
                            (to_rts & ~(IBV_QP_STATE | IBV_QP_SQ_PSN));
    if (to < IBV_QPS_INIT || to > IBV_QPS_RTS) return IBV_QP_STATE;
    const int mask = std::array{to_init, to_rtr, to_rts}.at(to - IBV_QPS_INIT);
    if (type != IBV_QPT_UD) return type == IBV_QPT_RC ? mask : mask & ~only_rc;
    if (to == IBV_QPS_INIT) return (mask & ~IBV_QP_ACCESS_FLAGS) | IBV_QP_QKEY;
    return mask & (IBV_QP_STATE | IBV_QP_SQ_PSN);
  }
  Owned<ibv_qp> new_qp(ibv_qp_type type = IBV_QPT_RC) const {
    ibv_qp_init_attr init = plain_request(type);
    return own(ibv_create_qp(pd.get(), &init), "ibv_create_qp");
  }
  void advance(ibv_qp* qp, ibv_qp_state wanted, const ibv_qp* peer) const {
    const ibv_qp_attr attr = usual_attributes(peer->qp_num);
    for (const ibv_qp_state state :
         {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR}) {
      if (state > wanted) return;
      check(move_to(qp, state, attr, mask_for(qp->qp_type, state)), "ibv_modify_qp");
      // rxe drains even an empty send queue in the background.
      for (int tries = 0; tries < 1000 && state == IBV_QPS_SQD && query(qp).sq_draining; ++tries)
        usleep(1000);
    }
  }
  // The QP is connected to itself.
  Owned<ibv_qp> qp_in(ibv_qp_state wanted, ibv_qp_type type = IBV_QPT_RC) const {
    auto qp = new_qp(type);
    advance(qp.get(), wanted, qp.get());
    return qp;
  }
  void run(const char* what, Request request) const {
    const auto qp = new_qp();
    const auto peer = new_qp();
    advance(qp.get(), IBV_QPS_RTS, peer.get());
    advance(peer.get(), IBV_QPS_RTS, qp.get());
    for (ibv_wc old{}; ibv_poll_cq(cq_.get(), 1, &old) > 0;) continue;
    ibv_send_wr* bad = nullptr;
    if (const int error = ibv_post_send(qp.get(), request.get(), &bad))
      return say(format("post_send {}", what), error);
    fmt::print("post_send {}: {}\n", what, ibv_wc_status_str(next_completion(cq_.get()).status));
  }

  ibv_device_attr device_{};
  const Owned<ibv_cq> cq_ = new_cq();
  const Region memory_{pd.get(), 4096};
};

void cm_ports(const std::string& own_ip) {
  const CmChannel channel;
  const std::array<std::pair<const char*, std::string>, 4> addresses{
      {{"its own", own_ip}, {"0.0.0.0", "0.0.0.0"}, {"127.0.0.1", "127.0.0.1"}, {"::", "::"}}};
  for (const auto& [first_name, first] : addresses) {
    const CmId holder{channel};
    holder.listen({first, 0});
    for (const auto& [name, second] : addresses)
      say(format("rdma_bind_addr to {} beside {}", name, first_name),
          cm_errno(rdma_bind_addr(CmId{channel}.get(), IpAddress{second, holder.port()}.get())));
  }
  say("rdma_bind_addr to another host",
      cm_errno(rdma_bind_addr(CmId{channel}.get(), IpAddress{"198.19.0.9", 0}.get())));
}

void cm_steps(const std::string& own_ip) {
  const CmChannel channel;
  const auto step = [](std::string_view what, int result) { say(what, cm_errno(result)); };
  for (const int backlog : {-1, 0, 1 << 20}) {
    const CmId listener{channel};
    step(format("rdma_listen backlog {}", backlog), rdma_listen(listener.get(), backlog));
    step(format("rdma_listen backlog {} again", backlog), rdma_listen(listener.get(), backlog));
  }
  const CmId id{channel};
  for (int name = 0; name <= 4; ++name) {
    for (const std::size_t size : {1, 4}) {
      int value = 32;
      step(format("rdma_set_option {} of {} bytes", name, size),
           rdma_set_option(CmId{channel}.get(), RDMA_OPTION_ID, name, &value, size));
    }
  }
  IpAddress peer{own_ip, 7471};
  rdma_conn_param parameters{.qp_num = 0x123456};
  step("rdma_bind_addr", rdma_bind_addr(id.get(), IpAddress{own_ip, 0}.get()));
  step("rdma_resolve_route too early", rdma_resolve_route(id.get(), 1000));
  step("rdma_resolve_addr timeout 0", rdma_resolve_addr(id.get(), nullptr, peer.get(), 0));
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  step("rdma_resolve_addr again", rdma_resolve_addr(id.get(), nullptr, peer.get(), 1000));
  step("rdma_disconnect too early", rdma_disconnect(id.get()));
  step("rdma_connect too early", rdma_connect(id.get(), &parameters));
  step("rdma_resolve_route timeout 0", rdma_resolve_route(id.get(), 0));
  step("rdma_resolve_route timeout -1", rdma_resolve_route(id.get(), -1));
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  fmt::print("the flow label, less 31 times the source port: {}\n",
             (ntohl(id->route.path_rec->flow_label) - 31U * id.port()) & 0xfffff);
  step("rdma_accept without a request", rdma_accept(id.get(), &parameters));
  step("rdma_reject without a request", rdma_reject(id.get(), nullptr, 0));
  step("rdma_listen after resolving", rdma_listen(id.get(), 1));
  const Image data(57);
  parameters = {.private_data = data.data(), .private_data_len = 57};
  step("rdma_connect with 57 bytes", rdma_connect(id.get(), &parameters));
}

}  // namespace

int main() try {
  (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A crash must not hide how far it got.
  const Bounds bounds;
  bounds.queries();
  bounds.cqs();
  bounds.srqs();
  bounds.memory();
  bounds.new_qps();
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) bounds.transitions(type);
  bounds.attributes();
  bounds.addresses();
  bounds.posts();
  bounds.groups_and_destroys();
  cm_ports(bounds.own_ip());
  cm_steps(bounds.own_ip());
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "bounds: %s\n", error.what());
  return 1;
}
