#pragma once

#include <fcntl.h>

#include <cerrno>
#include <type_traits>

#include "shim/interpose.hpp"
#include "shim/stand_in.hpp"

// Decides which calls on paths concern our folders in /sys and /dev. Every program under
// `verbena run` passes through here, so most paths are told by their text alone, and the provider
// is loaded only for ours.

namespace verbena::shim {

// Whether an open folder, or the working directory for AT_FDCWD, is one of ours or lies above one.
// The answer is kept for each descriptor number, until `examine_again` is called.
bool is_near(int folder);
// Whether it is a stand-in or lies among our folders, so that the provider must list it.
bool is_among_ours(int folder);
// For any other folder, returns one by one the entries that we add to the kernel's, and then null.
// This needs no provider, whose libraries could displace those that a program loads later.
dirent* next_added_entry(int folder);
void examine_again(int folder);
void on_folder_closed(int folder);
void on_folder_duplicated(int original, int copy);

// A quick test that is never false for one of our paths.
bool may_be_ours(int folder, const char* path);
// Whether a walk that starts at this path can meet one of ours, unless it starts at "/".
bool leads_to_ours(const char* path);

enum class Located : std::uint8_t { elsewhere, in_place, failed };
Located locate(int folder, const char* path, bool follows, Place& place);

// Sets errno, and returns what a libc function of this type returns for a failure.
template <class Result = int>
Result refuse(int error) {
  errno = error;
  if constexpr (std::is_pointer_v<Result>)
    return nullptr;
  else
    return -1;
}

// It is not inlined, so that other paths need no stack space for the Place.
template <class Ours, class Theirs>
[[gnu::noinline]] auto at_located_path(int folder, const char* path, bool follows, Ours ours,
                                       Theirs theirs) -> decltype(theirs(folder, path)) {
  Place place;  // NOLINT(*-member-init): `locate` fills it.
  const Located located = locate(folder, path, follows, place);
  if (located == Located::elsewhere) return theirs(folder, path);
  if (located == Located::failed) return refuse<decltype(theirs(folder, path))>(errno);
  return place.is_real ? theirs(AT_FDCWD, place.path.data()) : ours(place);
}

// Implements a call on a path. It calls `ours(place)` if the path is emulated, and otherwise
// `theirs(folder, path)`, which makes the real call.
template <class Ours, class Theirs>
auto at_path(int folder, const char* path, bool follows, Ours ours, Theirs theirs) {
  return may_be_ours(folder, path) ? at_located_path(folder, path, follows, ours, theirs)
                                   : theirs(folder, path);
}

// Returns false unless `fd` is a stand-in.
bool locate_stand_in(int fd, Place& place);

// Loads the provider if that has not been tried. Returns false if it is not there.
bool has_provider();

}  // namespace verbena::shim
