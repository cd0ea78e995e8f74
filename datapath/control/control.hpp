#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "os/fd.hpp"

namespace verbena {

// How the `verbena` command talks to a running process. The request and then the reply lie in a
// memfd, whose name gives the number of a pipe that serves as a doorbell. The command opens both
// through /proc. So the kernel keeps other users out, no name can be taken first or left behind,
// and the process may be in another network namespace.
class Control {
 public:
  // It returns the reply, or throws an Error.
  using Handler = std::function<std::string(const std::string& request)>;

  explicit Control(Handler handler);

  // `serve` must be called when this is readable.
  int fd() const { return doorbell_.get(); }
  void serve() const;

  // The command's side.
  static bool is_offered_by(pid_t pid);
  // Throws an Error if the process refuses, or cannot be asked.
  static std::string ask(pid_t pid, const std::string& request);

 private:
  const Handler handler_;
  os::Fd doorbell_;
  os::Fd doorbell_writer_;  // Without a writer, the pipe would always be readable.
  os::Fd mailbox_;
};

}  // namespace verbena
