#include "check/requests.hpp"

#include <isa-l/crc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "os/mapping.hpp"

namespace verbena::check {

std::optional<std::uint32_t> Request::checksum_now() const {
  constexpr std::size_t most = 16 << 10;
  const auto copy = std::make_unique_for_overwrite<std::byte[]>(most);
  std::uint32_t crc = 0;
  for (const ibv_sge& buffer : plain_buffers) {
    for (Bytes rest{reinterpret_cast<const std::byte*>(buffer.addr), buffer.length};
         !rest.empty();) {
      const Bytes piece = rest.first(std::min(rest.size(), most));
      if (!os::guarded_copy(copy.get(), piece)) return std::nullopt;
      crc = crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(copy.get()), piece.size());
      rest = rest.subspan(piece.size());
    }
  }
  return crc;
}

bool Request::is_mapped() const {
  return std::ranges::all_of(plain_buffers, [](const ibv_sge& buffer) {
    const std::uint64_t into_page = buffer.addr % getpagesize();
    return msync(reinterpret_cast<void*>(buffer.addr - into_page), buffer.length + into_page,
                 MS_ASYNC) == 0;
  });
}

std::optional<Request> retire(std::deque<Request>& queue, const ibv_wc& completion) {
  const auto found = std::ranges::find_if(queue, [&](const Request& one) {
    return one.wr_id == completion.wr_id &&
           (one.is_signaled || completion.status != IBV_WC_SUCCESS);
  });
  if (found == queue.end()) return std::nullopt;
  Request request = std::move(*found);
  const auto end_of_earlier = queue.erase(found);
  queue.erase(std::remove_if(queue.begin(), end_of_earlier,
                             [](const Request& one) { return !one.is_signaled; }),
              end_of_earlier);
  return request;
}

}  // namespace verbena::check
