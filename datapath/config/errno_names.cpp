#include "config/errno_names.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>
#include <array>
#include <cerrno>

namespace verbena {
namespace {

struct NamedErrno {
  int code;
  std::string_view name;
};

// The last three are other names for earlier ones.
// clang-format off
#define E(name) NamedErrno{E##name, "E" #name}
constexpr std::array named_errnos{
    E(2BIG), E(ACCES), E(ADDRINUSE), E(ADDRNOTAVAIL), E(ADV), E(AFNOSUPPORT), E(AGAIN), E(ALREADY),
    E(BADE), E(BADF), E(BADFD), E(BADMSG), E(BADR), E(BADRQC), E(BADSLT), E(BFONT), E(BUSY),
    E(CANCELED), E(CHILD), E(CHRNG), E(COMM), E(CONNABORTED), E(CONNREFUSED), E(CONNRESET),
    E(DEADLK), E(DESTADDRREQ), E(DOM), E(DOTDOT), E(DQUOT), E(EXIST), E(FAULT), E(FBIG),
    E(HOSTDOWN), E(HOSTUNREACH), E(HWPOISON), E(IDRM), E(ILSEQ), E(INPROGRESS), E(INTR), E(INVAL),
    E(IO), E(ISCONN), E(ISDIR), E(ISNAM), E(KEYEXPIRED), E(KEYREJECTED), E(KEYREVOKED), E(L2HLT),
    E(L2NSYNC), E(L3HLT), E(L3RST), E(LIBACC), E(LIBBAD), E(LIBEXEC), E(LIBMAX), E(LIBSCN),
    E(LNRNG), E(LOOP), E(MEDIUMTYPE), E(MFILE), E(MLINK), E(MSGSIZE), E(MULTIHOP), E(NAMETOOLONG),
    E(NAVAIL), E(NETDOWN), E(NETRESET), E(NETUNREACH), E(NFILE), E(NOANO), E(NOBUFS), E(NOCSI),
    E(NODATA), E(NODEV), E(NOENT), E(NOEXEC), E(NOKEY), E(NOLCK), E(NOLINK), E(NOMEDIUM), E(NOMEM),
    E(NOMSG), E(NONET), E(NOPKG), E(NOPROTOOPT), E(NOSPC), E(NOSR), E(NOSTR), E(NOSYS), E(NOTBLK),
    E(NOTCONN), E(NOTDIR), E(NOTEMPTY), E(NOTNAM), E(NOTRECOVERABLE), E(NOTSOCK), E(NOTTY),
    E(NOTUNIQ), E(NXIO), E(OPNOTSUPP), E(OVERFLOW), E(OWNERDEAD), E(PERM), E(PFNOSUPPORT), E(PIPE),
    E(PROTO), E(PROTONOSUPPORT), E(PROTOTYPE), E(RANGE), E(REMCHG), E(REMOTE), E(REMOTEIO),
    E(RESTART), E(RFKILL), E(ROFS), E(SHUTDOWN), E(SOCKTNOSUPPORT), E(SPIPE), E(SRCH), E(SRMNT),
    E(STALE), E(STRPIPE), E(TIME), E(TIMEDOUT), E(TOOMANYREFS), E(TXTBSY), E(UCLEAN), E(UNATCH),
    E(USERS), E(XDEV), E(XFULL), E(DEADLOCK), E(NOTSUP), E(WOULDBLOCK)};
#undef E
// clang-format on

}  // namespace

std::string_view errno_name(int code) {
  const auto* found = std::ranges::find(named_errnos, code, &NamedErrno::code);
  return found != named_errnos.end() ? found->name : "";
}

std::optional<int> errno_named(std::string_view name) {
  for (const NamedErrno& one : named_errnos)
    if (boost::iequals(name, one.name)) return one.code;
  return std::nullopt;
}

}  // namespace verbena
