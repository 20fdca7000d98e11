#include "bug/declarations.hpp"
#include "corpus/source_files.hpp"
#include "fixtures.hpp"

namespace cumemlab {
namespace {

std::string hash_of(const std::string& experiment, const std::string& header = "int a;",
                    const std::string& unused = "") {
  const temporary_folder folder;
  write_file(folder.path() / "one.cu", "#include \"probe/used.hpp\"\n" + experiment);
  write_file(folder.path() / "probe/used.hpp", header);
  write_file(folder.path() / "probe/unused.hpp", unused);
  return source_hash(folder.path(), "one");
}

TEST(source_hash, is_blind_to_comments_and_spacing_and_to_nothing_else) {
  const std::string plain = hash_of(R"(int f() { return g("a // b", 1'000); })");
  EXPECT_EQ(plain, hash_of("// it's new\nint f(){\r\n  return g( \"a // b\" , /* n */ 1'000);\n}\n"));
  EXPECT_EQ(plain, hash_of(R"(int f() { return g("a // b", 1'000); })", "int a;", "int b;"));
  EXPECT_NE(plain, hash_of(R"(int f() { return g("a // c", 1'000); })"));
  EXPECT_NE(plain, hash_of(R"(int f() { return g("a // b", 1'000); })", "int b;"));
}

TEST(source_hash, every_recording_comes_from_the_present_source) {
  for (const result& each : recordings()) {
    EXPECT_EQ(each.environment.source_hash, source_hash(project / "experiments", each.experiment.name))
        << each.path;
  }
}

TEST(declarations, only_what_is_reached_is_kept) {
  const source_outline outline = outline_of(R"(// Opening.

#include <map>

namespace probe {

// A box.
template <typename T>
struct box {
  T open() { return helper(); }
  void spare() { unreached(); }
};

}  // namespace probe

#define TWICE(x) \
  ((x) + (x))

int helper() { return TWICE(1); }

void unreached() {
  puts("} helper");
}
)");
  EXPECT_EQ(outline.opening_comment, "// Opening.");
  EXPECT_THAT(outline.system_includes, testing::ElementsAre("#include <map>"));
  const std::vector<declaration> needed =
      needed_by("probe::box<int>().open(); other.unreached;", outline.declarations);
  EXPECT_THAT(names_in(needed), testing::ElementsAre("box", "TWICE", "helper"));
  EXPECT_EQ(needed.at(0).text,
            "// A box.\ntemplate <typename T>\nstruct box {\n  T open() { return helper(); }\n};");
  EXPECT_TRUE(needed.at(0).in_probe);
  EXPECT_FALSE(needed.at(2).in_probe);
}

}  // namespace
}  // namespace cumemlab
