#include <poll.h>

#include <array>

#include "engine/base/random.h"
#include "engine/rpc/tls_session.h"
#include "tests/engine/rpc/peers.h"

namespace psctl::test {
namespace {

// Passes one connection on to a listener, and records its bytes.
class RecordingProxy {
 public:
  enum Direction { kToListener, kToDialer };

  // May change `bytes`, which come after `offset` others in their direction.
  using Alter = std::function<void(Direction direction, size_t offset, std::string& bytes)>;

  RecordingProxy(uint16_t target, const Alter& alter) {
    sockaddr_in own = LoopbackAddress(0);
    socklen_t length = sizeof own;
    const int entrance = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(bind(entrance, reinterpret_cast<sockaddr*>(&own), length), 0);
    EXPECT_EQ(listen(entrance, 1), 0);
    getsockname(entrance, reinterpret_cast<sockaddr*>(&own), &length);
    port_ = ntohs(own.sin_port);
    thread_ = std::jthread([=, this] {
      const int dialer = accept(entrance, nullptr, nullptr);
      const int listener = ConnectToLoopback(target);
      Forward(dialer, listener, alter);
      for (const int id : {entrance, dialer, listener}) close(id);
    });
  }

  Address address() const { return {"127.0.0.1", port_}; }

  // Waits until one side has hung up.
  std::string Finish() {
    thread_.join();
    return recorded_[kToListener] + recorded_[kToDialer];
  }

