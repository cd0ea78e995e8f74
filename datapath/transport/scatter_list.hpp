#pragma once

#include <boost/container/static_vector.hpp>
#include <infiniband/verbs.h>

#include <cstdint>
#include <span>

#include "base/bytes.hpp"
#include "objects/limits.hpp"
#include "transport/connection.hpp"

namespace verbena {

// The program's memory under one message, already checked. It lives for one packet or burst and no
// longer: WQEs keep keys, and look them up again, so that a deregistered MR is never touched.
class ScatterList {
 public:
  // Checks every entry before any is used. False if one has a bad key, range or right.
  [[nodiscard]] bool add(Connection& connection, std::span<const ibv_sge> sges, unsigned access);
  [[nodiscard]] bool add(Connection& connection, wire::Key key, Range range, unsigned access);
  void add(MutableBytes checked);

  std::uint64_t size() const { return size_; }
  std::byte* data() const { return parts_.front().data(); }

  // The range must lie within `size()`.
  void gather(std::uint64_t offset, MutableBytes out) const;
  // With `ends_message`, the last bytes land last and whole, for programs that watch them.
  void scatter(std::uint64_t offset, Bytes in, bool ends_message) const;

 private:
  template <class Visit>
  void for_each_piece(std::uint64_t offset, std::size_t length, Visit visit) const;

  boost::container::static_vector<MutableBytes, limits::max_sge> parts_;
  std::uint64_t size_ = 0;
};

}  // namespace verbena
