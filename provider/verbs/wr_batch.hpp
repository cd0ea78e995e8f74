#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "abi/driver.hpp"

namespace verbena::provider {

// Implements the extended posting API. Between ibv_wr_start and ibv_wr_complete it builds an
// ordinary list of work requests, which is then posted entirely or not at all. The ibv_wr_*
// builders return nothing, so the first error is saved for ibv_wr_complete. The vectors are reused
// from batch to batch, so they soon stop allocating.
class WrBatch {
 public:
  // Fills in the wr_* functions.
  static void install(abi::Qp& qp);

 private:
  // Locates a request's data in `sges_` and `inline_bytes_`. These are offsets and not pointers,
  // because the vectors may reallocate until the batch is complete.
  struct Data {
    std::size_t first_sge = 0;
    std::size_t first_byte = 0;
  };

  static WrBatch& of(ibv_qp_ex* qp);
  static void add(ibv_qp_ex* qp, ibv_send_wr request);
  static void set_sges(ibv_qp_ex* qp, std::span<const ibv_sge> list);
  static void set_inline(ibv_qp_ex* qp, std::span<const ibv_data_buf> buffers);
  template <class Change>
  static void amend(ibv_qp_ex* qp, ibv_qp_type type, Change change);
  static int complete(ibv_qp_ex* qp);
  static void refuse(ibv_qp_ex* qp) { of(qp).error_ = EOPNOTSUPP; }

  template <class Step>
  void attempt(Step step);
  void attach(std::span<const ibv_sge> list);
  void start();

  std::mutex mutex_;  // Held from start to complete or abort, as the API promises.
  std::vector<ibv_send_wr> requests_;
  std::vector<Data> data_;
  std::vector<ibv_sge> sges_;
  std::vector<std::byte> inline_bytes_;
  int error_ = 0;
};

}  // namespace verbena::provider
