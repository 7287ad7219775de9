// libFuzzer's entry for what arrives on a socket. PSCTL_FUZZ is "frames" for the frame decoder and
// both handshakes, or "requests" for what an admitted peer may send to a server.
#include <cstdlib>

#include "engine/model/net_graph.h"
#include "engine/ps/server.h"
#include "engine/rpc/frame_buffer.h"
#include "engine/rpc/handshake.h"
#include "engine/rpc/tls_session.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

// Returns the frames, and the failure that ended them.
std::vector<std::string> Decode(std::string_view bytes, size_t piece) {
  FrameBuffer buffer;
  std::vector<std::string> decoded;
  while (!bytes.empty()) {
    const std::span<char> room = buffer.ReceiveRoom(piece);
    const size_t size = bytes.copy(room.data(), std::min(piece, room.size()));
    buffer.Received(size);
    bytes.remove_prefix(size);
    for (;;) {
      auto frame = buffer.TakeFrame();
      if (!frame.ok()) {
        decoded.push_back(frame.status().message());
        return decoded;
      }
      const std::optional<Frame> whole = *frame;
      if (!whole) break;
      PSCTL_CHECK(reinterpret_cast<uintptr_t>(whole->body.data()) % 8 == 0);
      decoded.emplace_back(whole->header);
      decoded.emplace_back(whole->body);
    }
  }
  return decoded;
}

void FuzzFrames(std::string_view bytes) {
  const std::vector<std::string> decoded = Decode(bytes, bytes.size() + 1);
  PSCTL_CHECK(Decode(bytes, 1 + bytes.size() % 23) == decoded);
  for (const Handshake::Role role : {Handshake::Role::kListener, Handshake::Role::kDialer}) {
    Handshake handshake(role, "a secret that is never guessed", Encryption::kAuto);
    handshake.Begin(bytes.size() % 2 == 0);
    std::string answer;
    for (size_t i = 1; i < decoded.size() && handshake.Take(decoded[i], &answer).ok(); i += 2) {
      continue;
    }
    PSCTL_CHECK(!handshake.done());

    const auto tls = std::move(*TlsSession::Create(role, "a key that is never guessed"));
    FrameBuffer& received = tls->received();
    received.Received(bytes.copy(received.ReceiveRoom(bytes.size()).data(), bytes.size()));
    FrameBuffer to_send;
    auto complete = tls->Negotiate(&to_send);
    PSCTL_CHECK(!complete.ok() || (!*complete && received.size() == 0));
  }
}

struct Sink final : Link {
  char* Send(const google::protobuf::MessageLite& /*header*/, size_t body_bytes) override {
    room.resize(body_bytes);
    return room.data();
  }
  void Close(const Status& /*reason*/) override {}

  std::string room;
  uint64_t sequence = 0;
};

Job MakeJob() {
  static const auto kFiles = NewPosixFileSystem();
  const PluginLoader plugins(*kFiles, PSCTL_BUILD_DIR "/lib/psctl");
  const char* text =
      "data.label = 'y'\nfeatures = [{columns = 'a', kind = 'sparse'}]\ntables.ids.dim = 1\n"
      "phases = [{data_norm = true, model = {hidden = [2]}}]";
  return *ReadJob(*ParseJobFile(text, "job", "/", {}, "/"), &plugins);
}

// Each request is the length of its header, that of its body in words, and then both. They come
// from two peers in turn, and get the right generation and sequence so that they go deep.
void FuzzRequests(std::string_view bytes) {
  static const Job kJob = MakeJob();
  static const std::vector<NetShape> kShapes = *NetShapes(kJob);
  MemoryFileSystem files;
  ServerStats stats(1);
  Server server({files, kJob, kShapes, {}, "/"}, nullptr, stats);
  std::array<Sink, 2> peers;
  const auto send = [&server](Sink& peer, proto::Request& request, std::string_view body) {
    std::vector<uint64_t> aligned(body.size() / 8 + 1);
    body.copy(reinterpret_cast<char*>(aligned.data()), body.size());
    request.set_generation(1);
    request.set_sequence(++peer.sequence);
    const Status status = server.OnFrame(
        &peer, {request.SerializeAsString(), AsBytes(aligned).substr(0, body.size())});
    if (status.ok()) return;
    server.OnClose(&peer, status);
    peer.sequence = 0;
  };
  proto::Request request;
  request.set_op(proto::Request::RESET);
  request.mutable_setup()->set_trainers(2);
  request.mutable_setup()->set_workers(2);
  request.mutable_setup()->set_sync(bytes.size() % 2 == 1);
  send(peers[0], request, "");
  while (bytes.size() > 2) {
    const auto first = static_cast<uint8_t>(bytes[0]);
    const std::string_view header = bytes.substr(2, first % 128);
    const std::string_view body =
        bytes.substr(2 + header.size(), size_t{4} * static_cast<uint8_t>(bytes[1]));
    if (request.ParseFromString(std::string(header))) send(peers[first / 128], request, body);
    bytes.remove_prefix(2 + header.size() + body.size());
  }
}

}  // namespace
}  // namespace psctl::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const char* target = std::getenv("PSCTL_FUZZ");
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (target != nullptr && std::string_view(target) == "requests") {
    psctl::test::FuzzRequests(bytes);
  } else {
    psctl::test::FuzzFrames(bytes);
  }
  return 0;
}
