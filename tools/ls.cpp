#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include <map>
#include <set>

#include "tools/processes.hpp"
#include "tools/subcommand.hpp"

namespace verbena::tools {
namespace {

using Words = std::vector<std::string>;

// Returns the details to print for an object, apart from its name and the holders of its
// references.
Words facts_of(const Json& object) {
  Words facts;
  for (const char* field : {"type", "state", "source", "destination"})
    if (object.contains(field)) facts.push_back(object[field]);
  if (object["kind"] == "CM ID" && object.contains("qpn"))
    facts.push_back(fmt::format("QP {:#x}", object.value("qpn", 0)));
  if (const auto peer = object.find("peer"); peer != object.end())
    facts.push_back(fmt::format("peer {:#x} at {} by {}", peer->value("qpn", 0),
                                peer->value("gid", ""), peer->value("link", "")));
  for (const char* queue : {"sends", "receives", "completions"})
    if (object.contains(queue))
      facts.push_back(fmt::format("{} {}/{}", queue, object[queue].value("depth", 0),
                                  object[queue].value("capacity", 0)));
  if (object.contains("length"))
    facts.push_back(fmt::format("{} bytes", object["length"].get<std::uint64_t>()));
  return facts;
}

std::string references_of(const Json& object) {
  constexpr std::size_t most_shown = 6;
  Words holders = object["holders"];
  if (const std::size_t all = holders.size(); all > most_shown) {
    holders.resize(most_shown - 1);
    holders.push_back(fmt::format("and {} more", all - holders.size()));
  }
  return fmt::format("refs {}{}{}", object.value("references", 0), holders.empty() ? "" : ": ",
                     fmt::join(holders, ", "));
}

// Maps an object's ID to its children in the tree. An object is shown under its first dependency.
using Children = std::map<std::string, std::vector<const Json*>>;

// NOLINTNEXTLINE(misc-no-recursion): no chain of dependencies is longer than three.
void print_branches(Children& children, const std::string& parent, const std::string& indent) {
  for (const Json* object : children[parent]) {
    const bool is_last = object == children[parent].back();
    const std::string id = object->value("id", "");
    const Words facts = facts_of(*object);
    fmt::print("{}{} {}  {}{}[{}]\n", indent, is_last ? "└─" : "├─", id, fmt::join(facts, ", "),
               facts.empty() ? "" : "  ", references_of(*object));
    print_branches(children, id, indent + (is_last ? "   " : "│  "));
  }
}

void print_tree(const Json& process) {
  fmt::print("{}\n", title_of(process));
  if (process.contains("error")) return fmt::print("└─ {}\n", printable(process["error"]));

  std::set<std::string> listed;
  Children children;
  for (const Json& object : process["objects"]) listed.insert(object.value("id", ""));
  for (const Json& object : process["objects"]) {
    const Words parents = object["depends_on"];
    children[!parents.empty() && listed.contains(parents[0]) ? parents[0] : ""].push_back(&object);
  }
  print_branches(children, "", "");
  if (process["omitted"] != 0) fmt::print("and {} more objects\n", process.value("omitted", 0));
}

std::string dot_text(std::string text) {
  boost::replace_all(text, "\\", "\\\\");
  boost::replace_all(text, "\"", "\\\"");
  boost::replace_all(text, "&", "&amp;");  // Graphviz expands HTML entities in any label.
  return text;
}

// Prints a Graphviz graph. Arrows lead from each object to its dependencies, and dashed lines join
// connected QPs.
void print_graph(const Json& processes) {
  // QPs whose peer has not been seen yet, keyed by their own QP number and the peer's.
  std::map<std::pair<int, int>, std::string> unmatched;
  std::string connections;
  fmt::print("digraph verbena {{\n  rankdir=BT;\n  node [shape=box];\n");
  for (const Json& process : processes) {
    const auto node = [&](const std::string& id) {
      return fmt::format("\"{} {}\"", process.value("pid", 0), id);
    };
    fmt::print("  subgraph cluster_{} {{\n    label=\"{}\";\n", process.value("pid", 0),
               dot_text(title_of(process)));
    for (const Json& object : process.value("objects", Json::array())) {
      const std::string id = object["id"];
      Words lines = facts_of(object);
      lines.push_back(fmt::format("refs {}", object.value("references", 0)));
      fmt::print("    {} [label=\"{}\\n{}\"];\n", node(id), id, fmt::join(lines, "\\n"));
      for (const std::string& parent : object["depends_on"].get<Words>())
        fmt::print("    {} -> {};\n", node(id), node(parent));
      if (!object.contains("peer")) continue;

      const int ours = object["qpn"];
      const int theirs = object["peer"]["qpn"];
      if (const auto peer = unmatched.extract({theirs, ours}))
        connections += fmt::format("  {} -> {} [style=dashed, dir=none, constraint=false];\n",
                                   node(id), peer.mapped());
      else
        unmatched[{ours, theirs}] = node(id);
    }
    fmt::print("  }}\n");
  }
  fmt::print("{}}}\n", connections);
}

}  // namespace

int ls(Arguments arguments) {
  CLI::App app{"Shows the objects of running processes, and who holds each.", "verbena ls"};
  Words pids;
  app.add_option("PID", pids, ProcessSelection::help);
  auto* json = app.add_flag("--json")->description("For scripts");
  const auto* dot = app.add_flag("--dot")->description("For Graphviz")->excludes(json);
  if (!parse_or_help(app, arguments)) return 0;

  const Json processes = ProcessSelection{"ls", pids}.ask("ls");
  if (*json)
    print_json(processes);
  else if (*dot)
    print_graph(processes);
  else if (processes.empty())
    print_that_there_are_none();
  else
    std::ranges::for_each(processes, print_tree);
  return 0;
}

}  // namespace verbena::tools
