#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace verbena::test {

using Image = std::vector<std::uint8_t>;

// Byte i is i mod 251, so a misplaced packet shows.
inline Image pattern(std::size_t size) {
  Image image(size);
  for (std::size_t i = 0; i < size; ++i) image[i] = static_cast<std::uint8_t>(i % 251);
  return image;
}

struct Remote {
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
};

// A send request that owns its SGE list. It is signaled, unless `flags` says otherwise.
class Request {
 public:
  Request(ibv_wr_opcode opcode, std::vector<ibv_sge> sges, Remote remote = {})
      : sges_{std::move(sges)} {
    wr_.opcode = opcode;
    wr_.send_flags = IBV_SEND_SIGNALED;
    wr_.wr.rdma = {remote.address, remote.rkey};
  }

  template <class Change>
  Request with(Change change) && {
    change(wr_);
    return std::move(*this);
  }
  Request id(std::uint64_t id) && {
    wr_.wr_id = id;
    return std::move(*this);
  }
  Request flags(unsigned flags) && {
    wr_.send_flags = flags;
    return std::move(*this);
  }

  Request to(ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey) && {
    wr_.wr.ud = {ah, qpn, qkey};
    return std::move(*this);
  }
  Request to_srq(std::uint32_t number) && {
    wr_.qp_type.xrc.remote_srqn = number;
    return std::move(*this);
  }

  ibv_send_wr* get() {
    wr_.sg_list = sges_.data();
    wr_.num_sge = static_cast<int>(sges_.size());
    return &wr_;
  }

 private:
  ibv_send_wr wr_{};
  std::vector<ibv_sge> sges_;
};

inline Request send(ibv_sge from) { return {IBV_WR_SEND, {from}}; }
inline Request write(ibv_sge from, Remote to) { return {IBV_WR_RDMA_WRITE, {from}, to}; }
inline Request read(ibv_sge to, Remote from) { return {IBV_WR_RDMA_READ, {to}, from}; }

inline Request write_with_immediate(ibv_sge from, Remote to, std::uint32_t immediate) {
  return Request{IBV_WR_RDMA_WRITE_WITH_IMM, {from}, to}.with(
      [&](ibv_send_wr& wr) { wr.imm_data = immediate; });
}

inline Request fetch_add(ibv_sge result, Remote word, std::uint64_t addend) {
  return Request{IBV_WR_ATOMIC_FETCH_AND_ADD, {result}}.with([&](ibv_send_wr& wr) {
    wr.wr.atomic = {word.address, addend, 0, word.rkey};
  });
}

}  // namespace verbena::test
