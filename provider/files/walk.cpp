#include "files/walk.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace verbena::provider::files {

// An FTSENT, which ends in a name of any length, and what it points to.
class Walk::Entry {
 public:
  Entry(Entry* in, std::string whole, const std::string& name)
      : parent{in}, path{std::move(whole)}, storage_(2 + name.size() / sizeof(FTSENT)) {
    FTSENT& entry = *get();
    entry.fts_parent = in ? in->get() : nullptr;
    entry.fts_level = static_cast<short>(in ? in->get()->fts_level + 1 : FTS_ROOTPARENTLEVEL);
    entry.fts_path = entry.fts_accpath = path.data();
    entry.fts_pathlen = static_cast<unsigned short>(path.size());
    entry.fts_namelen = static_cast<unsigned short>(name.size());
    entry.fts_info = FTS_INIT;
    entry.fts_instr = FTS_NOINSTR;
    entry.fts_statp = &status;
    name.copy(reinterpret_cast<char*>(&entry) + offsetof(FTSENT, fts_name), name.size());
  }

  FTSENT* get() { return storage_.data(); }
  Entry& add(std::string whole, const std::string& name) {
    return *children.emplace_back(std::make_unique<Entry>(this, std::move(whole), name));
  }

  Entry* const parent;
  std::string path;
  struct stat status {};
  std::vector<std::unique_ptr<Entry>> children;
  std::size_t next_child = 0;

 private:
  std::vector<FTSENT> storage_;
};

Walk::Walk(char* const* paths, int options, shim::WalkOrder order)
    : FTS{.fts_options = options}, order_{order}, top_{std::make_unique<Entry>(nullptr, "", "")} {
  for (; *paths; ++paths) {
    const std::string path = *paths;
    examine(top_->add(path, path.substr(path.rfind('/') + 1)), has(FTS_LOGICAL | FTS_COMFOLLOW));
  }
  put_in_order(*top_);
}

Walk::~Walk() = default;

void Walk::examine(Entry& entry, bool follows) {
  FTSENT& shown = *entry.get();
  struct stat& status = entry.status;
  const bool is_found = (follows ? stat : lstat)(entry.path.c_str(), &status) == 0;
  shown.fts_errno = is_found ? 0 : errno;
  if (!is_found) {
    shown.fts_info = follows && lstat(entry.path.c_str(), &status) == 0 ? FTS_SLNONE : FTS_NS;
    return;
  }
  shown.fts_dev = status.st_dev;
  shown.fts_ino = status.st_ino;
  shown.fts_nlink = status.st_nlink;
  shown.fts_info = FTS_DEFAULT;
  if (S_ISREG(status.st_mode)) shown.fts_info = FTS_F;
  if (S_ISLNK(status.st_mode)) shown.fts_info = FTS_SL;
  if (!S_ISDIR(status.st_mode)) return;

  shown.fts_info = FTS_D;
  for (FTSENT* above = shown.fts_parent; above->fts_parent; above = above->fts_parent)
    if (above->fts_dev == status.st_dev && above->fts_ino == status.st_ino) shown.fts_cycle = above;
  if (shown.fts_cycle ||
      (has(shim::walk_each_once) && !visited_.emplace(status.st_dev, status.st_ino).second))
    shown.fts_info = FTS_DC;
}

// Returns false if the folder cannot be read.
bool Walk::list(Entry& folder) {
  if (!folder.children.empty()) return true;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream{opendir(folder.path.c_str()), closedir};
  folder.get()->fts_errno = stream ? 0 : errno;
  if (!stream) return false;
  const std::string prefix = folder.path.ends_with('/') ? folder.path : folder.path + '/';
  while (const dirent* found = readdir(stream.get())) {  // NOLINT(concurrency-mt-unsafe): its own.
    const std::string name = found->d_name;
    const bool is_dot = name == "." || name == "..";
    if (is_dot && !has(FTS_SEEDOT)) continue;
    Entry& child = folder.add(prefix + name, name);
    examine(child, has(FTS_LOGICAL));
    if (is_dot) child.get()->fts_info = FTS_DOT;
  }
  put_in_order(folder);
  return true;
}

void Walk::put_in_order(Entry& folder) const {
  auto& children = folder.children;
  if (order_)
    std::ranges::stable_sort(children, [&](const auto& one, const auto& other) {
      const FTSENT* left = one->get();
      const FTSENT* right = other->get();
      return order_(&left, &right) < 0;
    });
  for (std::size_t i = 1; i < children.size(); ++i)
    children[i - 1]->get()->fts_link = children[i]->get();
}

FTSENT* Walk::read() {
  if (!current_) return nullptr;
  if (current_ == top_.get()) return next_in(*top_);
  FTSENT& shown = *current_->get();
  const int instruction = std::exchange(shown.fts_instr, FTS_NOINSTR);
  const bool follows =
      instruction == FTS_FOLLOW && (shown.fts_info == FTS_SL || shown.fts_info == FTS_SLNONE);
  if (instruction == FTS_AGAIN || follows) {
    examine(*current_, follows || has(FTS_LOGICAL));
  } else if (shown.fts_info != FTS_D) {
    return next_in(*current_->parent);
  } else if (instruction == FTS_SKIP || (has(FTS_XDEV) && shown.fts_dev != fts_dev)) {
    shown.fts_info = FTS_DP;
  } else if (list(*current_)) {
    return next_in(*current_);
  } else {
    shown.fts_info = FTS_DNR;
  }
  return &shown;
}

// Moves to the folder's next child, or after the last one back to the folder.
FTSENT* Walk::next_in(Entry& folder) {
  while (folder.next_child < folder.children.size()) {
    current_ = folder.children[folder.next_child++].get();
    const int instruction = std::exchange(current_->get()->fts_instr, FTS_NOINSTR);
    if (instruction == FTS_SKIP) continue;
    if (instruction == FTS_FOLLOW) examine(*current_, true);
    if (&folder == top_.get()) fts_dev = current_->status.st_dev;
    return current_->get();
  }
  folder.children.clear();
  folder.next_child = 0;
  folder.get()->fts_info = FTS_DP;
  current_ = folder.parent ? &folder : nullptr;
  return current_ ? folder.get() : nullptr;
}

FTSENT* Walk::children() {
  const bool is_top = current_ == top_.get();
  if (!current_ || (!is_top && (current_->get()->fts_info != FTS_D || !list(*current_))))
    return nullptr;
  return current_->children.empty() ? nullptr : current_->children.front()->get();
}

}  // namespace verbena::provider::files
