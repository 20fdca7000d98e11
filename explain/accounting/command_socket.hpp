#pragma once

#include <optional>
#include <string>

// How a traced process reaches its command. An abstract socket needs no room on a disk, and no permission.
namespace cumemlab::explain {

struct command_message {
  std::string file_name;
  std::string text;
  int descriptor = -1;  // Sent along, unless it is negative.
};

// Neither of these waits. Returns false with errno set.
bool tell_command(const std::string& command, const command_message& message);
std::optional<command_message> next_message(int socket);

// Negative if there can be none.
int open_command_socket(const std::string& command);

}  // namespace cumemlab::explain
