#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "engine/base/address.h"
#include "engine/http/connection_table.h"

struct MHD_Connection;
struct MHD_Daemon;

namespace psctl {

class ServerCertificate;

struct HttpRequest {
  // The name may be in any letter case.
  std::optional<std::string_view> Header(const char* name) const;

  // Whether the client has closed the connection, or at least its own half of it.
  bool IsClientGone() const;

  MHD_Connection* connection = nullptr;
  std::string_view method;  // A HEAD request is reported as GET.
  std::string_view path;
  std::string body;  // Always empty for a GET.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* type = "application/json";
  std::vector<std::pair<const char*, std::string>> headers = {};
};

// The application's side of an HttpServer. Its methods are called from many threads at once.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Called once the headers have arrived. Returning a response rejects the request without
  // buffering its body.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& /*request*/) {
    return std::nullopt;
  }

  virtual HttpResponse Handle(const HttpRequest& request) = 0;

  // Formats the response for a request that the server itself rejects, such as one that is too
  // large.
  virtual HttpResponse Refuse(const HttpRequest& /*request*/, int status,
                              const std::string& cause) {
    return {status, cause + "\n", "text/plain"};
  }

  // Called when the server closes a connection. It must not block, or call the server.
  virtual void OnClose(CloseCause /*cause*/) {}
};

// An HTTP/1.1 server on libmicrohttpd. Each connection has a thread, so a slow client delays no
// other. Requests have timeouts, and when a limit is reached, idle and slow connections are closed
// to make room for new clients.
class HttpServer {
 public:
  static constexpr unsigned kMaxConnections = 1024;  // Lower if RLIMIT_NOFILE is low.
  static constexpr size_t kMaxBodyBytes = size_t{1} << 30;

  // The memory limit for all request bodies together. It is raised to twice `max_body_bytes` if
  // that is larger.
  static constexpr size_t kBytesOfAllBodies = 128 << 20;

  // With a certificate, the server speaks only HTTPS, with TLS 1.2 or later. A connection counts as
  // idle during TLS's handshake. `handler` and `certificate` must outlive the server.
  static Result<std::unique_ptr<HttpServer>> Start(const Address& address, size_t max_body_bytes,
                                                   HttpHandler& handler,
                                                   const ServerCertificate* certificate = nullptr);

  // Closes all connections, also in the middle of a request.
  ~HttpServer();

  // Refuses new connections, and closes each open connection after its next response.
  void StopAccepting();

  // The number of requests whose headers have arrived and whose response has not been fully sent.
  size_t requests_in_flight() const { return in_flight_; }

 private:
  struct Exchange;

  struct Listener {
    int socket;  // -1 while the daemon owns it.
    MHD_Daemon* daemon;
  };
  struct Callbacks;

  HttpServer(size_t max_connections, size_t max_body_bytes, HttpHandler& handler);

  // Begin, Receive and Answer return false to close the connection.
  bool Begin(Exchange& exchange);
  bool Receive(Exchange& exchange, std::string_view bytes);
  bool Answer(Exchange& exchange);

  HttpResponse TooLarge(const HttpRequest& request);
  bool Store(Exchange& exchange, std::string_view bytes);

  const size_t max_body_bytes_;
  HttpHandler& handler_;
  std::vector<Listener> listeners_;  // One for each address of the host.
  std::atomic<bool> closing_ = false;
  std::atomic<size_t> in_flight_ = 0;
  const SystemClock clock_{};
  ConnectionTable connections_;
  const ServerCertificate* certificate_ = nullptr;
};

}  // namespace psctl
