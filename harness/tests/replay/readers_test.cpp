#include "replay/readers.hpp"
#include "fixtures.hpp"

namespace cumemlab {
namespace {

replay_input input_from(const std::string& text) {
  const temporary_folder folder;
  write_file(folder.path() / "in", text);
  return read_replay_input({}, folder.path() / "in", -1);
}

std::string steps_from(const std::string& text) { return lowercase(to_string(input_from(text).scenario)); }

std::string with_each(std::string_view text, char from, std::string_view to) {
  return joined(split(text, from), to);
}

const std::string clean_log =
    "Thread,Time,Action,Pointer,Size,Stream\n"
    "7,10:00:00.000001,allocate,0x7f10,1048576,0\n"
    "7,10:00:00.000002,allocate,0,0,0\n"
    "7,10:00:00.000003,free,0x7f00,4096,0x55aa\n"
    "7,10:00:00.000004,allocate failure,(nil),2048,0x0\n"
    "7,10:00:00.000005,free,0x7f10,1048576,0x55aa\n";

TEST(typed_scenario, reads_the_same_however_it_is_typed) {
  const std::string clean =
      "pool limit=2560mib keep=all\nalloc a 1.5mib s0\nbusy s1\nwait s0 s1\nfree a s0\nsync\nfinish "
      "s1\ntrim\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) (utf16 += letter) += '\0';
  for (const std::string& text :
       {clean, utf16, "\xef\xbb\xbf" + with_each(clean, '\n', "\r\n"), with_each(clean, '\n', "\r"),
        with_each(clean, ' ', "\xc2\xa0\t"),
        std::string("# mine\n\n POOL Keep = ALL limit=2.5 GiB\nAlloc A 1,572,864 bytes # why\nbusy S1\nWAIT "
                    "S0 s1\nfree a\nsync\nfinish s1\ntrim")})
    EXPECT_EQ(steps_from(text), clean) << text;
}

TEST(typed_scenario, a_unit_is_not_taken_for_a_stream) {
  for (const std::string size : {"2 Gi", "2Gi", "2 gibibytes", "2. Gibibyte", "2048 Mi", "2,048.0 MiB"})
    EXPECT_EQ(steps_from("alloc a " + size), "pool keep=0\nalloc a 2048mib\n") << size;
  EXPECT_EQ(input_from("pool limit=78.9 GiB\nsync").scenario.pool.limit, 84718229914);
  EXPECT_THAT(steps_from("busy go\nsync s0\nalloc a 2 go"), HasSubstr("alloc a 2b go"));
  EXPECT_THAT(input_from("alloc a 2 Gigi").notes, testing::ElementsAre(HasSubstr("2 bytes in a stream")));
  EXPECT_THAT(input_from("alloc a 2 s1\nalloc b 4096 copy").notes, testing::IsEmpty());
}

TEST(typed_scenario, a_line_may_end_at_the_edge_of_what_is_read_at_once) {
  for (std::size_t length = 65530; length < 65537; ++length) {
    EXPECT_THAT(
        complaint_of([&] { input_from("#" + std::string(length - 1, ' ') + "\r\nsync\r\nwhat\r\n"); }),
        HasSubstr("line 3: unknown word"));
  }
}

TEST(typed_scenario, a_bad_line_is_named_with_its_cause) {
  std::string streams;
  for (int i = 0; i <= probe::most_streams; ++i) streams += fmt::format("busy s{}\n", i);
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"\naloc a 1", "line 2: unknown word \"aloc\"; did you mean"},
           {"alloc a 25 GB", "line 1: \"25 GB\" is ambiguous"},
           {"alloc a 25 G", "ambiguous"},
           {"alloc a 25 gigabytes", "ambiguous"},
           {"alloc a 25 Gigs s1", "ambiguous"},
           {"alloc a 2 GiBs", "unknown unit"},
           {"alloc a 2 Go", "unknown unit"},
           {"alloc a 2 PiB", "unknown unit"},
           {"alloc a 4 096", "write 4096 for one size"},
           {"alloc a 1.5 s1", "whole number"},
           {"alloc a -1", "negative"},
           {"alloc a 9007199254740993", "above the limit"},
           {"alloc a", "too few words; expected alloc NAME SIZE"},
           {"alloc a 1 s0 s1", "\"s1\" is a word too many"},
           {"trim s0", "a word too many"},
           {"alloc a 1MiB MiB", "is a unit"},
           {"alloc a 1\nalloc A 1", "line 2: A is allocated again, with no free since line 1"},
           {"alloc a 1\nfree a\nfree a", "line 3: a is not allocated"},
           {"busy\nalloc a 1\nfree a s1", "line 3: the free of a in s1 is not ordered"},
           {"busy\nwait s1 s0\nalloc a 1\nfree a s1", "not ordered"},
           {"sync\npool", "line 2: pool comes once"},
           {"pool limit=0", "leave it out"},
           {"pool cap=1", "unknown setting"},
           {"pool keep=1 keep=2", "twice"},
           {"pool keep", "has no size"},
           {"# nothing", "no steps"},
           {"7,t,free,0x1,1,0", "needs its header"},
           {std::string("PK\3\4\0", 5), "neither text nor a pickle"},
           {std::string(70000, 'x'), "line 1: longer than the limit"},
           {streams, "line 1025: more than the limit of 1024 streams"}})
    EXPECT_THAT(complaint_of([&, text = text] { input_from(text); }), HasSubstr(cause));
}

