#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include "accounting/variables.hpp"
#include "support/text.hpp"

namespace cumemlab {

// Hears from the processes that cannot write their journal. An abstract socket needs no room and no
// permission. Without one, only the losses that they can mark in the folder are known.
class loss_listener {
 public:
  loss_listener() {
    sockaddr_un address{AF_UNIX};
    const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    std::ignore =
        bind(file, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length);
  }
  loss_listener(const loss_listener&) = delete;
  loss_listener& operator=(const loss_listener&) = delete;
  ~loss_listener() { close(file); }

  // The causes that still stand, by the name of the mark.
  settings losses() const {
    settings causes;
    std::string message(512, '\0');
    for (ssize_t size = 0; (size = recv(file, message.data(), message.size(), 0)) > 0;) {
      const std::vector<std::string> lines = split(message.substr(0, size), '\n');
      if (lines.size() != 2 ||
          !matches(std::string(explain::file_prefix) + "*" + explain::loss_suffix, lines[0]) ||
          lines[0].find('/') != std::string::npos)
        continue;
      lines[1].empty() ? void(causes.erase(lines[0])) : void(causes[lines[0]] = lines[1]);
    }
    return causes;
  }

  const std::string name =
      fmt::format("cumemlab-{:08x}{:08x}", std::random_device()(), std::random_device()());
  const int file = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
};

}  // namespace cumemlab
