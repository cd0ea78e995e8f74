#include "netlink/message.hpp"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "base/error.hpp"

namespace verbena::provider::netlink {
namespace {

const nlattr* find_attribute(const nlmsghdr& header, rdma_nldev_attr attribute) {
  return nlmsg_find_attr(const_cast<nlmsghdr*>(&header), 0, attribute);
}

Datagram copy_of(const void* start, std::size_t size) {
  const auto* bytes = static_cast<const std::byte*>(start);
  return {bytes, bytes + size};
}

void check_room(bool fits) { require(fits, "the reply is too long", EMSGSIZE); }

}  // namespace

unsigned Request::command() const {
  constexpr unsigned first = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 0);
  const unsigned command = header_.nlmsg_type - first;
  return command < RDMA_NL_GET_TYPE(1, 0) ? command : unsigned{RDMA_NLDEV_CMD_UNSPEC};
}

std::uint32_t Request::sender() const {
  return header_.nlmsg_pid != 0 ? header_.nlmsg_pid : getpid();
}

std::optional<std::uint32_t> Request::number(rdma_nldev_attr attribute) const {
  const nlattr* found = find_attribute(header_, attribute);
  if (!found || nla_len(found) != sizeof(std::uint32_t)) return std::nullopt;
  return nla_get_u32(found);
}

std::string Request::text(rdma_nldev_attr attribute) const {
  const nlattr* found = find_attribute(header_, attribute);
  if (!found) return {};
  const auto* start = static_cast<const char*>(nla_data(found));
  return {start, strnlen(start, nla_len(found))};
}

std::optional<Datagram> Request::end(int error) const {
  struct {
    nlmsghdr header;
    nlmsgerr body;
  } end{{sizeof end, NLMSG_ERROR, NLM_F_CAPPED, header_.nlmsg_seq, sender()}, {-error, header_}};
  if (error == 0 && is_dump())
    end.header = {NLMSG_LENGTH(sizeof error), NLMSG_DONE, NLM_F_MULTI, header_.nlmsg_seq, sender()};
  else if (error == 0 && (header_.nlmsg_flags & NLM_F_ACK) == 0)
    return std::nullopt;
  return copy_of(&end, end.header.nlmsg_len);
}

Reply::Reply(const Request& request) : message_{nlmsg_alloc_size(4096), nlmsg_free} {
  if (!message_) throw std::bad_alloc{};
  nlmsg_put(message_.get(), request.sender(), request.header().nlmsg_seq,
            request.header().nlmsg_type, 0, request.is_dump() ? NLM_F_MULTI : 0);
}

void Reply::put(rdma_nldev_attr attribute, Bytes bytes) {
  check_room(nla_put(message_.get(), attribute, static_cast<int>(bytes.size()), bytes.data()) == 0);
}

void Reply::put(rdma_nldev_attr attribute, std::string_view text) {
  check_room(nla_put_string(message_.get(), attribute, std::string{text}.c_str()) == 0);
}

nlattr* Reply::begin_nest(rdma_nldev_attr attribute) {
  nlattr* start = nla_nest_start(message_.get(), attribute);
  check_room(start != nullptr);
  return start;
}

void Reply::end_nest(nlattr* start) { nla_nest_end(message_.get(), start); }

Datagram Reply::finish() const {
  const nlmsghdr* header = nlmsg_hdr(message_.get());
  return copy_of(header, header->nlmsg_len);
}

}  // namespace verbena::provider::netlink
