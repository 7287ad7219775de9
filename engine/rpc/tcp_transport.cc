#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <thread>

#include "engine/base/cpu.h"
#include "engine/base/mutex.h"
#include "engine/base/text.h"
#include "engine/rpc/event_loop.h"
#include "engine/rpc/transport.h"

namespace psctl {
namespace {

constexpr int kBacklog = 1024;
constexpr size_t kMaxConnections = 65'536;  // In each lane.

// Resolves `address` with getaddrinfo and `flags`. On success the result is not empty.
Result<std::vector<sockaddr_storage>> LookUp(const Address& address, int flags = 0) {
  addrinfo hints = {};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int code =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &list);
  if (code != 0) return Unavailable("{}", Lowercase(gai_strerror(code)));
  std::vector<sockaddr_storage> found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    sockaddr_storage name = {};
    std::memcpy(&name, entry->ai_addr, entry->ai_addrlen);
    // A hosts file may list an address twice.
    const auto same = [&name](const auto& other) {
      return std::memcmp(&name, &other, sizeof name) == 0;
    };
    if (std::ranges::none_of(found, same)) found.push_back(name);
  }
  freeaddrinfo(list);
  return found;
}

// IPv4 and IPv6 keep the port in the same place.
in_port_t& PortOf(sockaddr_storage& name) { return reinterpret_cast<sockaddr_in&>(name).sin_port; }

// The control lane's thread accepts all connections. After the handshake, it passes data-lane
// connections to the data lane's thread.
class TcpListener final : public Listener {
 public:
  TcpListener(std::string_view secret, Encryption encryption, Receiver* data, Receiver* control)
      : secret_(secret), encryption_(encryption) {
    data_.receiver = data;
    control_.receiver = control;
  }

  ~TcpListener() override {
    stopping_ = true;
    for (Thread* lane : {&control_, &data_}) {
      if (lane->thread.joinable()) {
        lane->loop->Wake();
        lane->thread.join();
      }
    }
    control_.loop.reset();
    data_.loop.reset();
    for (const Connection::Admitted& admitted : arriving_) close(admitted.socket);
  }

  Status Start(const Address& address) {
    PSCTL_ASSIGN(data_.loop, EventLoop::Create());
    PSCTL_ASSIGN(control_.loop, EventLoop::Create());
    PSCTL_ASSIGN(const std::vector<sockaddr_storage> names, LookUp(address));
    address_ = address;
    int code = ListenOnEach(names);
    // An IPv6 socket takes IPv4 peers too, but the kernel may have no IPv6.
    if (code == UV_EAFNOSUPPORT && address.host == kAllInterfaces) {
      PSCTL_ASSIGN(const auto ipv4, LookUp({"0.0.0.0", address.port}));
      code = ListenOnEach(ipv4);
    }
    PSCTL_TRY(UvStatus(code));
    for (Thread* lane : {&data_, &control_}) lane->thread = std::thread([=, this] { Run(*lane); });
    return {};
  }

  Address address() const override { return address_; }

 private:
  struct Thread {
    std::unique_ptr<EventLoop> loop;
    Receiver* receiver = nullptr;
    std::thread thread;
  };

  // Listens on each address, skipping any that this machine does not have. Returns a libuv error
  // code, or 0.
  int ListenOnEach(const std::vector<sockaddr_storage>& names) {
    const bool any_port = address_.port == 0;
    bool listens = false;
    int code = 0;
    for (const sockaddr_storage& name : names) {
      code = ListenOn(name);
      listens = listens || code == 0;
      // A port that was free on the first address need not be on the others.
      const bool skipped =
          code == UV_EADDRNOTAVAIL || code == UV_EAFNOSUPPORT || (any_port && listens);
      if (code != 0 && !skipped) return code;
    }
    return listens ? 0 : code;
  }

  // Returns a libuv error code, or 0.
  int ListenOn(sockaddr_storage name) {
    PortOf(name) = htons(address_.port);
    uv_tcp_t& socket = sockets_.emplace_back();
    int code = uv_tcp_init(control_.loop->get(), &socket);
    socket.data = this;
    auto* generic = reinterpret_cast<sockaddr*>(&name);
    int length = sizeof name;
    if (code == 0) code = uv_tcp_bind(&socket, generic, 0);
    // libuv reports a port that is in use from uv_listen, not from uv_tcp_bind.
    if (code == 0) code = uv_listen(reinterpret_cast<uv_stream_t*>(&socket), kBacklog, OnPeer);
    if (code == 0) code = uv_tcp_getsockname(&socket, generic, &length);
    if (code == 0) address_.port = ntohs(PortOf(name));
    return code;
  }

