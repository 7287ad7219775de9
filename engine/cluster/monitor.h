#pragma once

#include "engine/http/http_server.h"
#include "engine/ps/hosted_server.h"

namespace psctl {

// Answers GET /metrics and GET /healthz for the servers of this process, until it is destroyed.
class Monitor final : private HttpHandler {
 public:
  // `job` and the servers must outlive the result.
  static Result<std::unique_ptr<Monitor>> Start(const Address& address, const Job& job,
                                                std::vector<const HostedServer*> servers);

 private:
  Monitor(const Job& job, std::vector<const HostedServer*> servers)
      : job_(job), servers_(std::move(servers)) {}

  HttpResponse Handle(const HttpRequest& request) override;
  HttpResponse Metrics() const;

  const Job& job_;
  const std::vector<const HostedServer*> servers_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace psctl
