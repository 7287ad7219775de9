#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "engine/base/address.h"

struct MHD_Connection;
struct MHD_Daemon;

namespace psctl {

struct HttpRequest {
  // The name may be in any letter case.
  std::optional<std::string_view> Header(const char* name) const;

  MHD_Connection* connection = nullptr;
  std::string_view method;  // HEAD comes as GET.
  std::string_view path;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* type = "application/json";
  std::vector<std::pair<const char*, std::string>> headers = {};
};

// It is called from many threads at once.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // May answer before the body is read.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& /*request*/) {
    return std::nullopt;
  }

  virtual HttpResponse Handle(const HttpRequest& request) = 0;

  // Puts one of the server's own refusals into words.
  virtual HttpResponse Refuse(const HttpRequest& /*request*/, int status,
                              const std::string& cause) {
    return {status, cause + "\n", "text/plain"};
  }
};

// HTTP/1.1 on libmicrohttpd. Each connection has a thread, so a slow client delays no other.
class HttpServer {
 public:
  static constexpr unsigned kMaxConnections = 1024;
  static constexpr unsigned kIdleSeconds = 75;  // Load balancers usually hang up after 60.
  static constexpr size_t kMaxBytesOfAllBodies = size_t{1} << 30;

  // `handler` must outlive the server.
  static Result<std::unique_ptr<HttpServer>> Start(const Address& address, size_t max_body_bytes,
                                                   HttpHandler& handler);

  // Closes all connections, also in the middle of a request.
  ~HttpServer();

  // Refuses new connections, and closes each of the others after its next answer.
  void StopAccepting();

  // From their first line until their answer has been sent.
  size_t requests_in_flight() const { return in_flight_; }

 private:
  struct Exchange;
  struct Callbacks;

  HttpServer(size_t max_body_bytes, HttpHandler& handler)
      : max_body_bytes_(max_body_bytes), handler_(handler) {}

  // These return false to close the connection.
  bool Begin(Exchange& exchange);
  bool Receive(Exchange& exchange, std::string_view bytes);
  bool Answer(Exchange& exchange);

  HttpResponse TooLarge(const HttpRequest& request);

  const size_t max_body_bytes_;
  HttpHandler& handler_;
  int socket_ = -1;  // Unless the daemon owns it.
  MHD_Daemon* daemon_ = nullptr;
  std::atomic<bool> closing_ = false;
  std::atomic<size_t> in_flight_ = 0;
  std::atomic<size_t> body_bytes_ = 0;
};

}  // namespace psctl
