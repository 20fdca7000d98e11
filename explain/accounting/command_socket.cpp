#include "accounting/command_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <tuple>

namespace cumemlab::explain {
namespace {

struct socket_address {
  explicit socket_address(const std::string& name)
      : size(offsetof(sockaddr_un, sun_path) + 1 + name.copy(place.sun_path + 1, sizeof place.sun_path - 1)) {
  }

  sockaddr_un place{AF_UNIX};
  socklen_t size;
};

// A datagram with room for one descriptor.
struct envelope {
  explicit envelope(std::string& bytes) : part{bytes.data(), bytes.size()} {}

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

int new_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

}  // namespace

bool tell_command(const std::string& command, const command_message& message) {
  socket_address to(command);
  std::string bytes = message.file_name + "\n" + message.text;
  envelope sent(bytes);
  sent.header.msg_name = &to.place;
  sent.header.msg_namelen = to.size;
  cmsghdr* rights = CMSG_FIRSTHDR(&sent.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &message.descriptor, sizeof(int));
  if (message.descriptor < 0) sent.header.msg_controllen = 0;

  const int sender = new_socket();
  const bool is_sent = sendmsg(sender, &sent.header, MSG_NOSIGNAL) >= 0;
  const int cause = errno;
  if (sender >= 0) close(sender);
  errno = cause;
  return is_sent;
}

std::optional<command_message> next_message(int socket) {
  std::string bytes(1 << 14, '\0');
  envelope got(bytes);
  const ssize_t size = recvmsg(socket, &got.header, MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  bytes.resize(size);
  const std::size_t end = bytes.find('\n');
  command_message message{bytes.substr(0, end), end == std::string::npos ? "" : bytes.substr(end + 1)};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&got.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(&message.descriptor, CMSG_DATA(rights), sizeof(int));
  return message;
}

int open_command_socket(const std::string& command) {
  socket_address own(command);
  const int made = new_socket();
  std::ignore = bind(made, reinterpret_cast<sockaddr*>(&own.place), own.size);
  return made;
}

}  // namespace cumemlab::explain
