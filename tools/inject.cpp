#include <fmt/format.h>

#include "config/option_text.hpp"
#include "control/control.hpp"
#include "control/inject_request.hpp"
#include "tools/processes.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {

int inject(Arguments arguments) {
  CLI::App app{"Makes the device of a running process fail, as an adapter would.",
               "verbena inject"};
  std::string pid;
  std::string event;
  std::string qp;
  app.add_option("PID", pid, "A process that has the device open")->required();
  app.add_option("EVENT", event, fmt::format("{}", fmt::join(InjectRequest::names, ", ")))
      ->required();
  const auto* qp_flag =
      app.add_option("--qp", qp, "Inject the event only into this QP, or its CQs")->type_name("N");
  if (!parse_or_help(app, arguments)) return 0;

  const pid_t process = parse_pid(pid, "inject", "verbena inject 1234 qp-fatal");
  InjectRequest request{
      static_cast<InjectRequest::Kind>(choose("inject", "event", event, InjectRequest::names))};
  if (*qp_flag) {
    request.qp = parse_qpn(qp);
    if (!request.qp)
      throw Error{EINVAL, "inject: --qp takes a QP number, as in 0x2a0011, not {:?}", qp};
    if (request.kind > InjectRequest::Kind::cq_error)
      throw Error{EINVAL, "inject: --qp is only for qp-fatal and cq-error"};
  }
  fmt::print("{}\n", Control::ask(process, request.to_string()));
  return 0;
}

}  // namespace verbena::tools
