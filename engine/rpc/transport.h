// Framed, ordered messages between peers that share a secret. A frame is a small protobuf header
// followed by a raw body, so that arrays are never serialised.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace google::protobuf {
class MessageLite;
}

namespace psctl {

inline constexpr size_t kMaxHeaderBytes = 1 << 20;
inline constexpr size_t kMaxBodyBytes = 4 << 20;

struct Address {
  std::string host;
  uint16_t port = 0;

  std::string ToString() const { return fmt::format("{}:{}", host, port); }
};

struct Frame {
  std::string_view header;
  std::string_view body;  // Aligned to 8 bytes.
};

// One end of a connection. It belongs to its listener or dialer, is used from that one's thread,
// and is valid until its receiver's OnClose returns.
class Link {
 public:
  virtual ~Link() = default;

  // Queues a frame and returns room for its body, aligned to 8 bytes. Fill it before any other
  // call to the transport. REQUIRES: the sizes are within the limits above.
  virtual char* Send(const google::protobuf::MessageLite& header, size_t body_bytes) = 0;
};

class Receiver {
 public:
  virtual ~Receiver() = default;

  // `frame` is valid during the call. A failure closes the link.
  virtual Status OnFrame(Link* link, const Frame& frame) = 0;

  // Called once for each link whose peer had been admitted.
  virtual void OnClose(Link* link, const Status& reason) = 0;
};

// Accepts connections, and calls its receiver on a thread of its own. Destroying it closes them
// all and ends the thread.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual Address address() const = 0;
};

// Makes connections. It has no thread: receivers are called from inside its methods, and from its
// destructor. For one thread at a time.
class Dialer {
 public:
  virtual ~Dialer() = default;

  // Returns once both sides have proved the secret. `receiver` must outlive the dialer.
  virtual Result<Link*> Connect(const Address& address, Receiver* receiver) = 0;

  // Starts to write what is queued, without waiting.
  virtual void Flush() = 0;

  // Flushes, then waits until something has been read or written, or a link has closed.
  virtual void Wait() = 0;
};

// Implementations are thread-safe, and must outlive what they make.
class Transport {
 public:
  virtual ~Transport() = default;

  // Port 0 picks a free one. `receiver` must outlive the listener.
  virtual Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* receiver) = 0;

  virtual Result<std::unique_ptr<Dialer>> NewDialer() = 0;
};

// TCP through libuv. REQUIRES: the process ignores SIGPIPE.
std::unique_ptr<Transport> NewTcpTransport(std::string secret);

// A secret for peers that all live in this process.
std::string RandomSecret();

}  // namespace psctl
