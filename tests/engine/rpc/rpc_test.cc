#include "engine/base/random.h"
#include "engine/rpc/frame_buffer.h"
#include "tests/engine/rpc/peers.h"

namespace psctl::test {
namespace {

class Rpc : public ::testing::TestWithParam<Encryption> {
 protected:
  // Sends bytes without the transport, and returns all that comes back before the server hangs up.
  std::string SendRaw(std::string_view bytes) {
    const int socket_id = ConnectToLoopback(listener_->address().port);
    EXPECT_EQ(write(socket_id, bytes.data(), bytes.size()), static_cast<ssize_t>(bytes.size()));
    std::string received;
    for (char c = 0; read(socket_id, &c, 1) == 1;) received += c;
    close(socket_id);
    return received;
  }

  void ExpectEcho(const std::vector<std::string>& bodies, Lane lane = Lane::kData) {
    Inbox inbox;
    const auto dialer = Must(transport_->NewDialer());
    Link* link = dialer->Dial(listener_->address(), lane, &inbox);
    for (const std::string& body : bodies) SendBody(link, body);
    while (inbox.bodies.size() < bodies.size() && !inbox.closed) dialer->Wait();
    EXPECT_TRUE(inbox.bodies == bodies);
  }

  const std::unique_ptr<Transport> transport_ = NewTcpTransport("the secret", GetParam());
  Echo echo_;
  Echo control_;
  std::unique_ptr<Listener> listener_ =
      Must(transport_->Listen({"127.0.0.1", 0}, &echo_, &control_));
  Inbox inbox_;
};

// More is in flight than either side will queue, so the listener must hold back and go on.
TEST_P(Rpc, FramesOfAnySizeArriveWholeAndInOrder) {
  Random random(1);
  std::vector<std::string> bodies = {"", std::string(kMaxBodyBytes, 'x')};
  for (int i = 0; i < 200; ++i) {
    bodies.emplace_back(random.Below(i % 8 == 0 ? kMaxBodyBytes : 100), static_cast<char>(i));
  }
  ExpectEcho(bodies);
}

TEST_P(Rpc, APeerWithAnotherSecretIsRefused) {
  const auto other = NewTcpTransport("a guess", GetParam());
  const auto dialer = Must(other->NewDialer());
  SendBody(dialer->Dial(listener_->address(), Lane::kData, &inbox_), "early");
  while (!inbox_.closed) dialer->Wait();
  EXPECT_THAT(inbox_.closed->message(), HasSubstr("do not have the same secret"));
  EXPECT_EQ(echo_.frames, 0);
}

TEST_P(Rpc, GarbageAndEarlyFramesReachNobody) {
  const auto frame = [](size_t body_bytes) {
    FrameBuffer buffer;
    std::fill_n(buffer.AddFrame(0, body_bytes).body, body_bytes, 'x');
    return std::string(buffer.bytes().data(), buffer.size());
  };
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), frame(0), frame(64), frame(1 << 20).substr(0, 16)}) {
    EXPECT_THAT(SendRaw(bytes), ::testing::Not(HasSubstr("the secret")));
  }
  EXPECT_EQ(echo_.frames + control_.frames, 0);
  ExpectEcho({"still here"});
}

TEST_P(Rpc, FailuresNameTheAddress) {
  const Address address = listener_->address();
  EXPECT_EQ(transport_->Listen(address, &echo_, &control_).status().message(),
            "cannot listen on " + address.ToString() + ": address already in use");
  const auto dialer = Must(transport_->NewDialer());
  listener_.reset();
  dialer->Dial(address, Lane::kData, &inbox_);
  while (!inbox_.closed) dialer->Wait();
  EXPECT_EQ(inbox_.closed->message(), "connection refused");
}

TEST_P(Rpc, ADialNeverWaitsForANameService) {
  const auto dialer = Must(transport_->NewDialer());
  dialer->Dial({"localhost", listener_->address().port}, Lane::kData, &inbox_);
  while (!inbox_.closed) dialer->Wait();
  EXPECT_EQ(inbox_.closed->code(), Status::Code::kUnavailable);
  EXPECT_THAT(Must(transport_->Resolve({"localhost", 7})),
              ::testing::Contains(Address{"127.0.0.1", 7}));
}

TEST_P(Rpc, TheControlLaneAnswersWhileTheDataLaneWorks) {
  echo_.blocked = true;
  const auto dialer = Must(transport_->NewDialer());
  SendBody(dialer->Dial(listener_->address(), Lane::kData, &inbox_), "work");
  while (echo_.frames == 0) dialer->Wait();
  ExpectEcho({"beat"}, Lane::kControl);
  echo_.blocked = false;
  while (inbox_.bodies.empty()) dialer->Wait();
}

INSTANTIATE_TEST_SUITE_P(Links, Rpc, ::testing::Values(Encryption::kAuto, Encryption::kAlways),
                         [](const auto& each) { return each.index == 0 ? "Plain" : "Encrypted"; });

TEST(Address, ParsesWhatItPrints) {
  for (const char* text : {"a:1", "ps-0.ps.svc:65535", "10.0.0.1:7000", "[::1]:7000"}) {
    EXPECT_EQ(Must(Address::Parse(text)).ToString(), text);
  }
  for (const char* text :
       {"", "a", ":1", "a:", "a:0", "a:65536", "::1:7000", "http://a:1", "a b:1"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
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
