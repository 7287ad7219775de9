#pragma once

#include "engine/http/server_certificate.h"
#include "engine/serving/service.h"

namespace psctl {

struct ServingOptions {
  ModelFollower::Options follower;
  Service::Options service = {};
  Address address = {"127.0.0.1", 8000};
  size_t max_body_bytes = 16 << 20;
  double drain_seconds = 0;  // How long to keep serving while a load balancer notices the drain.
  std::optional<ServerCertificate::Paths> certificate = std::nullopt;  // For HTTPS.
};

// Serves requests and follows model updates until `stop` is set. Then finishes the requests in
// progress, and returns.
Status ServeModel(FileSystem& files, const Clock& clock, Logger& logger,
                  const ServingOptions& options, const std::atomic<bool>& stop);

}  // namespace psctl
