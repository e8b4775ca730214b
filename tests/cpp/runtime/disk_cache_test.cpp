#include "runtime/disk_cache.h"

#include <iterator>

#include "harness.h"
#include "sandbox.h"

namespace thor::testing {
namespace {

namespace fs = std::filesystem;

/// A cache that holds one entry.
struct Fixture {
  TemporaryDirectory root;
  DiskCache cache{root.path() + "/not/made/yet"};
  std::string value{"machine\0code", 12};
  fs::path file;
  std::string contents;

  Fixture() {
    CHECK(!cache.write("key", value));
    file = *fs::directory_iterator(root.path() + "/not/made/yet/kernels");
    std::ifstream stream(file);
    contents.assign(std::istreambuf_iterator<char>(stream), {});
  }
};

}  // namespace

TEST(an_entry_is_found_by_its_key_alone) {
  const Fixture one;
  CHECK(one.cache.read("key") == one.value);
  CHECK(!one.cache.read("ke") && !one.cache.read("keys"));
}

TEST(damage_to_any_byte_of_an_entry_is_a_miss) {
  const Fixture one;
  for (size_t at = 0; at < one.contents.size(); ++at) {
    std::string flipped = one.contents;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, one.contents.substr(0, at), one.contents + std::string(at + 1, '\0')}) {
      std::ofstream(one.file) << damaged;
      CHECK(!one.cache.read("key"));
    }
  }
  CHECK(!one.cache.write("key", one.value));
  CHECK(one.cache.read("key") == one.value);
}

TEST(entries_are_private_and_one_that_others_could_write_is_a_miss) {
  const Fixture one;
  CHECK(fs::status(one.file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(fs::status(one.file.parent_path()).permissions() == fs::perms::owner_all);
  fs::permissions(one.file, fs::perms::group_write, fs::perm_options::add);
  CHECK(!one.cache.read("key"));
}

TEST(a_failed_write_says_where_and_why) {
  const Fixture one;
  CHECK_EQ(DiskCache(one.file).write("key", "value").value_or(""),
           format("cannot write to {}: Not a directory", one.file.string()));
}

TEST(the_directory_is_the_setting_or_else_follows_xdg) {
  const auto directory = [](const char* thor, const char* xdg, const char* home) {
    const Setting settings[] = {{"THOR_CACHE_DIR", thor}, {"XDG_CACHE_HOME", xdg}, {"HOME", home}};
    return DiskCache::default_directory();
  };
  CHECK_EQ(directory("/chosen", "/xdg", "/home"), "/chosen");
  CHECK_EQ(directory("", "/xdg", "/home"), "/xdg/thor");
  CHECK_EQ(directory("", "relative", "/home"), "/home/.cache/thor");
  CHECK_EQ(directory("", "", ""), "");
}

}  // namespace thor::testing
