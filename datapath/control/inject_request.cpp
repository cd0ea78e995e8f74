#include "control/inject_request.hpp"

#include <algorithm>
#include <sstream>

#include "base/error.hpp"

namespace verbena {

InjectRequest InjectRequest::parse(const std::string& request) {
  std::istringstream words{request};
  std::string verb;
  std::string name;
  words >> verb >> name;
  const auto* found = std::ranges::find(names, name);
  if (verb != "inject" || found == names.end())
    throw Error{EPROTO, "its release of verbena does not know the request {:?}", request};
  InjectRequest parsed{static_cast<Kind>(found - names.begin())};
  if (std::uint32_t number = 0; words >> number) parsed.qp = wire::Qpn{number};
  return parsed;
}

std::string InjectRequest::to_string() const {
  return fmt::format("inject {} {}", names.at(static_cast<std::size_t>(kind)),
                     qp ? std::to_string(static_cast<std::uint32_t>(*qp)) : "all");
}

}  // namespace verbena
