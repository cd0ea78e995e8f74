// Interposes glob, fts and nftw. Inside glibc these call the kernel directly, and so would miss our
// folders.

#include <dirent.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "shim/places.hpp"

namespace verbena::shim {
namespace {

using GlobError = int (*)(const char*, int);
using FtwVisit = int (*)(const char*, const struct stat*, int);
using NftwVisit = int (*)(const char*, const struct stat*, int, FTW*);

constinit Next<int(const char*, int, GlobError, glob_t*)> next_glob{"glob"};
constinit Next<FTS*(char* const*, int, WalkOrder)> next_fts_open{"fts_open"};
constinit Next<FTSENT*(FTS*)> next_fts_read{"fts_read"};
constinit Next<FTSENT*(FTS*, int)> next_fts_children{"fts_children"};
constinit Next<int(FTS*)> next_fts_close{"fts_close"};
constinit Next<int(const char*, FtwVisit, int)> next_ftw{"ftw"};
constinit Next<int(const char*, NftwVisit, int, int)> next_nftw{"nftw"};

bool is_ours(const FTS* walk) { return (walk->fts_options & walk_is_ours) != 0; }

// Returns the type under which nftw reports an entry, or -1 if it leaves the entry out.
int ftw_type_of(const FTSENT& entry, int flags) {
  switch (entry.fts_info) {
    case FTS_D: return (flags & FTW_DEPTH) != 0 ? -1 : FTW_D;
    case FTS_DP: return (flags & FTW_DEPTH) != 0 ? FTW_DP : -1;
    case FTS_DC: return -1;
    case FTS_DNR: return FTW_DNR;
    case FTS_NS: return FTW_NS;
    case FTS_SL: return FTW_SL;
    case FTS_SLNONE: return FTW_SLN;
    default: return FTW_F;
  }
}

// Runs `visit` in the folder that holds the entry, and then goes back to `start`.
template <class Visit>
int from_parent_of(const FTSENT& entry, int start, Visit visit) {
  char& first_of_name = entry.fts_path[entry.fts_pathlen - entry.fts_namelen];
  const char letter = std::exchange(first_of_name, '\0');
  const bool has_moved = *entry.fts_path == '\0' || chdir(entry.fts_path) == 0;
  first_of_name = letter;
  const int result = has_moved ? visit() : -1;
  return fchdir(start) == 0 ? result : -1;
}

// Acts on a visit's result under FTW_ACTIONRETVAL. Returns 0 if the walk goes on.
int obey(int action, FTSENT& entry) {
  if (action != FTW_SKIP_SUBTREE && action != FTW_SKIP_SIBLINGS) return action;
  entry.fts_instr = FTS_SKIP;
  for (FTSENT* later = entry.fts_link; later && action == FTW_SKIP_SIBLINGS;
       later = later->fts_link)
    later->fts_instr = FTS_SKIP;
  return 0;
}

template <class Visit>
int visit_each(FTS* walk, int flags, int start, Visit visit) {
  for (;;) {
    FTSENT* entry = call(&Hooks::step_walk, walk, false);
    if (!entry) return errno == 0 ? 0 : -1;
    if (entry->fts_info == FTS_NS && entry->fts_level == 0) return refuse(entry->fts_errno);
    const int type = ftw_type_of(*entry, flags);
    if (type < 0 || ((flags & FTW_MOUNT) != 0 && entry->fts_dev != walk->fts_dev)) continue;
    FTW position{entry->fts_pathlen - entry->fts_namelen, entry->fts_level};
    const auto report = [&] { return visit(entry->fts_path, entry->fts_statp, type, &position); };
    int result = start >= 0 ? from_parent_of(*entry, start, report) : report();
    if ((flags & FTW_ACTIONRETVAL) != 0) result = obey(result, *entry);
    if (result != 0) return result;
  }
}

// Implements nftw with the provider's fts.
template <class Visit>
int walk_from(const char* path, int flags, Visit visit) {
  PathBuffer root{};
  std::strncpy(root.data(), path, root.size() - 1);
  for (size_t length = std::strlen(root.data()); length > 1 && root[length - 1] == '/';)
    root[--length] = '\0';
  const int options = ((flags & FTW_PHYS) != 0 ? FTS_PHYSICAL : FTS_LOGICAL | walk_each_once) |
                      ((flags & FTW_MOUNT) != 0 ? FTS_XDEV : 0);
  FTS* walk = call(&Hooks::open_walk, std::array<char*, 2>{root.data()}.data(), options, nullptr);
  if (!walk) return -1;
  const bool moves = (flags & FTW_CHDIR) != 0;
  const int start = moves ? open(".", O_PATH | O_CLOEXEC) : -1;
  const int result = moves && start < 0 ? -1 : visit_each(walk, flags, start, visit);
  if (start >= 0) close(start);
  call(&Hooks::close_walk, walk);
  return result;
}

}  // namespace

// A pattern can reach our folders without naming them, so every glob uses the interposed functions.
VERBENA_INTERPOSE int glob(const char* pattern, int flags, GlobError on_error,
                           glob_t* found) noexcept {
  if (glob_t* volatile unchecked = found; !unchecked || (flags & GLOB_ALTDIRFUNC) != 0)
    return next_glob(pattern, flags, on_error, found);
  found->gl_opendir = [](const char* path) -> void* { return opendir(path); };
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is glob's own.
  found->gl_readdir = [](void* stream) { return readdir(static_cast<DIR*>(stream)); };
  found->gl_closedir = [](void* stream) { closedir(static_cast<DIR*>(stream)); };
  found->gl_stat = stat;
  found->gl_lstat = lstat;
  const int result = next_glob(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
  if (result == 0) found->gl_flags &= ~GLOB_ALTDIRFUNC;
  return result;
}
VERBENA_ALIAS_64(glob);

VERBENA_INTERPOSE FTS* fts_open(char* const* paths, int options, WalkOrder order) {
  for (char* const* path = paths; *path && (options & ~FTS_OPTIONMASK) == 0; ++path)
    if (leads_to_ours(*path)) return call(&Hooks::open_walk, paths, options | walk_is_ours, order);
  return next_fts_open(paths, options, order);
}
VERBENA_ALIAS(fts64_open, fts_open);

VERBENA_INTERPOSE FTSENT* fts_read(FTS* walk) {
  return is_ours(walk) ? call(&Hooks::step_walk, walk, false) : next_fts_read(walk);
}
VERBENA_ALIAS(fts64_read, fts_read);

VERBENA_INTERPOSE FTSENT* fts_children(FTS* walk, int options) {
  return is_ours(walk) ? call(&Hooks::step_walk, walk, true) : next_fts_children(walk, options);
}
VERBENA_ALIAS(fts64_children, fts_children);

VERBENA_INTERPOSE int fts_close(FTS* walk) {
  if (!is_ours(walk)) return next_fts_close(walk);
  call(&Hooks::close_walk, walk);
  return 0;
}
VERBENA_ALIAS(fts64_close, fts_close);

VERBENA_INTERPOSE int nftw(const char* path, NftwVisit visit, int descriptors, int flags) {
  return leads_to_ours(path) ? walk_from(path, flags, visit)
                             : next_nftw(path, visit, descriptors, flags);
}
VERBENA_ALIAS_64(nftw);

VERBENA_INTERPOSE int ftw(const char* path, FtwVisit visit, int descriptors) {
  if (!leads_to_ours(path)) return next_ftw(path, visit, descriptors);
  return walk_from(path, 0, [&](const char* one, const struct stat* status, int type, FTW*) {
    return visit(one, status, type == FTW_SLN ? FTW_NS : type);
  });
}
VERBENA_ALIAS_64(ftw);

}  // namespace verbena::shim