TEST(typed_scenario, a_free_is_ordered_by_waits_or_by_work_that_has_ended) {
  for (const std::string order :
       {"wait s1 s0", "wait s2 s0\nwait s1 s2", "sync s0", "finish", "wait s2 s0\nsync s2"})
    EXPECT_THAT(steps_from("busy\nalloc a 1\n" + order + "\nfree a s1"), HasSubstr("free a s1"));
}

TEST(rmm_log, has_what_was_live_before_and_what_was_refused) {
  EXPECT_EQ(steps_from(clean_log),
            "pool keep=all\nalloc 0x7f00 4kib 0x55aa\nalloc 0x7f10 1mib 0x0\nfree 0x7f00 0x55aa\nalloc "
            "refused 2kib 0x0\nfree refused 0x0\nfree 0x7f10 0x55aa\n");
  EXPECT_EQ(input_from(clean_log).first_refused_line, 5);
}

TEST(rmm_log, reads_the_same_from_a_spreadsheet) {
  const std::string quoted =
      '"' + with_each(with_each(trimmed(clean_log), ',', "\",\""), '\n', "\"\r\n\"") + '"';
  for (const std::string& text :
       {quoted, "sep=;\n" + with_each(clean_log, ',', ";") + ";;;;;\n",
        "My log\n\n" + with_each(clean_log, ',', "\t"), with_each(clean_log, ',', ", "),
        replaced(clean_log, "1048576", "\"1,048,576\""),
        replaced(with_each(clean_log, ',', ";"), "1048576", "1.048.576,00"),
        replaced(clean_log, "1048576,0", "1048576.0,0.0"), clean_log + split(clean_log, '\n')[0] + "\n"})
    EXPECT_EQ(steps_from(text), steps_from(clean_log)) << text;
}

TEST(rmm_log, a_last_line_that_is_cut_anywhere_is_left_out) {
  const std::string row = "7,10:00:00.000006,allocate,0x7f20,65536,0x55aa";
  for (std::size_t length = 1; length < row.size(); ++length) {
    if (row.substr(0, length).ends_with(",65536,0")) continue;  // A whole row, in the default stream.
    EXPECT_EQ(steps_from(clean_log + row.substr(0, length)), steps_from(clean_log)) << length;
    EXPECT_THAT(input_from(clean_log + row.substr(0, length)).notes, testing::Contains(HasSubstr("Line 7")));
  }
  EXPECT_THAT(steps_from(clean_log + row), HasSubstr("alloc 0x7f20"));
}

TEST(rmm_log, a_bad_line_is_named_with_its_cause) {
  for (const auto& [row, cause] : std::vector<std::pair<std::string, std::string>>{
           {"7,t,allocate,0x1,1.07E+09,0", "a spreadsheet has rounded"},
           {"7,t,allocate,0x1,many,0", "not a number of bytes"},
           {"7,t,allocate,there,1,0", "Pointer is \"there\""},
           {"7,t,resize,0x1,1,0", "Action is \"resize\""},
           {"7,t,free,0x7f10,1,0", "0x7f10 is not allocated"},
           {"7,t,allocate,0x1,1,048,576,0", "commas have split Size"},
           {"#N/A,#N/A,#N/A,#N/A,#N/A,#N/A", "Action is \"#N/A\""},
           {"#N/A", "1 field, where"},
           {"#REF!,t,allocate,0x1,1,0x2", "each thread's own"},
           {"7,t,free", "3 fields, where the header has 6"}})
    EXPECT_THAT(complaint_of([&, row = row] { input_from(clean_log + row + "\n"); }),
                testing::AllOf(HasSubstr("line 7: "), HasSubstr(cause)));
}

TEST(rmm_log, a_spreadsheets_error_is_no_comment) {
  for (const std::string cell : {"#N/A", "#WERT!", "#DIV/0!", "####"})
    EXPECT_THAT(steps_from(clean_log + cell + ",t,allocate,0x1,1,0\n"), HasSubstr("alloc 0x1 ")) << cell;
  for (const std::string comment : {"# a, b", "####", "#TODO,,,,,", "#7,t,allocate,0x1,1,0"})
    EXPECT_EQ(steps_from(clean_log + comment + "\n"), steps_from(clean_log)) << comment;
}

