#include "fabric/record_table.hpp"

#include <bit>

namespace verbena::shm {

NoticeBoard::Pin::Pin(NoticeBoard& board, const Notice& notice)
    : file_{board.file_}, at_{board.lease_slot()} {
  if (file_.try_write(at_, notice)) return;
  file_.release(at_);
  os::fail("write the QP registry in /dev/shm");
}

NoticeBoard::Pin::~Pin() {
  (void)file_.try_write(at_, Notice{});  // If this fails, the notice is as a dead author's.
  file_.release(at_);
}

std::vector<Notice> NoticeBoard::read() const {
  for (std::size_t room = 128;; room *= 4) {
    std::vector<Notice> notices(room);
    const std::size_t size = file_.read(place_of(0), std::as_writable_bytes(std::span{notices}));
    notices.resize(size / sizeof(Notice));
    if (notices.size() < room) return notices;
  }
}

// Looking for the slots of the dead takes a call for each, so it is done only before the board
// would grow past a power of two.
off_t NoticeBoard::lease_slot() {
  const std::vector<Notice> notices = read();
  for (std::size_t slot = 0; slot < notices.size(); ++slot)
    if (notices[slot].kind == Notice::Kind::none && file_.try_lease(place_of(slot)))
      return place_of(slot);
  for (std::size_t slot = std::has_single_bit(notices.size()) ? 0 : notices.size();; ++slot)
    if (file_.try_lease(place_of(slot))) return place_of(slot);
}

}  // namespace verbena::shm
