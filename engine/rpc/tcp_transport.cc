#include <netinet/in.h>

#include <cstring>
#include <thread>

#include "engine/base/cpu.h"
#include "engine/rpc/event_loop.h"
#include "engine/rpc/transport.h"

namespace psctl {
namespace {

constexpr int kBacklog = 1024;
constexpr size_t kMaxConnections = 16384;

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

class TcpListener final : public Listener {
 public:
  TcpListener(std::unique_ptr<EventLoop> loop, std::string_view secret, Receiver* receiver)
      : loop_(std::move(loop)), secret_(secret), receiver_(receiver) {}

  ~TcpListener() override {
    if (thread_.joinable()) {
      uv_async_send(&stop_);
      thread_.join();
    }
    loop_->Shutdown();
  }

  Status Start(const Address& address) {
    PSCTL_ASSIGN(sockaddr_storage resolved, Resolve(*loop_, address));
    auto* name = reinterpret_cast<sockaddr*>(&resolved);
    PSCTL_TRY(UvStatus(uv_tcp_init(loop_->get(), &socket_)));
    socket_.data = this;
    PSCTL_TRY(UvStatus(uv_tcp_bind(&socket_, name, 0)));
    // A port that is taken shows here, not in the bind.
    PSCTL_TRY(UvStatus(uv_listen(reinterpret_cast<uv_stream_t*>(&socket_), kBacklog, OnPeer)));
    int length = sizeof resolved;
    PSCTL_TRY(UvStatus(uv_tcp_getsockname(&socket_, name, &length)));
    // IPv4 and IPv6 keep the port in the same place.
    address_ = {address.host, ntohs(reinterpret_cast<sockaddr_in*>(name)->sin_port)};
    PSCTL_TRY(UvStatus(
        uv_async_init(loop_->get(), &stop_, [](uv_async_t* stop) { uv_stop(stop->loop); })));
    thread_ = std::thread([this] {
      FlushSubnormalsToZero();
      uv_run(loop_->get(), UV_RUN_DEFAULT);
    });
    return {};
  }

  Address address() const override { return address_; }

 private:
  static void OnPeer(uv_stream_t* server, int code) {
    if (code < 0) return;
    auto& self = *static_cast<TcpListener*>(server->data);
    Connection& connection =
        self.loop_->AddConnection(Handshake::Role::kListener, self.secret_, self.receiver_);
    connection.Accept(server);
    if (self.loop_->connections() > kMaxConnections) connection.Close(UvStatus(UV_EMFILE));
  }

  const std::unique_ptr<EventLoop> loop_;
  const std::string_view secret_;
  Receiver* const receiver_;
  Address address_;
  uv_tcp_t socket_ = {};
  uv_async_t stop_ = {};
  std::thread thread_;
};

class TcpDialer final : public Dialer {
 public:
  TcpDialer(std::unique_ptr<EventLoop> loop, std::string_view secret)
      : loop_(std::move(loop)), secret_(secret) {}

  Result<Link*> Connect(const Address& address, Receiver* receiver) override {
    const std::string place = "cannot connect to " + address.ToString();
    auto resolved = Resolve(*loop_, address);
    PSCTL_TRY(resolved.status().At(place));
    Connection& connection = loop_->AddConnection(Handshake::Role::kDialer, secret_, receiver);
    std::optional<Status> outcome;
    connection.Connect(reinterpret_cast<sockaddr*>(&*resolved), &outcome);
    while (!outcome) Wait();
    PSCTL_TRY(outcome->At(place));
    // It may have been admitted and closed in one turn of the loop.
    if (!loop_->Has(&connection)) return UvStatus(UV_EOF).At(place);
    return &connection;
  }

  void Flush() override { loop_->Flush(); }

  void Wait() override { loop_->RunOnce(); }

 private:
  const std::unique_ptr<EventLoop> loop_;
  const std::string_view secret_;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(std::string secret) : secret_(std::move(secret)) {}

  Result<std::unique_ptr<Listener>> Listen(const Address& address, Receiver* receiver) override {
    PSCTL_ASSIGN(auto loop, EventLoop::Create());
    auto listener = std::make_unique<TcpListener>(std::move(loop), secret_, receiver);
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
