#include "shim/places.hpp"

#include <alloca.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

namespace verbena::shim {
namespace {

using namespace std::string_view_literals;

// Everything that the provider emulates is in or below these.
constexpr std::array roots{"/dev/infiniband"sv,
                           "/sys/class/infiniband"sv,
                           "/sys/class/infiniband_verbs"sv,
                           "/sys/class/misc/rdma_cm"sv,
                           "/sys/devices/virtual/infiniband"sv,
                           "/sys/devices/virtual/infiniband_verbs"sv,
                           "/sys/devices/virtual/misc/rdma_cm"sv};

enum class Reach : std::uint8_t { none, above, inside };

// Returns `start` with "/name" added, if that is a root or lies above one. It views the root's
// text.
std::string_view towards_a_root(std::string_view start, std::string_view name) {
  const std::size_t length = start.size() + 1 + name.size();
  for (const std::string_view root : roots) {
    if (root.size() < length || (root.size() > length && root[length] != '/')) continue;
    const std::string_view longer{root.data(), length};
    if (longer.starts_with(start) && longer[start.size()] == '/' && longer.ends_with(name))
      return longer;
  }
  return {};
}

// Goes by the text of an absolute path, and takes no name in it for a link.
Reach reach_of(std::string_view path) {
  std::string_view known;  // As much of the path so far as leads towards a root.
  std::size_t astray = 0;  // How many names follow that.
  while (!path.empty()) {
    const std::string_view name{path.data(), std::min(path.find('/'), path.size())};
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (astray != 0)
        --astray;
      else if (!known.empty())
        known = {known.data(), known.rfind('/')};
    } else if (const auto longer = astray == 0 ? towards_a_root(known, name) : ""sv;
               longer.empty()) {
      ++astray;
    } else if (std::ranges::count(roots, known = longer) != 0) {
      return Reach::inside;
    }
  }
  return astray == 0 && !known.empty() ? Reach::above : Reach::none;
}

enum class Distance : std::uint8_t { unknown, far, above, among };

// Only the pages of the array that are touched take up memory. A descriptor that exec has kept is
// examined when it is first used, like any other.
constinit std::array<std::atomic<Distance>, 1 << 20> distances{};
// How many of `addable` have been considered for each folder that is being listed.
constinit std::array<std::uint8_t, distances.size()> considered{};
constinit std::atomic<Distance> working_distance{};

std::atomic<Distance>* distance_of(int folder) {
  if (folder == AT_FDCWD) return &working_distance;
  return static_cast<unsigned>(folder) < distances.size() ? &distances[folder] : nullptr;
}

[[gnu::noinline]] Distance examine(int folder) {
  const int error = errno;
  PathBuffer path;  // NOLINT(*-member-init): `path_of` fills it.
  const Named named = path_of(folder, path);
  errno = error;
  const Reach reach = named == Named::unknown ? Reach::none : reach_of(path.data());
  if (named == Named::stand_in || reach == Reach::inside) return Distance::among;
  return reach == Reach::above ? Distance::above : Distance::far;
}

Distance known_distance(int folder) {
  std::atomic<Distance>* distance = distance_of(folder);
  if (!distance) return Distance::far;
  if (*distance == Distance::unknown) *distance = examine(folder);
  return *distance;
}

constexpr dirent entry_named(std::string_view name, unsigned char type = DT_DIR) {
  dirent entry{.d_ino = 1, .d_reclen = sizeof(dirent), .d_type = type};
  std::ranges::copy(name, entry.d_name);
  return entry;
}

// Each name in `roots` below the top. The last is a link in one place, and a folder in the other.
constinit std::array addable{entry_named("class"),
                             entry_named("devices"),
                             entry_named("virtual"),
                             entry_named("infiniband"),
                             entry_named("infiniband_verbs"),
                             entry_named("misc"),
                             entry_named("rdma_cm", DT_UNKNOWN)};

[[gnu::noinline]] dirent* find_added_entry(int folder) {
  PathBuffer path;  // NOLINT(*-member-init): `path_of` fills it.
  if (path_of(folder, path) == Named::unknown) return nullptr;
  while (considered[folder] < addable.size())
    if (dirent& entry = addable[considered[folder]++];
        !towards_a_root(path.data(), entry.d_name).empty() &&
        next_syscall(SYS_faccessat, folder, entry.d_name, F_OK) != 0)
      return &entry;
  return nullptr;
}

// A path such as /proc/self/fd/3/ports is relative to a descriptor. If that is near, this changes
// both arguments.
void take_descriptor(int& folder, const char*& path) {
  for (const std::string_view start : {"/proc/self/fd/"sv, "/dev/fd/"sv}) {
    if (std::strncmp(path, start.data(), start.size()) != 0) continue;
    char* rest = nullptr;
    const auto fd = static_cast<int>(std::strtol(path + start.size(), &rest, 10));
    if (*rest != '/' || fd < 0 || !is_near(fd)) return;
    folder = fd;
    path = rest[1] == '\0' ? "." : rest + 1;
    return;
  }
}

// Makes the path absolute. Says how the folder was named, or `unknown` if the result does not fit.
Named join(int folder, const char* path, PathBuffer& whole) {
  whole.front() = '\0';
  const Named named = *path == '/' ? Named::real : path_of(folder, whole);
  if (named == Named::unknown) return named;
  const std::size_t start = std::strlen(whole.data());
  const std::size_t size = std::strlen(path) + 1;
  if (start + 1 + size > whole.size()) return Named::unknown;
  whole[start] = '/';
  std::memcpy(&whole[start + 1], path, size);
  return named;
}

// Loads the provider from the shim's own directory. It is not inlined, so that its callers need no
// stack space for the path.
[[gnu::noinline]] void load_provider() {
  Dl_info self{};
  dladdr(&hooks, &self);
  const auto folder_length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  // The path is not on the heap, because a call of `free` from within the shim could bypass an
  // allocator that was loaded before the shim.
  const size_t size = folder_length + sizeof "/libverbena-rdmav34.so";
  auto* path = static_cast<char*>(alloca(size));
  (void)std::snprintf(path, size, "%.*s/libverbena-rdmav34.so", folder_length, self.dli_fname);
  static constinit std::atomic<bool> has_failed{false};
  if (has_failed || dlopen(path, RTLD_NOW)) return;
  has_failed = true;
  dprintf(STDERR_FILENO, "verbena: %s\n", dlerror());  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

bool has_provider() {
  if (hooks) return true;
  const int error = errno;
  load_provider();
  errno = error;
  return hooks != nullptr;
}

bool is_near(int folder) { return known_distance(folder) != Distance::far; }
bool is_among_ours(int folder) { return known_distance(folder) == Distance::among; }

dirent* next_added_entry(int folder) {
  if (folder < 0 || known_distance(folder) != Distance::above) return nullptr;
  const int error = errno;
  dirent* entry = find_added_entry(folder);
  errno = error;
  return entry;
}

// The working directory stays near once it has been, because a vfork child shares this memory, and
// may change its own.
void examine_again(int folder) {
  if (folder == AT_FDCWD) {
    if (const Distance found = examine(folder); found != Distance::far) working_distance = found;
  } else if (std::atomic<Distance>* distance = distance_of(folder)) {
    *distance = Distance::unknown;
    considered[folder] = 0;
  }
}

void on_folder_closed(int folder) {
  if (folder >= 0 && distance_of(folder) && *distance_of(folder) > Distance::far)
    examine_again(folder);
}

void on_folder_duplicated(int original, int copy) {
  if (copy >= 0 && distance_of(original) && *distance_of(original) != Distance::far)
    examine_again(copy);
}

bool may_be_ours(int folder, const char* path) {
  // libc's headers declare paths as non-null, yet a null path fails with EFAULT. `volatile` keeps
  // the compiler from removing the null check.
  if (const char* volatile unchecked = path; !unchecked || *path == '\0') return false;
  std::string_view text = path;
  text.remove_prefix(std::min(text.find_first_not_of("/."), text.size()));
  return (*path != '/' && is_near(folder)) || text.starts_with("sys") || text.starts_with("dev") ||
         text.starts_with("proc/self/fd/") || std::string_view{path}.ends_with("..") ||
         std::strstr(path, "infiniband") != nullptr;
}

bool leads_to_ours(const char* path) {
  PathBuffer whole;  // NOLINT(*-member-init): `join` fills it.
  return may_be_ours(AT_FDCWD, path) && join(AT_FDCWD, path, whole) != Named::unknown &&
         reach_of(whole.data()) != Reach::none && has_provider();
}

Located locate(int folder, const char* path, bool follows, Place& place) {
  take_descriptor(folder, path);
  PathBuffer& whole = place.target;
  const Named named = join(folder, path, whole);
  if (named == Named::unknown) return Located::elsewhere;
  if (named == Named::real) {
    const Reach reach = reach_of(whole.data());
    // A container may lack even /sys/class.
    if (reach == Reach::none ||
        (reach == Reach::above && next_syscall(SYS_faccessat, folder, path, F_OK) == 0))
      return Located::elsewhere;
  }
  if (!has_provider()) return Located::elsewhere;
  return call(&Hooks::look_up, whole.data(), follows, place) == 0 ? Located::in_place
                                                                  : Located::failed;
}

bool locate_stand_in(int fd, Place& place) {
  return path_of(fd, place.target) == Named::stand_in && has_provider() &&
         call(&Hooks::look_up, place.target.data(), false, place) == 0 && !place.is_real;
}

}  // namespace verbena::shim
