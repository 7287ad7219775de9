// The two ends of a link, for tests of the transport.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "engine/rpc/transport.h"
#include "engine/store/protocol.pb.h"
#include "tests/support/expect.h"

namespace psctl::test {

inline sockaddr_in LoopbackAddress(uint16_t port) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

inline int ConnectToLoopback(uint16_t port) {
  const int id = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in to = LoopbackAddress(port);
  EXPECT_EQ(connect(id, reinterpret_cast<sockaddr*>(&to), sizeof to), 0);
  return id;
}

inline void SendBody(Link* link, std::string_view body) {
  proto::Reply header;
  header.set_sequence(body.size());
  std::copy(body.begin(), body.end(), link->Send(header, body.size()));
}

struct Echo final : Receiver {
  Status OnFrame(Link* link, const Frame& frame) override {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(frame.body.data()) % 8, 0U);
    ++frames;
    while (blocked) std::this_thread::yield();
    SendBody(link, frame.body);
    return {};
  }
  void OnClose(Link* /*link*/, const Status& /*reason*/) override {}

  std::atomic<int> frames = 0;
  std::atomic<bool> blocked = false;
};

struct Inbox final : Receiver {
  Status OnFrame(Link* /*link*/, const Frame& frame) override {
    bodies.emplace_back(frame.body);
    return {};
  }
  void OnClose(Link* /*link*/, const Status& reason) override { closed = reason; }

  std::vector<std::string> bodies;
  std::optional<Status> closed;
};

}  // namespace psctl::test
