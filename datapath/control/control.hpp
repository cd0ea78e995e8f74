#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "os/fd.hpp"

namespace verbena {

// The channel through which the `verbena` command talks to a running process. The request, and then
// the reply, is written to a memfd: the mailbox. The memfd's name contains the descriptor number of
// a pipe, which serves as the doorbell.
//
// The command opens both through /proc. So the kernel keeps other users out, there is no name that
// someone else could take first or that could be left behind, and the process may be in another
// network namespace.
class Control {
 public:
  // A handler returns the reply, or throws an Error to refuse the request.
  using Handler = std::function<std::string(const std::string& request)>;

  explicit Control(Handler handler);

  // The owner must call `serve` whenever this descriptor is readable.
  int fd() const { return doorbell_.get(); }
  void serve() const;

  // The `verbena` command calls the next two functions.
  static bool is_offered_by(pid_t pid);
  // Sends a request and returns the reply. Throws an Error if the process refuses the request or
  // cannot be reached.
  static std::string ask(pid_t pid, const std::string& request);

 private:
  Handler handler_;
  os::Fd doorbell_;
  os::Fd doorbell_writer_;  // Without a writer, the pipe would always be readable.
  os::Fd mailbox_;
};

}  // namespace verbena
