#include <dirent.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "verbs/fixtures.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): each stream has one reader.
namespace verbena::test {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

constexpr const char* in_class = "/sys/class/infiniband/verbena0";
constexpr const char* in_devices = "/sys/devices/virtual/infiniband/verbena0";

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream{file} >> word;
  return word;
}

// glibc's own walks over a real copy of the tree say what ours must give.
struct SysfsWalk : testing::Test {
  SysfsWalk() {
    create_directories(copy);
    for (const auto& entry : fs::recursive_directory_iterator{in_devices}) {
      const fs::path to = copy / entry.path().lexically_relative(in_devices);
      if (entry.is_symlink())
        create_symlink(copy, to);
      else if (entry.is_directory())
        create_directory(to);
      else
        std::ofstream{to}.close();
    }
  }
  ~SysfsWalk() override { remove_all(copy.parent_path()); }

  const fs::path copy =
      fs::temp_directory_path() / fmt::format("verbena-{}", getpid()) / "verbena0";
};

Lines by_fts(std::string root) {
  const std::array<char*, 2> roots{root.data()};
  FTS* walk = fts_open(roots.data(), FTS_PHYSICAL, [](const FTSENT** one, const FTSENT** other) {
    return std::string_view{(*other)->fts_name}.compare((*one)->fts_name);
  });
  Lines lines;
  while (FTSENT* entry = fts_read(walk)) {
    const std::string name = entry->fts_name;
    lines.push_back(fmt::format("{} {} {} {}", entry->fts_path + root.size(), name,
                                entry->fts_level, entry->fts_info));
    if (name == "power" && entry->fts_info == FTS_D) fts_set(walk, entry, FTS_SKIP);
    if (name != "gid_attrs") continue;
    for (FTSENT* child = fts_children(walk, 0); child; child = child->fts_link)
      lines.emplace_back(child->fts_name);
  }
  EXPECT_EQ(fts_close(walk), 0);
  return lines;
}

std::multiset<std::string> by_nftw(const std::string& root, int flags) {
  static std::multiset<std::string> lines;
  const auto visit = [](const char* path, const struct stat* /*status*/, int type, FTW* at) -> int {
    const std::string name = path + at->base;
    lines.insert(fmt::format("{} {} {} {}", name, at->level, type, access(name.c_str(), F_OK)));
    return name == "gids" ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
  };
  EXPECT_EQ(nftw(root.c_str(), visit, 8, flags | FTW_PHYS | FTW_ACTIONRETVAL), 0);
  return std::exchange(lines, {});
}

TEST_F(SysfsWalk, GivesWhatGlibcGivesOnARealFolder) {
  EXPECT_GT(by_fts(copy).size(), 150);
  EXPECT_EQ(by_fts(in_devices), by_fts(copy));
  for (const int flags : std::array<int, 3>{0, FTW_DEPTH, FTW_MOUNT})
    EXPECT_EQ(by_nftw(in_devices, flags), by_nftw(copy, flags)) << flags;
}

TEST(Sysfs, AWalkThatFollowsLinksEntersEachFolderOnce) {
  static int found = 0;
  const auto visit = [](const char* path, const struct stat* /*status*/, int /*type*/, FTW* at) {
    found += path + at->base == std::string{"node_desc"} && first_word("node_desc") == "verbena0";
    return 0;
  };
  const fs::path start = fs::current_path();
  EXPECT_EQ(nftw(in_class, visit, 8, FTW_CHDIR), 0);
  EXPECT_EQ(found, 1);
  EXPECT_EQ(fs::current_path(), start);
}

TEST(Sysfs, APathResolvesThroughOurLinksAndOutAgain) {
  EXPECT_EQ(fs::read_symlink(in_class), "../../devices/virtual/infiniband/verbena0");
  EXPECT_EQ(fs::canonical("//sys/class/./infiniband/verbena0/subsystem/verbena0/"), in_devices);
  EXPECT_EQ(fs::canonical(fs::path{in_class} / "../../../../../proc"), "/proc");
  const fs::path type = fs::path{in_class} / "node_type";
  for (const auto& [path, flags, error] : {std::tuple{type / "", O_RDONLY, ENOTDIR},
                                           {type, O_WRONLY, EACCES},
                                           {in_class, O_NOFOLLOW, ELOOP},
                                           {in_class, O_WRONLY, EISDIR},
                                           {fs::path{in_class} / "none/..", O_RDONLY, ENOENT}}) {
    EXPECT_EQ(open(path.c_str(), flags), -1);
    EXPECT_EQ(errno, error) << path;
  }
}

TEST(Sysfs, EveryParentsDescriptorLeadsThereAndSoDoesItsDuplicate) {
  const fs::path file = fs::path{in_devices} / "ports/1/lid";
  struct stat wanted {};
  ASSERT_EQ(stat(file.c_str(), &wanted), 0);
  for (fs::path parent = file; parent != "/";) {
    parent = parent.parent_path();
    const int opened = open(parent.c_str(), O_RDONLY | O_DIRECTORY);
    const int folder = dup(opened);
    close(opened);
    const int fd = openat(folder, file.lexically_relative(parent).c_str(), O_RDONLY);
    struct stat status {};
    EXPECT_TRUE(fstat(fd, &status) == 0 && status.st_ino == wanted.st_ino) << parent;
    EXPECT_EQ(fs::read_symlink(fmt::format("/proc/self/fd/{}", folder)), parent);
    close(fd);
    close(folder);
  }
}

TEST(Sysfs, AListingCanBeRepeatedSortedAndMatched) {
  DIR* folder = opendir("/sys/class/infiniband_verbs");
  ASSERT_NE(readdir(folder), nullptr);
  const long second = telldir(folder);
  const std::string name = readdir(folder)->d_name;
  seekdir(folder, second);
  EXPECT_EQ(readdir(folder)->d_name, name);
  closedir(folder);

  dirent** entries = nullptr;
  ASSERT_EQ(scandir("/sys/class/infiniband/verbena0/ports", &entries, nullptr, alphasort), 3);
  EXPECT_STREQ(entries[2]->d_name, "1");
  for (dirent* entry : std::span{entries, 3}) std::free(entry);
  std::free(entries);

  glob_t found{};
  ASSERT_EQ(glob("/sys/cl*/inf*/verbena?/ports/*/lid", 0, nullptr, &found), 0);
  EXPECT_EQ(found.gl_pathv[0], fs::path{in_class} / "ports/1/lid");
  globfree(&found);
}

using SysfsCounter = LoopbackTest;

TEST_F(SysfsCounter, IsNewForEachReadFromTheStartOfAnOpenFile) {
  const int fd = open("/sys/class/infiniband/verbena0/ports/1/hw_counters/sent_pkts", O_RDONLY);
  const auto count = [&] {
    std::array<char, 32> text{};
    EXPECT_GT(pread(fd, text.data(), text.size() - 1, 0), 0);
    return std::stoull(text.data());
  };
  const auto before = count();
  ASSERT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
  EXPECT_GE(count(), before + 2);
  close(fd);
}

}  // namespace
}  // namespace verbena::test
// NOLINTEND(concurrency-mt-unsafe)
