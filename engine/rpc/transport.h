// Framed, ordered messages between peers that share a secret. A frame is a small protobuf header
// followed by a raw body, so that arrays are never serialised.
#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/address.h"
#include "engine/rpc/encryption.h"

namespace psctl {

inline constexpr size_t kMaxHeaderBytes = 1 << 20;
inline constexpr size_t kMaxBodyBytes = 4 << 20;

// The interval at which event loops wake up when idle. Timeouts count these ticks instead of
// reading a clock, so that a process that was suspended does not time out its peers on resuming.
inline constexpr double kTickSeconds = 0.05;

// The host to pass to Listen in order to listen on every interface.
inline constexpr const char* kAllInterfaces = "::";

// The class of traffic that a connection carries. A listener serves each lane on its own thread, so
// that data requests never delay a heartbeat.
enum class Lane : char { kData = 'd', kControl = 'c' };

struct Frame {
  std::string_view header;
  std::string_view body;  // Aligned to 8 bytes.
};

// One end of a connection. The listener or dialer that created it owns it, and it may be used only
// on that owner's thread. It is valid until its receiver's OnClose returns.
class Link {
 public:
  virtual ~Link() = default;

  // Queues a frame and returns the buffer for its body, aligned to 8 bytes. Fill the buffer before
  // any other call to the transport.
  // REQUIRES: the sizes are at most kMaxHeaderBytes and kMaxBodyBytes.
  virtual char* Send(const google::protobuf::MessageLite& header, size_t body_bytes) = 0;

  // Closes the link and discards queued frames. The receiver's OnClose is called later.
  virtual void Close(const Status& reason) = 0;
};

class Receiver {
 public:
  virtual ~Receiver() = default;

  // `frame` is valid during the call. A failure closes the link.
  virtual Status OnFrame(Link* link, const Frame& frame) = 0;

  // Called once for each outgoing link, and for each incoming link that has authenticated. The
  // reason is kFailed if the peer has a different secret or protocol, and kUnavailable after a
  // network error.
  virtual void OnClose(Link* link, const Status& reason) = 0;

  // A listener calls this on each of its receivers every kTickSeconds.
  virtual void OnTick() {}
  // A listener calls this on its control lane's receiver when a peer fails the handshake.
  virtual void OnRefused(const Status& /*reason*/) {}
};

// Accepts connections, and calls its receivers. Destroying it closes them all and ends its threads.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual Address address() const = 0;
};

// Makes outgoing connections. It has no thread of its own: receivers are called from inside its
// methods and its destructor. Not thread-safe, except for Wake.
class Dialer {
 public:
  virtual ~Dialer() = default;

  // Starts to connect, without blocking and without a timeout. Frames are queued until both sides
  // have authenticated. `receiver` must outlive the dialer. The host must be a numeric address,
  // such as Transport::Resolve returns; a link to a host name closes at once.
  virtual Link* Dial(const Address& address, Lane lane, Receiver* receiver) = 0;

  // Starts to write what is queued, without waiting.
  virtual void Flush() = 0;

  // Flushes, then waits until something has been read or written, a link has closed, or a tick has
  // passed.
  virtual void Wait() = 0;

  // Makes the current or next Wait return. Any thread may call this.
  virtual void Wake() = 0;

  // How many ticks have passed inside Wait.
  virtual uint64_t ticks() const = 0;
};

// Implementations are thread-safe, and must outlive the listeners and dialers that they create.
class Transport {
 public:
  virtual ~Transport() = default;

  // Returns every numeric address of a host, the preferred one first; there is at least one. It may
  // block for as long as the name service takes. A failure is kUnavailable.
  virtual Result<std::vector<Address>> Resolve(const Address& address) = 0;

  // Listens on each of the host's addresses that this machine has. kAllInterfaces covers both IPv4
  // and IPv6. Port 0 picks a free port. The receivers must outlive the listener.
  virtual Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* data,
                                                   Receiver* control) = 0;

  virtual Result<std::unique_ptr<Dialer>> NewDialer() = 0;
};

// TCP through libuv, with TLS on each link for which either end wants encryption. An end takes a
// link to stay on its machine if both addresses of its socket are loopback.
// REQUIRES: the process ignores SIGPIPE.
std::unique_ptr<Transport> NewTcpTransport(std::string secret,
                                           Encryption encryption = Encryption::kAuto);

}  // namespace psctl
