#pragma once

#include <string>
#include <vector>

namespace verbena::check {

// Where the program was when it called us.
class Trace {
 public:
  static Trace here();

  bool empty() const { return addresses_.empty(); }
  // A line for each of the program's frames, with its function, and its file and line if the
  // program has debug information.
  std::string to_string() const;

 private:
  std::vector<void*> addresses_;
};

}  // namespace verbena::check
