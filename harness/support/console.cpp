#include "support/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/process.hpp"

namespace cumemlab {
namespace {

bool bar_shown = false;

bool is_terminal(int file) {
  const char* kind = std::getenv("TERM");
  return isatty(file) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void clear_bar() {
  if (std::exchange(bar_shown, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace

void print(std::string_view text) {
  clear_bar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw measurement_error(fmt::format("cannot write the output: {}", std::strerror(errno)));
  }
}

void print(const document& content) {
  print(render_text(content, is_terminal(STDOUT_FILENO) && !environment_variable("NO_COLOR")));
}

void tell(std::string_view message) {
  clear_bar();
  std::fputs((printable(message) + "\n").c_str(), stderr);
}

void show_progress(std::size_t done, std::size_t total, const std::string& now) {
  if (!is_terminal(STDERR_FILENO)) return;
  constexpr std::size_t bar_width = 24;
  winsize size{};
  const std::size_t columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const std::string filled(bar_width * done / std::max<std::size_t>(total, 1), '#');
  const std::string line = fmt::format("[{:.<{}}] {}/{} {}", filled, bar_width, done, total, now);
  clear_bar();
  std::fputs(line.substr(0, columns - 1).c_str(), stderr);
  bar_shown = true;
}

}  // namespace cumemlab
