#include "engine/http/http_server.h"

#include <gnutls/abstract.h>
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <system_error>

#include "engine/base/text.h"
#include "engine/http/server_certificate.h"

namespace psctl {
namespace {

constexpr int kBacklog = 1024;
constexpr size_t kConnectionBytes = 128 << 10;  // For the headers, and for each read.
constexpr size_t kDoublingBodyBytes = 256 << 10;

// Most clients send their whole body before they read the response, and would miss it if the
// connection were closed early. So up to this many bytes of a rejected body are read and discarded.
constexpr uint64_t kMaxDroppedBytes = 256 << 20;

// Leaves out the key exchange without forward secrecy, and the ciphers that are not AEADs.
constexpr const char* kHttpsPriorities =
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-CIPHER-ALL:+AES-128-GCM:+AES-256-GCM:"
    "+CHACHA20-POLY1305";

// What the server keeps for each open connection.
struct ConnectionContext {
  ConnectionTable::Connection& entry;
  ServerCertificate::Credentials credentials = nullptr;  // GnuTLS does not copy them.
};

// libmicrohttpd needs a certificate or a callback to start, and cannot replace either. So it gets
// this callback, which fails every handshake, and each connection then gets the current
// certificate.
int NoCertificate(gnutls_session_t /*session*/, const gnutls_datum_t* /*issuers*/,
                  int /*issuer_count*/, const gnutls_pk_algorithm_t* /*algorithms*/,
                  int /*algorithm_count*/, gnutls_pcert_st** /*chain*/, unsigned* /*chain_length*/,
                  gnutls_privkey_t* /*key*/) {
  return -1;
}

// Returns a socket for each of the host's addresses that this machine has.
Result<std::vector<int>> Listen(const Address& address) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int code =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (code != 0) return Failed("{}", Lowercase(gai_strerror(code)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<int> sockets;
  std::set<std::string_view> tried;  // A hosts file may list an address twice.
  int error = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (!tried.emplace(reinterpret_cast<const char*>(each->ai_addr), each->ai_addrlen).second) {
      continue;
    }
    const int id = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const int yes = 1;
    if (id >= 0 && setsockopt(id, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(id, each->ai_addr, each->ai_addrlen) == 0 && listen(id, kBacklog) == 0) {
      sockets.push_back(id);
      continue;
    }
    error = errno;
    if (id >= 0) close(id);
    if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) continue;
    for (const int open : std::exchange(sockets, {})) close(open);
    break;
  }
  if (sockets.empty()) return Failed("{}", Lowercase(std::generic_category().message(error)));
  return sockets;
}

// Allows a third of the file descriptor limit: connections that are being closed may briefly double
// the count, and the process also opens other files.
unsigned ConnectionLimit() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / 3, 1, HttpServer::kMaxConnections);
}

int SocketOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

ConnectionTable::Connection& EntryOf(MHD_Connection* connection) {
  const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);
  return static_cast<ConnectionContext*>(info->socket_context)->entry;
}

}  // namespace

std::optional<std::string_view> HttpRequest::Header(const char* name) const {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? std::optional(Trim(value)) : std::nullopt;
}

bool HttpRequest::IsClientGone() const {
  pollfd events = {SocketOf(connection), POLLRDHUP, 0};
  return poll(&events, 1, 0) > 0;
}

struct HttpServer::Exchange {
  void DropBody() { std::string().swap(request.body); }

  ConnectionTable::Connection& entry;
  HttpRequest request;
  std::optional<HttpResponse> response;  // Set early if the request is rejected.
  uint64_t length = 0;                   // Content-Length, or 0 if there is none.
  uint64_t dropped_bytes = 0;
};

struct HttpServer::Callbacks {
  // Called when a connection opens and when it closes. libmicrohttpd closes the socket only after
  // the second call.
  static void OnConnection(void* self, MHD_Connection* connection, void** state,
                           MHD_ConnectionNotificationCode event) {
    HttpServer& server = *static_cast<HttpServer*>(self);
    if (event != MHD_CONNECTION_NOTIFY_STARTED) {
      const std::unique_ptr<ConnectionContext> context(
          static_cast<ConnectionContext*>(std::exchange(*state, nullptr)));
      if (context != nullptr) server.connections_.Remove(context->entry);
      return;
    }
    auto* context = new ConnectionContext{server.connections_.Add(SocketOf(connection))};
    *state = context;
    if (server.certificate_ == nullptr) return;
    context->credentials = server.certificate_->credentials();
    const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_credentials_set(static_cast<gnutls_session_t>(info->tls_session), GNUTLS_CRD_CERTIFICATE,
                           context->credentials.get());
  }

  // Called when the request line arrives. Returns the initial `state` for OnRequest.
  static void* OnFirstLine(void* self, const char* /*target*/, MHD_Connection* connection) {
    static_cast<HttpServer*>(self)->connections_.BeginRequest(EntryOf(connection));
    return nullptr;
  }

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
      *state = exchange =
          new Exchange{EntryOf(connection), {connection, head ? "GET" : method, path, {}}, {}};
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
    server.connections_.EndRequest(exchange->entry);
    --server.in_flight_;
  }
};

