#include "engine/http/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <unistd.h>

#include <system_error>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr int kBacklog = 1024;
constexpr size_t kConnectionBytes = 128 << 10;  // For the headers, and for each read.

// Most clients send their whole body before they look for an answer, and would miss one that came
// with a closed connection. So this much of a refused body is read and dropped.
constexpr uint64_t kMaxDroppedBytes = 256 << 20;

Result<int> Listen(const Address& address) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int code =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (code != 0) return Failed("{}", Lowercase(gai_strerror(code)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const int id = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int yes = 1;
  if (id >= 0 && setsockopt(id, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
      bind(id, found->ai_addr, found->ai_addrlen) == 0 && listen(id, kBacklog) == 0) {
    return id;
  }
  Status failure = Failed("{}", Lowercase(std::generic_category().message(errno)));
  if (id >= 0) close(id);
  return failure;
}

}  // namespace

std::optional<std::string_view> HttpRequest::Header(const char* name) const {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? std::optional(Trim(value)) : std::nullopt;
}

struct HttpServer::Exchange {
  HttpRequest request;
  std::optional<HttpResponse> response;  // Early, if the request is refused.
  uint64_t dropped_bytes = 0;
};

struct HttpServer::Callbacks {
  // Called for the headers, for each piece of the body, and at its end.
  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* bytes,
                              size_t* size, void** state) {
    HttpServer& server = *static_cast<HttpServer*>(self);
    auto* exchange = static_cast<Exchange*>(*state);
    bool goes_on = false;
    if (exchange == nullptr) {
      ++server.in_flight_;
      const bool head = std::string_view(method) == "HEAD";
      *state = exchange = new Exchange{{connection, head ? "GET" : method, path, {}}, {}};
      goes_on = server.Begin(*exchange);
    } else if (*size > 0) {
      goes_on = server.Receive(*exchange, {bytes, std::exchange(*size, 0)});
    } else {
      goes_on = server.Answer(*exchange);
    }
    return goes_on ? MHD_YES : MHD_NO;
  }

  static void OnEnd(void* self, MHD_Connection* /*connection*/, void** state,
                    MHD_RequestTerminationCode /*cause*/) {
    HttpServer& server = *static_cast<HttpServer*>(self);
    const std::unique_ptr<Exchange> exchange(
        static_cast<Exchange*>(std::exchange(*state, nullptr)));
    if (exchange == nullptr) return;
    server.body_bytes_ -= exchange->request.body.size();
    --server.in_flight_;
  }
};

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address, size_t max_body_bytes,
                                                      HttpHandler& handler) {
  const std::string place = "cannot listen on " + address.ToString();
  auto socket = Listen(address);
  PSCTL_TRY(socket.status().At(place));
  std::unique_ptr<HttpServer> server(new HttpServer(max_body_bytes, handler));
  server->daemon_ =
      MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
                       0, nullptr, nullptr, Callbacks::OnRequest, server.get(),      //
                       MHD_OPTION_LISTEN_SOCKET, *socket,                            //
                       MHD_OPTION_NOTIFY_COMPLETED, Callbacks::OnEnd, server.get(),  //
                       MHD_OPTION_CONNECTION_LIMIT, kMaxConnections,                 //
                       MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,                  //
                       MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes, MHD_OPTION_END);
  if (server->daemon_ == nullptr) return Failed("{}: the HTTP server does not start", place);
  return server;
}

HttpServer::~HttpServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
  if (socket_ >= 0) close(socket_);
}

void HttpServer::StopAccepting() {
  if (closing_.exchange(true)) return;
  socket_ = MHD_quiesce_daemon(daemon_);
  // The daemon's thread may still poll it, so it cannot be closed yet.
  shutdown(socket_, SHUT_RDWR);
}

HttpResponse HttpServer::TooLarge(const HttpRequest& request) {
  return handler_.Refuse(
      request, 413, fmt::format("the body is longer than the limit of {} bytes", max_body_bytes_));
}

bool HttpServer::Begin(Exchange& exchange) {
  const HttpRequest& request = exchange.request;
  const uint64_t length = ParseUnsigned(request.Header("Content-Length").value_or("")).value_or(0);
  exchange.response = handler_.Screen(request);
  if (!exchange.response && length > max_body_bytes_) exchange.response = TooLarge(request);
  if (!exchange.response) return true;
  return request.Header("Expect") || length > kMaxDroppedBytes ? Answer(exchange) : true;
}

bool HttpServer::Receive(Exchange& exchange, std::string_view bytes) {
  std::string& body = exchange.request.body;
  if (!exchange.response && body.size() + bytes.size() > max_body_bytes_) {
    exchange.response = TooLarge(exchange.request);
  }
  if (!exchange.response && body_bytes_ + bytes.size() > kMaxBytesOfAllBodies) {
    exchange.response = handler_.Refuse(exchange.request, 503, "too many large requests at once");
  }
  if (!exchange.response) {
    body += bytes;
    body_bytes_ += bytes.size();
    return true;
  }
  body_bytes_ -= std::exchange(body, {}).size();
  exchange.dropped_bytes += bytes.size();
  return exchange.dropped_bytes <= kMaxDroppedBytes;
}

bool HttpServer::Answer(Exchange& exchange) {
  if (!exchange.response) exchange.response = handler_.Handle(exchange.request);
  HttpResponse& response = *exchange.response;
  if (closing_) response.headers.emplace_back("Connection", "close");
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> answer(
      MHD_create_response_from_buffer(response.body.size(), response.body.data(),
                                      MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (answer == nullptr) return false;
  MHD_add_response_header(answer.get(), "Content-Type", response.type);
  for (const auto& [name, value] : response.headers) {
    MHD_add_response_header(answer.get(), name, value.c_str());
  }
  return MHD_queue_response(exchange.request.connection, response.status, answer.get()) == MHD_YES;
}

}  // namespace psctl
