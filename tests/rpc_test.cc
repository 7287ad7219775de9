#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>

#include "engine/base/random.h"
#include "engine/ps/protocol.pb.h"
#include "engine/rpc/frame_buffer.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

void Send(Link* link, std::string_view body) {
  proto::Reply header;
  header.set_sequence(body.size());
  std::copy(body.begin(), body.end(), link->Send(header, body.size()));
}

struct Echo final : Receiver {
  Status OnFrame(Link* link, const Frame& frame) override {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(frame.body.data()) % 8, 0U);
    ++frames;
    Send(link, frame.body);
    return {};
  }
  void OnClose(Link* /*link*/, const Status& /*reason*/) override {}

  std::atomic<int> frames = 0;
};

struct Inbox final : Receiver {
  Status OnFrame(Link* /*link*/, const Frame& frame) override {
    bodies.emplace_back(frame.body);
    return {};
  }
  void OnClose(Link* /*link*/, const Status& /*reason*/) override { closed = true; }

  std::vector<std::string> bodies;
  bool closed = false;
};

class Rpc : public ::testing::Test {
 protected:
  // Sends bytes without the transport, and returns all that comes back before the server hangs up.
  std::string SendRaw(std::string_view bytes) {
    const int socket_id = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in to = {};
    to.sin_family = AF_INET;
    to.sin_port = htons(listener_->address().port);
    to.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    EXPECT_EQ(connect(socket_id, reinterpret_cast<sockaddr*>(&to), sizeof to), 0);
    EXPECT_EQ(write(socket_id, bytes.data(), bytes.size()), static_cast<ssize_t>(bytes.size()));
    std::string received;
    for (char c = 0; read(socket_id, &c, 1) == 1;) received += c;
    close(socket_id);
    return received;
  }

  void ExpectEcho(const std::vector<std::string>& bodies) {
    Inbox inbox;
    const auto dialer = Must(transport_->NewDialer());
    Link* link = Must(dialer->Connect(listener_->address(), &inbox));
    for (const std::string& body : bodies) Send(link, body);
    while (inbox.bodies.size() < bodies.size() && !inbox.closed) dialer->Wait();
    EXPECT_TRUE(inbox.bodies == bodies);
  }

  const std::unique_ptr<Transport> transport_ = NewTcpTransport("the secret");
  Echo echo_;
  std::unique_ptr<Listener> listener_ = Must(transport_->Listen({"127.0.0.1", 0}, &echo_));
  Inbox inbox_;
};

// More is in flight than either side will queue, so the listener must hold back and go on.
TEST_F(Rpc, FramesOfAnySizeArriveWholeAndInOrder) {
  Random random(1);
  std::vector<std::string> bodies = {"", std::string(kMaxBodyBytes, 'x')};
  for (int i = 0; i < 200; ++i) {
    bodies.emplace_back(random.Below(i % 8 == 0 ? kMaxBodyBytes : 100), static_cast<char>(i));
  }
  ExpectEcho(bodies);
}

TEST_F(Rpc, APeerWithAnotherSecretIsRefused) {
  const auto other = NewTcpTransport("a guess");
  const auto dialer = Must(other->NewDialer());
  EXPECT_THAT(dialer->Connect(listener_->address(), &inbox_).status().message(),
              HasSubstr("do not have the same secret"));
}

TEST_F(Rpc, GarbageAndEarlyFramesReachNobody) {
  const auto frame = [](size_t body_bytes) {
    FrameBuffer buffer;
    std::fill_n(buffer.AddFrame(0, body_bytes).body, body_bytes, 'x');
    return std::string(buffer.bytes().data(), buffer.size());
  };
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), frame(0), frame(64), frame(1 << 20).substr(0, 16)}) {
    EXPECT_THAT(SendRaw(bytes), ::testing::Not(HasSubstr("the secret")));
  }
  EXPECT_EQ(echo_.frames, 0);
  ExpectEcho({"still here"});
}

TEST_F(Rpc, FailuresNameTheAddress) {
  const Address address = listener_->address();
  EXPECT_EQ(transport_->Listen(address, &echo_).status().message(),
            "cannot listen on " + address.ToString() + ": address already in use");
  const auto dialer = Must(transport_->NewDialer());
  Must(dialer->Connect(address, &inbox_));
  listener_.reset();
  while (!inbox_.closed) dialer->Wait();
  EXPECT_EQ(dialer->Connect(address, &inbox_).status().message(),
            "cannot connect to " + address.ToString() + ": connection refused");
}

TEST(FrameBuffer, PutsFramesTogetherFromAnyPieces) {
  Random random(1);
  FrameBuffer sent;
  for (int i = 0; i < 300; ++i) {
    const FrameBuffer::Room room = sent.AddFrame(i % 11, i * 31);
    std::fill_n(room.header, i % 11, 'h');
    std::fill_n(room.body, i * 31, static_cast<char>(i));
  }
  FrameBuffer received;
  int next = 0;
  for (std::span<char> rest = sent.bytes(); !rest.empty();) {
    const std::span<char> room = received.ReceiveRoom();
    const size_t size = std::min({rest.size(), room.size(), 1 + random.Below(9000)});
    std::copy_n(rest.data(), size, room.data());
    received.Received(size);
    rest = rest.subspan(size);
    for (; const std::optional<Frame> frame = Must(received.TakeFrame()); ++next) {
      EXPECT_EQ(frame->header, std::string(next % 11, 'h'));
      EXPECT_EQ(frame->body, std::string(next * 31, static_cast<char>(next)));
    }
  }
  EXPECT_EQ(next, 300);
}

}  // namespace
}  // namespace psctl::test
