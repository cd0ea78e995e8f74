#include "sysfs/resolve.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <vector>

namespace verbena::provider::sysfs {
namespace {

constexpr int most_links = 40;

// Follows a path one name at a time, through our folders and the kernel's. It makes its system
// calls itself, because the shim would forward libc's back to us.
class Resolver {
 public:
  Resolver(const Node& root, std::string_view path) : steps_{{"", root}}, rest_{path} {}

  Resolved run(bool follows) {
    for (int links = 0; !rest_.empty();) {
      const std::string name = take_name();
      if (const mode_t type = steps_.back().node.type; type != 0 && type != S_IFDIR)
        return {.error = ENOTDIR};
      if (name == ".." && steps_.size() > 1) steps_.pop_back();
      if (name.empty() || name == "." || name == "..") continue;
      if (!enter(name)) return {.error = ENOENT};

      const Step& step = steps_.back();
      if (!follows && rest_.empty()) break;
      const std::string target = link_target(step);
      if (target.empty() && step.node.type == 0 && errno != EINVAL)
        return {.path = step.path + rest_, .is_real = true};
      if (target.empty()) continue;
      if (++links > most_links) return {.error = ELOOP};
      steps_.resize(target.front() == '/' ? 1 : steps_.size() - 1);
      rest_ = target + rest_;
    }
    return result();
  }

 private:
  struct Step {
    std::string path;
    Node node;  // It has no type in a folder of the kernel's own.
  };

  Resolved result() const {
    const auto& [path, node] = steps_.back();
    const std::string whole = path.empty() ? "/" : path;
    return {whole, node, node.type == 0 || (node.is_shared && kernel_has(whole))};
  }

  // A slash at the end leaves one more name, which is empty. That requires a folder before it.
  std::string take_name() {
    const std::size_t start = rest_.front() == '/' ? 1 : 0;
    const std::size_t end = std::min(rest_.find('/', start), rest_.size());
    std::string name = rest_.substr(start, end - start);
    rest_.erase(0, end);
    return name;
  }

  bool enter(const std::string& name) {
    const Step& parent = steps_.back();
    Step child{parent.path + '/' + name};
    if (parent.node.type != 0) child.node = parent.node.entries()[name];
    if (child.node.type == 0 && parent.node.type != 0 && !parent.node.is_shared) return false;
    steps_.push_back(std::move(child));
    return true;
  }

  // Returns nothing unless it is a link. For the kernel's paths, errno is then EINVAL if they
  // exist.
  static std::string link_target(const Step& step) {
    if (step.node.type != 0) return step.node.type == S_IFLNK ? step.node.text() : "";
    std::string target(PATH_MAX, '\0');
    target.resize(std::max(
        syscall(SYS_readlinkat, AT_FDCWD, step.path.c_str(), target.data(), target.size()), 0L));
    return target;
  }

  std::vector<Step> steps_;
  std::string rest_;
};

}  // namespace

Resolved resolve(const Node& root, std::string_view path, bool follows) {
  return Resolver{root, path}.run(follows);
}

}  // namespace verbena::provider::sysfs
