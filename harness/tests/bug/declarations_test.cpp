#include "bug/declarations.hpp"
#include "fixtures.hpp"

namespace cumemlab {
namespace {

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