HttpServer::HttpServer(size_t max_connections, size_t max_body_bytes, HttpHandler& handler)
    : max_body_bytes_(max_body_bytes),
      handler_(handler),
      connections_(clock_, {max_connections, std::max(kBytesOfAllBodies, 2 * max_body_bytes)},
                   [&handler](CloseCause cause) { handler.OnClose(cause); }) {}

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address, size_t max_body_bytes,
                                                      HttpHandler& handler,
                                                      const ServerCertificate* certificate) {
  const std::string place = "cannot listen on " + address.ToString();
  auto sockets = Listen(address);
  PSCTL_TRY(sockets.status().At(place));
  const unsigned limit = ConnectionLimit();
  std::unique_ptr<HttpServer> server(new HttpServer(limit, max_body_bytes, handler));
  for (const int socket : *sockets) server->listeners_.push_back({socket, nullptr});
  server->certificate_ = certificate;
  unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
  std::array<MHD_OptionItem, 3> tls_options = {};  // Zeros end the list.
  if (certificate != nullptr) {
    flags |= MHD_USE_TLS;
    tls_options[0] = {MHD_OPTION_HTTPS_PRIORITIES, 0, const_cast<char*>(kHttpsPriorities)};
    tls_options[1] = {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, reinterpret_cast<void*>(NoCertificate)};
  }
  for (Listener& listener : server->listeners_) {
    listener.daemon =
        MHD_start_daemon(flags, 0, nullptr, nullptr, Callbacks::OnRequest, server.get(),       //
                         MHD_OPTION_LISTEN_SOCKET, listener.socket,                            //
                         MHD_OPTION_NOTIFY_COMPLETED, Callbacks::OnEnd, server.get(),          //
                         MHD_OPTION_NOTIFY_CONNECTION, Callbacks::OnConnection, server.get(),  //
                         MHD_OPTION_URI_LOG_CALLBACK, Callbacks::OnFirstLine, server.get(),    //
                         MHD_OPTION_CONNECTION_LIMIT, 2 * limit,                               //
                         MHD_OPTION_ARRAY, tls_options.data(),                                 //
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes, MHD_OPTION_END);
    listener.socket = -1;
    if (listener.daemon == nullptr) return Failed("{}: the HTTP server does not start", place);
  }
  return server;
}

HttpServer::~HttpServer() {
  for (const Listener& listener : listeners_) {
    if (listener.daemon != nullptr) MHD_stop_daemon(listener.daemon);
    if (listener.socket >= 0) close(listener.socket);
  }
}

void HttpServer::StopAccepting() {
  if (closing_.exchange(true)) return;
  for (Listener& listener : listeners_) {
    listener.socket = MHD_quiesce_daemon(listener.daemon);
    // The daemon's thread may still be polling the socket, so it cannot be closed yet.
    shutdown(listener.socket, SHUT_RDWR);
  }
}

HttpResponse HttpServer::TooLarge(const HttpRequest& request) {
  return handler_.Refuse(
      request, 413, fmt::format("the body is longer than the limit of {} bytes", max_body_bytes_));
}

bool HttpServer::Begin(Exchange& exchange) {
  const HttpRequest& request = exchange.request;
  const uint64_t length = ParseUnsigned(request.Header("Content-Length").value_or("")).value_or(0);
  exchange.length = length;
  exchange.response = handler_.Screen(request);
  if (!exchange.response && length > max_body_bytes_) exchange.response = TooLarge(request);
  if (exchange.response) {
    return request.Header("Expect") || length > kMaxDroppedBytes ? Answer(exchange) : true;
  }
  // Anyone may GET a health check, so only other methods mark the client as trusted.
  if (request.method != "GET") connections_.Trust(exchange.entry);
  return true;
}

// Appends to the request's body. Returns false if memory is short.
bool HttpServer::Store(Exchange& exchange, std::string_view bytes) {
  std::string& body = exchange.request.body;
  if (!connections_.SetBodyBytes(exchange.entry, body.size() + bytes.size())) return false;
  try {
    // Reserve a large body's full length at once. Growing by doubling would leave each smaller
    // buffer in this thread's heap, whereas untouched reserved pages cost nothing.
    if (body.size() + bytes.size() > kDoublingBodyBytes) body.reserve(exchange.length);
    body += bytes;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool HttpServer::Receive(Exchange& exchange, std::string_view bytes) {
  const HttpRequest& request = exchange.request;
  connections_.CountReceived(exchange.entry, bytes.size());
  if (!exchange.response && request.body.size() + bytes.size() > max_body_bytes_) {
    exchange.response = TooLarge(request);
  }
  if (!exchange.response && request.method != "GET") {
    if (Store(exchange, bytes)) return true;
    exchange.response = handler_.Refuse(request, 503, "too many large requests at once");
  }
  exchange.DropBody();
  connections_.SetBodyBytes(exchange.entry, 0);
  exchange.dropped_bytes += bytes.size();
  return exchange.dropped_bytes <= kMaxDroppedBytes;
}

bool HttpServer::Answer(Exchange& exchange) {
  connections_.BeginHandling(exchange.entry);
  HttpResponse response =
      exchange.response ? std::move(*exchange.response) : handler_.Handle(exchange.request);
  exchange.DropBody();
  connections_.BeginSending(exchange.entry, response.body.size());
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
