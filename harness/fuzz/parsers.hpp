#pragma once

#include <array>
#include <string_view>

namespace cumemlab {

// Gives the text to the size, version, range, reading, scenario and log parsers. Each must refuse it with an
// input_error, or read a value that it reads again from that value's own text. Anything else throws.
void exercise_parsers(std::string_view text);

// Something valid for each of them, to start from.
constexpr auto parser_seeds = std::to_array<std::string_view>(
    {"68 MiB", "-0.5GiB", "1,024.3 Mi", "71,303,168 bytes", "R580.95.05", ">=580 <595", ">999998, <=999999.1",
     "any", R"({"name": "held[live=10]", "unit": "bytes", "value": "6 MiB"})",
     R"({"name": "time", "unit": "seconds", "value": 1.5e-3})",
     R"({"name": "order", "unit": "outcome", "value": "overlap"} // seen)",
     "pool limit=96MiB keep=32 MiB\nalloc a 40MiB\nbusy\nwait s1 s0\nfree a s1\nalloc b 64MiB # x\nsync "
     "s1\ntrim\nfinish\n",
     "Thread,Time,Action,Pointer,Size,Stream\n1,t,free,0x10,512,0\n1,t,allocate,0x20,\"4,096\",0x5\n1,t,"
     "allocate failure,(nil),99,0\n1,t,free,0x20,4096,0x6\n1,t,allo",
     "Thread,Time,Action,Pointer,Size,Stream\n1,23:59:59.999999,allocate,0x10,512,0x2\n2,00:00:00.000001,"
     "free,0x10,512,0x2\n"});

}  // namespace cumemlab
