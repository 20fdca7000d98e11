#include <random>

#include "corpus/source_files.hpp"
#include "fixtures.hpp"
#include "parsers.hpp"

namespace cumemlab {
namespace {

driver_version random_version(std::mt19937& random) {
  const std::array minors{5, 9, 10, 95, 105};
  std::string text = fmt::format("{}.{:02}", 578 + random() % 4, minors.at(random() % minors.size()));
  if (random() % 4 != 0) text += fmt::format(".{:02}", random() % 12);
  return parse_driver_version(text);
}

std::int64_t as_one_number(const driver_version& version) {
  std::vector<std::string> parts = split(version.text + ".0", '.');
  return std::stoll(parts[0]) * 1'000'000 + std::stoll(parts[1]) * 1000 + std::stoll(parts[2]);
}

TEST(driver_version, compares_as_numbers_and_keeps_its_text) {
  EXPECT_GT(parse_driver_version("580.105.08"), parse_driver_version("580.95.05"));
  EXPECT_EQ(parse_driver_version(" R580.95.05 ").text, "580.95.05");
  for (const char* bad : {"", "580.", "580..1", "5.8.0.1", "latest", "-580", "99999999999"}) {
    EXPECT_THAT(complaint_of([&] { parse_driver_version(bad); }), HasSubstr("not a driver version")) << bad;
  }
}

TEST(driver_version, order_and_ranges_agree_with_arithmetic) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const driver_version a = random_version(random);
    const driver_version b = random_version(random);
    const driver_version c = random_version(random);
    ASSERT_EQ(a <=> b, as_one_number(a) <=> as_one_number(b)) << a.text << " " << b.text;
    if (a >= b) continue;
    const driver_range range = parse_driver_range(">=" + a.text + " <" + b.text);
    ASSERT_EQ(range.contains(c), as_one_number(a) <= as_one_number(c) && as_one_number(c) < as_one_number(b));
    ASSERT_EQ(parse_driver_range(to_string(range)), range);
    const driver_range from_c = parse_driver_range(">=" + c.text);
    ASSERT_EQ(range.overlaps(from_c), as_one_number(c) < as_one_number(b));
    ASSERT_EQ(range.overlaps(from_c), from_c.overlaps(range));
    for (const auto& [sign, opposite] : {std::pair{"<", ">="}, {"<=", ">"}}) {
      ASSERT_NE(parse_driver_range(sign + a.text).contains(c),
                parse_driver_range(opposite + a.text).contains(c));
    }
  }
}

TEST(driver_range, a_short_version_stands_for_its_branch) {
  const driver_version build = parse_driver_version("580.95.05");
  for (const char* holds : {"580", "<=580", ">=580", "==580.95", "ANY", ">= 580, < 595", "<595 >575"}) {
    EXPECT_TRUE(parse_driver_range(holds).contains(build)) << holds;
  }
  for (const char* fails : {">580", "<580", "580.9", "590"})
    EXPECT_FALSE(parse_driver_range(fails).contains(build)) << fails;
  for (const char* bad : {"", ">=", "=>580", ">=595 <580", "580 590", "580-595", ">=580 and <595"}) {
    EXPECT_THAT(complaint_of([&] { parse_driver_range(bad); }), HasSubstr("not a driver")) << bad;
  }
}

TEST(size, is_read_as_people_write_it) {
  for (const char* text : {"68 MiB", "68MiB", " 68  mib ", "68.0 MIB", "69632 KiB", "71303168",
                           "71,303,168 bytes", "68Mi", "68 mebibytes", "69,632.0 KiB", "68\xc2\xa0MiB"}) {
    EXPECT_EQ(parse_size(text), 68 * mib) << text;
  }
  EXPECT_EQ(parse_size("0.5 GiB"), 512 * mib);
  EXPECT_EQ(parse_size("-130 MiB"), -130 * mib);
}

TEST(size, that_could_mean_two_things_is_refused) {
  for (const auto& [text, cause] : {std::pair{"68 MB", "ambiguous"},
                                    {"68M", "ambiguous"},
                                    {"1,024 MiB", "ambiguous"},
                                    {"0,5 GiB", "not a size"},
                                    {"68 megabytes", "ambiguous"},
                                    {"1.024", "whole number"},
                                    {"68 MiBs", "unknown unit"},
                                    {"99999 TiB", "limit"}}) {
    const std::string written = text;
    EXPECT_THAT(complaint_of([&] { parse_size(written); }), HasSubstr(cause)) << text;
  }
}

TEST(size, as_it_is_printed_for_people_is_rounded_except_in_an_expectation) {
  EXPECT_EQ(parse_size("78.9GiB"), 84718229914);
  EXPECT_EQ(parse_size("78.9 GiB"), 84718229914);
  EXPECT_EQ(parse_size(rounded_size(552402944)), 552389837);
  EXPECT_THAT(complaint_of([] {
                expectations_from(
                    R"("behaviours": [{"says": "x", "case": "*", "reading": "a", "equals": "526.8 MiB"}])");
              }),
              HasSubstr("whole number"));
}

TEST(size, is_printed_exactly) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 2000; ++round) {
    const auto bytes = (static_cast<std::int64_t>(random() % 2'000'000) - 1'000'000) * (1LL << random() % 24);
    ASSERT_EQ(parse_exact_size(format_size(bytes)), bytes);
  }
  EXPECT_EQ(format_size(552402944), "526.8125 MiB");
}

TEST(parsers, refuse_mangled_text_or_read_what_they_print) {
  std::mt19937 random(3);
  constexpr std::string_view letters = "0123456789999.,-+eE <>=*\"\\[]{}kKmMiBvr\t\xc2\xa0\xff";
  for (int round = 0; round < 20000; ++round) {
    std::string text(parser_seeds.at(random() % parser_seeds.size()));
    for (auto edits = random() % 4; edits > 0; --edits)
      text.replace(random() % (text.size() + 1), random() % 3, random() % 4,
                   letters[random() % letters.size()]);
    ASSERT_NO_THROW(exercise_parsers(text)) << text;
  }
}

TEST(text, wildcards_treat_brackets_as_text) {
  EXPECT_TRUE(matches("order[*]", "order[streams=blocking]"));
  EXPECT_TRUE(matches("*a*b", "xaab"));
  EXPECT_FALSE(matches("ab*ba", "aba"));
  EXPECT_FALSE(matches("taken[12]", "taken1"));
}

TEST(text, a_quoted_word_survives_a_shell) {
  const std::string hostile = "a b'$(echo no);`x`\"*";
  EXPECT_EQ(run_process({{"sh", "-c", "printf %s " + shell_word(hostile)}}).output, hostile);
}

TEST(environment, its_folder_is_safe_and_follows_what_can_change_a_reading) {
  environment first = recording("context_growth").environment;
  environment second = first;
  second.kernel = second.source_hash = "another";
  EXPECT_EQ(environment_folder(first), environment_folder(second));
  second.cublas = "99.0.0";
  EXPECT_NE(environment_folder(first), environment_folder(second));
  first.gpu = "../../<etc>";
  EXPECT_THAT(environment_folder(first), testing::StartsWith("etc/580."));
}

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

}  // namespace
}  // namespace cumemlab