 private:
  void Forward(int dialer, int listener, const Alter& alter) {
    std::array<pollfd, 2> sources = {{{dialer, POLLIN, 0}, {listener, POLLIN, 0}}};
    while (poll(sources.data(), sources.size(), -1) > 0) {
      const Direction direction = sources[kToListener].revents != 0 ? kToListener : kToDialer;
      std::string bytes(1 << 16, '\0');
      const ssize_t size = read(sources[direction].fd, bytes.data(), bytes.size());
      if (size <= 0) return;
      bytes.resize(size);
      if (alter) alter(direction, recorded_[direction].size(), bytes);
      recorded_[direction] += bytes;
      send(sources[1 - direction].fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
  }

  uint16_t port_ = 0;
  std::array<std::string, 2> recorded_;
  std::jthread thread_;
};

class Tls : public ::testing::Test {
 protected:
  // Has body_ echoed, unless the link closes first. Returns what the proxy saw.
  std::string EchoThrough(RecordingProxy& proxy, Transport& transport, Lane lane) {
    auto dialer = Must(transport.NewDialer());
    SendBody(dialer->Dial(proxy.address(), lane, &inbox_), body_);
    while (inbox_.bodies.empty() && !inbox_.closed) dialer->Wait();
    dialer.reset();
    return proxy.Finish();
  }

  std::string EchoThroughProxy(Encryption listening, Encryption dialing, Lane lane,
                               const RecordingProxy::Alter& alter = nullptr) {
    inbox_ = {};
    echo_.frames = 0;
    const auto server = NewTcpTransport("the secret", listening);
    const auto client = NewTcpTransport("the secret", dialing);
    const auto listener = Must(server->Listen({"127.0.0.1", 0}, &echo_, &echo_));
    RecordingProxy proxy(listener->address().port, alter);
    return EchoThrough(proxy, *client, lane);
  }

  // Applies `change` to one byte of an encrypted link.
  void EchoWithChange(RecordingProxy::Direction where, size_t position, Lane lane,
                      const std::function<void(char&)>& change) {
    EchoThroughProxy(Encryption::kAlways, Encryption::kAuto, lane,
                     [&](RecordingProxy::Direction direction, size_t offset, std::string& bytes) {
                       if (direction != where || position - offset >= bytes.size()) return;
                       change(bytes[position - offset]);
                     });
  }

  const std::string body_ = "a confidential row" + std::string(8000, '.');
  Echo echo_;
  Inbox inbox_;
};

TEST_F(Tls, LoopbackIsPlainUnlessEitherSideAsks) {
  const auto all = {Encryption::kAuto, Encryption::kAlways, Encryption::kOff};
  for (const Encryption listening : all) {
    for (const Encryption dialing : all) {
      for (const Lane lane : {Lane::kData, Lane::kControl}) {
        const std::string seen = EchoThroughProxy(listening, dialing, lane);
        EXPECT_TRUE(inbox_.bodies == std::vector{body_});
        EXPECT_EQ(seen.find("confidential") == std::string::npos,
                  listening == Encryption::kAlways || dialing == Encryption::kAlways);
      }
    }
  }
}

// A socket that listens on all interfaces sees IPv4's loopback at this address.
TEST_F(Tls, LoopbackOverIpv6IsPlain) {
  const auto transport = NewTcpTransport("the secret");
  auto listener = transport->Listen({"::ffff:127.0.0.1", 0}, &echo_, &echo_);
  if (!listener.ok()) GTEST_SKIP() << listener.status().message();
  RecordingProxy proxy((*listener)->address().port, nullptr);
  EXPECT_THAT(EchoThrough(proxy, *transport, Lane::kData), HasSubstr("confidential"));
}

// A proxy or a sidecar makes one end look like loopback.
TEST_F(Tls, BothSidesEncryptIfOneSeesANetwork) {
  std::string last_key;
  for (int sides = 0; sides < 4; ++sides) {
    Handshake listener(Handshake::Role::kListener, "the secret", Encryption::kAuto);
    Handshake dialer(Handshake::Role::kDialer, "the secret", Encryption::kAuto);
    std::string message = listener.Begin((sides & 1) != 0);
    dialer.Begin((sides & 2) != 0);
    for (Handshake* side : {&dialer, &listener, &dialer}) {
      ASSERT_OK(side->Take(std::string(message), &message));
    }
    ASSERT_TRUE(listener.done() && dialer.done());
    EXPECT_EQ(listener.NeedsTls(), sides != 3);
    EXPECT_EQ(dialer.NeedsTls(), sides != 3);
    EXPECT_EQ(listener.TlsKey(), dialer.TlsKey());
    EXPECT_NE(std::exchange(last_key, dialer.TlsKey()), dialer.TlsKey());
  }
}

TEST_F(Tls, AChangedGreetingCannotTurnItOff) {
  const size_t wish = FrameBytes(0, 32);
  EchoWithChange(RecordingProxy::kToDialer, wish, Lane::kData,
                 [](char& byte) { EXPECT_EQ(std::exchange(byte, 'p'), 't'); });
  EXPECT_EQ(echo_.frames, 0);
  EXPECT_EQ(inbox_.closed->message(), "the two sides do not have the same secret");
}

TEST_F(Tls, PlainFramesBehindAProofAreNotDelivered) {
  FrameBuffer extra;
  std::fill_n(extra.AddFrame(0, 8).body, 8, 'x');
  // The dialer's proof is its first message, and the listener's is its second.
  for (const auto where : {RecordingProxy::kToListener, RecordingProxy::kToDialer}) {
    const size_t start = where == RecordingProxy::kToListener ? 0 : FrameBytes(0, 33);
    EchoThroughProxy(Encryption::kAlways, Encryption::kAlways, Lane::kControl,
                     [&](RecordingProxy::Direction direction, size_t offset, std::string& bytes) {
                       if (direction == where && offset == start) {
                         bytes.append(extra.bytes().data(), extra.size());
                       }
                     });
    EXPECT_EQ(echo_.frames, 0);
    EXPECT_TRUE(inbox_.bodies.empty());
  }
}

TEST_F(Tls, AChangedByteClosesTheLink) {
  Random random(1);
  for (int trial = 0; trial < 12; ++trial) {
    const bool in_reply = trial % 2 == 0;
    // The handshakes take less than the first 2000 bytes.
    EchoWithChange(in_reply ? RecordingProxy::kToDialer : RecordingProxy::kToListener,
                   2000 + random.Below(6000), trial % 4 < 2 ? Lane::kData : Lane::kControl,
                   [](char& byte) { byte ^= 1; });
    EXPECT_EQ(echo_.frames, in_reply ? 1 : 0);
    EXPECT_TRUE(inbox_.bodies.empty());
    EXPECT_EQ(inbox_.closed->code(), Status::Code::kUnavailable);
    if (!in_reply) continue;
    EXPECT_EQ(inbox_.closed->message(), "bytes were changed on the way");
  }
}

struct SessionPair {
  explicit SessionPair(const std::string& dialers_key = "the key")
      : dialer(Must(TlsSession::Create(Handshake::Role::kDialer, dialers_key))) {}

  Status Negotiate() {
    for (bool complete = false; !complete;) {
      PSCTL_TRY(dialer->Negotiate(&listener->received()).status());
      PSCTL_ASSIGN(complete, listener->Negotiate(&dialer->received()));
    }
    return {};
  }

  std::unique_ptr<TlsSession> dialer;
  std::unique_ptr<TlsSession> listener =
      Must(TlsSession::Create(Handshake::Role::kListener, "the key"));
};

TEST(TlsSession, NeedsTheSameKey) { EXPECT_FALSE(SessionPair("a guess").Negotiate().ok()); }

TEST(TlsSession, DecryptsFromAnyPieces) {
  SessionPair pair;
  ASSERT_OK(pair.Negotiate());
  Random random(1);
  std::string sent;
  FrameBuffer wire;
  for (int i = 0; i < 100; ++i) {
    const std::string text(1 + random.Below(40'000), static_cast<char>(i));
    ASSERT_OK(pair.dialer->Encrypt(text, &wire));
    sent += text;
  }
  FrameBuffer plain;
  while (wire.size() > 0) {
    const size_t size = std::min(wire.size(), 1 + random.Below(1 + random.Below(60'000)));
    FrameBuffer& received = pair.listener->received();
    std::copy_n(wire.bytes().data(), size, received.ReceiveRoom(size).data());
    received.Received(size);
    wire.Discard(size);
    ASSERT_OK(pair.listener->Decrypt(&plain));
  }
  EXPECT_TRUE(std::string_view(plain.bytes().data(), plain.size()) == sent);
}

// GnuTLS replaces a key after 2^24 records. That shows as a few more bytes on the wire.
TEST(LongTlsSession, GoesOnWithANewKey) {
  if (kSanitized) GTEST_SKIP() << "with a sanitizer, this many records take minutes";
  SessionPair pair;
  ASSERT_OK(pair.Negotiate());
  constexpr size_t kRecords = 1000;
  const std::string byte = "x";
  FrameBuffer& wire = pair.listener->received();
  FrameBuffer plain;
  size_t usual = 0;
  bool updated = false;
  for (size_t records = 0; records < (1 << 24) + kRecords; records += kRecords) {
    for (size_t i = 0; i < kRecords; ++i) PSCTL_CHECK(pair.dialer->Encrypt(byte, &wire).ok());
    if (records == 0) usual = wire.size();
    updated = updated || wire.size() > usual;
    ASSERT_OK(pair.listener->Decrypt(&plain));
    ASSERT_EQ(plain.size(), kRecords);
    plain.Clear();
  }
  EXPECT_TRUE(updated);
  ASSERT_OK(pair.listener->Encrypt(byte, &pair.dialer->received()));
  ASSERT_OK(pair.dialer->Decrypt(&plain));
  EXPECT_EQ(plain.size(), 1U);
}

}  // namespace
}  // namespace psctl::test
