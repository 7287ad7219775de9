#include <netinet/in.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>

#include "engine/base/cpu.h"
#include "engine/rpc/event_loop.h"
#include "engine/rpc/transport.h"

namespace psctl {
namespace {

constexpr int kBacklog = 1024;
constexpr size_t kMaxConnections = 65'536;  // In each lane.

Result<sockaddr_storage> Resolve(EventLoop& loop, const Address& address) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  uv_getaddrinfo_t request = {};
  PSCTL_TRY(UvStatus(uv_getaddrinfo(loop.get(), &request, nullptr, address.host.c_str(),
                                    std::to_string(address.port).c_str(), &hints)));
  sockaddr_storage resolved = {};
  std::memcpy(&resolved, request.addrinfo->ai_addr, request.addrinfo->ai_addrlen);
  uv_freeaddrinfo(request.addrinfo);
  return resolved;
}

// The control lane's thread accepts all peers, and hands those of the data lane over.
class TcpListener final : public Listener {
 public:
  TcpListener(std::string_view secret, Receiver* data, Receiver* control) : secret_(secret) {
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
    PSCTL_ASSIGN(sockaddr_storage resolved, Resolve(*control_.loop, address));
    auto* name = reinterpret_cast<sockaddr*>(&resolved);
    PSCTL_TRY(UvStatus(uv_tcp_init(control_.loop->get(), &socket_)));
    socket_.data = this;
    PSCTL_TRY(UvStatus(uv_tcp_bind(&socket_, name, 0)));
    // A port that is taken shows here, not in the bind.
    PSCTL_TRY(UvStatus(uv_listen(reinterpret_cast<uv_stream_t*>(&socket_), kBacklog, OnPeer)));
    int length = sizeof resolved;
    PSCTL_TRY(UvStatus(uv_tcp_getsockname(&socket_, name, &length)));
    // IPv4 and IPv6 keep the port in the same place.
    address_ = {address.host, ntohs(reinterpret_cast<sockaddr_in*>(name)->sin_port)};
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

  static void OnPeer(uv_stream_t* server, int code) {
    if (code < 0) return;
    auto& self = *static_cast<TcpListener*>(server->data);
    EventLoop& loop = *self.control_.loop;
    Connection& connection =
        loop.Add({Handshake::Role::kListener, self.secret_}, self.control_.receiver);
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

  void AdoptArrivals() {
    const std::lock_guard lock(mutex_);
    for (const Connection::Admitted& admitted : arriving_) {
      Connection& connection = data_.loop->Add(admitted.handshake, data_.receiver);
      connection.Adopt(admitted.socket, admitted.answer);
      if (data_.loop->connections() > kMaxConnections) connection.Close(UvStatus(UV_EMFILE));
    }
    arriving_.clear();
  }

  const std::string_view secret_;
  Address address_;
  uv_tcp_t socket_ = {};
  Thread data_;
  Thread control_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::vector<Connection::Admitted> arriving_;  // Guarded by mutex_.
  const Connection::HandOver hand_over_ = [this](Connection::Admitted admitted) {
    const std::lock_guard lock(mutex_);
    arriving_.push_back(std::move(admitted));
    data_.loop->Wake();
  };
};

class TcpDialer final : public Dialer {
 public:
  TcpDialer(std::unique_ptr<EventLoop> loop, std::string_view secret)
      : loop_(std::move(loop)), secret_(secret) {}

  Link* Dial(const Address& address, Lane lane, Receiver* receiver) override {
    Connection& connection = loop_->Add({Handshake::Role::kDialer, secret_, lane}, receiver);
    auto resolved = Resolve(*loop_, address);
    if (resolved.ok()) {
      connection.Connect(reinterpret_cast<sockaddr*>(&*resolved));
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
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(std::string secret) : secret_(std::move(secret)) {}

  Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* data,
                                           Receiver* control) override {
    auto listener = std::make_unique<TcpListener>(secret_, data, control);
    PSCTL_TRY(listener->Start(address).At("cannot listen on " + address.ToString()));
    return std::unique_ptr<Listener>(std::move(listener));
  }

  Result<std::unique_ptr<Dialer>> NewDialer() override {
    PSCTL_ASSIGN(auto loop, EventLoop::Create());
    return std::unique_ptr<Dialer>(std::make_unique<TcpDialer>(std::move(loop), secret_));
  }

 private:
  const std::string secret_;
};

}  // namespace

std::unique_ptr<Transport> NewTcpTransport(std::string secret) {
  return std::make_unique<TcpTransport>(std::move(secret));
}

}  // namespace psctl