TEST(rmm_log, the_default_stream_is_one_and_each_thread_has_its_own) {
  const std::string header = "Thread,Action,Pointer,Size,Stream\n";
  EXPECT_THAT(input_from(header + "7,allocate,0xa,1,0\n8,allocate,0xb,1,0x1\n7,allocate,0xc,1,0x2\n"
                                  "8,allocate,0xd,1,0x2\n7,free,0xd,1,0x2")
                  .scenario.streams,
              testing::ElementsAre("0x0", "0x2", "0x2/2"));
  std::string crowd = header;
  for (int thread = 1; thread <= 2000; ++thread) crowd += fmt::format("{0},allocate,0x{0},1,0x2\n", thread);
  EXPECT_THAT(input_from(crowd).notes, testing::Contains(HasSubstr("2000 threads are played as 512")));
}

// Two threads allocate and free ten blocks in turn, with a row every 10 ms.
struct timed_log {
  using row = std::vector<std::string>;
  std::vector<row> rows;

  explicit timed_log(int first_second = 36000) {
    for (int i = 0; i < 20; ++i) {
      const int hundredths = (first_second * 100 + 90 + i) % 8'640'000;
      const int block = i / 2;
      rows.push_back({std::to_string(7 + block % 2),
                      fmt::format("{:02}:{:02}:{:02}.{:02}0000", hundredths / 360'000, hundredths / 6000 % 60,
                                  hundredths / 100 % 60, hundredths % 100),
                      i % 2 == 0 ? "allocate" : "free", fmt::format("0x7f{}0", block * 3 % 10),
                      std::to_string(1000 + block * 7 % 10), block % 3 == 0 ? "0x55" : "0x66"});
    }
  }
  void sort_by(int column) {
    std::ranges::stable_sort(rows, {}, [&](const row& each) { return each[column]; });
  }
  replay_input read() const {
    std::string text = "Thread,Time,Action,Pointer,Size,Stream\n";
    for (const row& each : rows) text += joined(each, ",") + "\n";
    return input_from(text);
  }
  std::string complaint() const {
    return complaint_of([&] { read(); });
  }
};

TEST(rmm_log, that_has_been_sorted_is_refused) {
  for (const auto& [column, name] :
       {std::pair{0, "Thread"}, {2, "Action"}, {3, "Pointer"}, {4, "Size"}, {5, "Stream"}}) {
    timed_log log;
    log.sort_by(column);
    EXPECT_THAT(log.complaint(), HasSubstr(std::string("sorted by ") + name));
    for (timed_log::row& each : log.rows) each[1] = each[1].substr(3, 7);  // As Excel saves it.
    EXPECT_THAT(log.complaint(), HasSubstr(std::string("sorted by ") + name));
  }
  timed_log reversed;
  std::ranges::reverse(reversed.rows);
  EXPECT_THAT(reversed.complaint(), HasSubstr("Time goes back"));
  timed_log at_midnight(86399);
  at_midnight.sort_by(1);
  EXPECT_THAT(at_midnight.complaint(), HasSubstr("Time goes back"));
  EXPECT_THAT(complaint_of([] { input_from("7,t,allocate,0x1,1,0\n" + clean_log); }),
              HasSubstr("line 1: this row is above the header"));
  EXPECT_THAT(complaint_of([] { input_from(clean_log + "7,t,allocate,0x1,1,0\n7,t,allocate,0x1,1,0\n"); }),
              HasSubstr("sorted or filtered"));
}

TEST(rmm_log, midnight_and_threads_that_race_are_in_order) {
  EXPECT_THAT(timed_log(86399).read().notes, testing::IsEmpty());
  timed_log raced;
  std::swap(raced.rows[5], raced.rows[6]);
  EXPECT_THAT(raced.read().notes, testing::IsEmpty());
}

TEST(rmm_log, an_order_that_cannot_be_told_is_played_with_a_note) {
  timed_log set_back;
  for (std::size_t i = 12; i < set_back.rows.size(); ++i) set_back.rows[i][1].replace(0, 2, "09");
  EXPECT_THAT(set_back.read().notes, testing::ElementsAre(HasSubstr("Time goes back at line 14")));
  timed_log timeless;
  timeless.sort_by(2);
  for (timed_log::row& each : timeless.rows) each[1] = "";
  EXPECT_THAT(timeless.read().notes, testing::ElementsAre(HasSubstr("in order of Action")));
}

TEST(pace, a_host_that_runs_ahead_keeps_streams_busy_and_orders_their_frees) {
  EXPECT_EQ(
      to_string(with_host_ahead(input_from("alloc a 1\nfree a s1\nsync\nalloc b 1").scenario)),
      "pool keep=0\nbusy s0\nalloc a 1B s0\nbusy s1\nwait s1 s0\nfree a s1\nsync\nbusy s0\nalloc b 1B s0\n");
}

}  // namespace
}  // namespace cumemlab
