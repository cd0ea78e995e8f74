#pragma once

#include <string>
#include <vector>

namespace verbena::check {

// The program's call stack at the time of a call into verbena.
class StackTrace {
 public:
  static StackTrace here();

  bool empty() const { return addresses_.empty(); }
  // Returns one line for each of the program's frames. It gives the function, and also the file and
  // line if the program has debug information.
  std::string to_string() const;

 private:
  std::vector<void*> addresses_;
};

}  // namespace verbena::check
