#include "engine/serving/model_server.h"

#include <malloc.h>
#include <unistd.h>

#include <climits>
#include <cmath>

namespace psctl {
namespace {

constexpr double kPollSeconds = 0.1;
constexpr double kUpkeepSeconds = 2;

// A request that was already sent when the server stopped accepting arrives within this time.
constexpr double kQuietSeconds = 0.2;
constexpr double kMaxFinishSeconds = 20;

void FinishRequests(const Clock& clock, Logger& logger, const HttpServer& http) {
  const double started = clock.Now();
  for (double busy = started; clock.Now() - busy < kQuietSeconds; clock.Sleep(0.005)) {
    if (http.requests_in_flight() > 0) busy = clock.Now();
    if (busy - started < kMaxFinishSeconds) continue;
    logger.Warning(fmt::format("giving up on {} requests that are not whole after {} s",
                               http.requests_in_flight(), kMaxFinishSeconds));
    return;
  }
}

bool IsLoopback(const std::string& host) {
  return host.starts_with("127.") || host == "::1" || host == "localhost";
}

// A name that is unique among servers, and stays the same after a restart.
std::string ServerName(const Address& address) {
  std::array<char, HOST_NAME_MAX + 1> host = {};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}-{}", host.data(), address.ToString());
}

}  // namespace

Status ServeModel(FileSystem& files, const Clock& clock, Logger& logger,
                  const ServingOptions& options, const std::atomic<bool>& stop) {
  std::unique_ptr<ServerCertificate> certificate;
  if (options.certificate) {
    PSCTL_ASSIGN(certificate, ServerCertificate::Load(files, *options.certificate));
  }
  ModelFollower::Stats updates;
  ShedCounts shed;
  Service service(clock, options.service, updates, shed);
  Leases leases(files, clock, ServerName(options.address));
  ModelFollower follower(
      files, clock, logger, options.follower, updates, leases,
      [&service](std::shared_ptr<const Model> model) { service.Install(std::move(model)); });

  // Listen first, so that liveness checks pass while a large model loads.
  PSCTL_ASSIGN(const auto http, HttpServer::Start(options.address, options.max_body_bytes, service,
                                                  certificate.get()));
  PSCTL_TRY(follower.Start());
  logger.Info(fmt::format("listening on {}://{}", certificate ? "https" : "http",
                          options.address.ToString()));
  if (!options.service.token && !IsLoopback(options.address.host)) {
    logger.Warning("anyone who reaches this address can use the model; --token-file limits that");
  }
  for (double last_upkeep = clock.Now(); !stop; clock.Sleep(kPollSeconds)) {
    follower.Poll();
    shed.Log(clock.Now(), logger);
    service.LogUnknownIds(logger);
    if (clock.Now() - last_upkeep < kUpkeepSeconds) continue;
    if (certificate) certificate->Refresh(logger);
    // Otherwise malloc would keep the pages that large requests and old models have freed.
    malloc_trim(0);
    last_upkeep = clock.Now();
  }

  logger.Info("draining");
  service.BeginDrain();
  clock.Sleep(options.drain_seconds);
  http->StopAccepting();
  FinishRequests(clock, logger, *http);
  shed.Log(HUGE_VAL, logger);
  return {};
}

}  // namespace psctl