  static void OnPeer(uv_stream_t* server, int code) {
    if (code < 0) return;
    auto& self = *static_cast<TcpListener*>(server->data);
    EventLoop& loop = *self.control_.loop;
    Connection& connection = loop.Add({Handshake::Role::kListener, self.secret_, self.encryption_},
                                      self.control_.receiver);
    connection.Accept(server, &self.hand_over_);
    if (loop.connections() > kMaxConnections) connection.Close(UvStatus(UV_EMFILE));
  }

  void Run(Thread& lane) {
    FlushSubnormalsToZero();
    for (uint64_t ticks = 0; !stopping_;) {
      lane.loop->RunOnce();
      if (&lane == &data_) AdoptArrivals();
      for (; ticks < lane.loop->ticks(); ++ticks) lane.receiver->OnTick();
    }
  }

  std::vector<Connection::Admitted> TakeArrivals() {
    const MutexLock lock(mutex_);
    return std::exchange(arriving_, {});
  }

  // Adopting may handle requests, so it must not hold the lock that the control lane needs.
  void AdoptArrivals() {
    for (Connection::Admitted& admitted : TakeArrivals()) {
      Connection& connection = data_.loop->Add(admitted.handshake, data_.receiver);
      connection.Adopt(std::move(admitted));
      if (data_.loop->connections() > kMaxConnections) connection.Close(UvStatus(UV_EMFILE));
    }
  }

  const std::string_view secret_;
  const Encryption encryption_;
  Address address_;
  std::deque<uv_tcp_t> sockets_;  // The loop closes these. A deque keeps their addresses stable.
  Thread data_;
  Thread control_;
  std::atomic<bool> stopping_ = false;

  Mutex mutex_;
  std::vector<Connection::Admitted> arriving_ PSCTL_GUARDED_BY(mutex_);
  const Connection::HandOver hand_over_ = [this](Connection::Admitted admitted) {
    const MutexLock lock(mutex_);
    arriving_.push_back(std::move(admitted));
    data_.loop->Wake();
  };
};

class TcpDialer final : public Dialer {
 public:
  TcpDialer(std::unique_ptr<EventLoop> loop, std::string_view secret, Encryption encryption)
      : loop_(std::move(loop)), secret_(secret), encryption_(encryption) {}

  Link* Dial(const Address& address, Lane lane, Receiver* receiver) override {
    Connection& connection =
        loop_->Add({Handshake::Role::kDialer, secret_, encryption_, lane}, receiver);
    auto resolved = LookUp(address, AI_NUMERICHOST);
    if (resolved.ok()) {
      connection.Connect(reinterpret_cast<sockaddr*>(resolved->data()));
    } else {
      connection.Close(resolved.status());
    }
    return &connection;
  }

  void Flush() override { loop_->Flush(); }
  void Wait() override { loop_->RunOnce(); }
  void Wake() override { loop_->Wake(); }
  uint64_t ticks() const override { return loop_->ticks(); }

 private:
  const std::unique_ptr<EventLoop> loop_;
  const std::string_view secret_;
  const Encryption encryption_;
};

class TcpTransport final : public Transport {
 public:
  TcpTransport(std::string secret, Encryption encryption)
      : secret_(std::move(secret)), encryption_(encryption) {}

  Result<std::vector<Address>> Resolve(const Address& address) override {
    PSCTL_ASSIGN(const std::vector<sockaddr_storage> names, LookUp(address));
    std::vector<Address> addresses;
    for (const sockaddr_storage& name : names) {
      std::array<char, NI_MAXHOST> host = {};
      const int code = getnameinfo(reinterpret_cast<const sockaddr*>(&name), sizeof name,
                                   host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
      if (code != 0) return Unavailable("{}", Lowercase(gai_strerror(code)));
      addresses.push_back({host.data(), address.port});
    }
    return addresses;
  }

  Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* data,
                                           Receiver* control) override {
    auto listener = std::make_unique<TcpListener>(secret_, encryption_, data, control);
    PSCTL_TRY(listener->Start(address).At("cannot listen on " + address.ToString()));
    return std::unique_ptr<Listener>(std::move(listener));
  }

  Result<std::unique_ptr<Dialer>> NewDialer() override {
    PSCTL_ASSIGN(auto loop, EventLoop::Create());
    return std::unique_ptr<Dialer>(
        std::make_unique<TcpDialer>(std::move(loop), secret_, encryption_));
  }

 private:
  const std::string secret_;
  const Encryption encryption_;
};

}  // namespace

std::unique_ptr<Transport> NewTcpTransport(std::string secret, Encryption encryption) {
  return std::make_unique<TcpTransport>(std::move(secret), encryption);
}

}  // namespace psctl
