#pragma once

#include "engine/base/mutex.h"
#include "engine/serving/model_follower.h"
#include "engine/serving/protocols.h"
#include "engine/serving/request_queue.h"
#include "engine/serving/shed_counts.h"
#include "engine/serving/traffic.h"

namespace psctl {

// The routes of a prediction server. Thread-safe.
class Service final : public HttpHandler {
 public:
  struct Options {
    std::string model_name = "model";
    std::string server_version = {};
    // If set, every route except the health checks requires this bearer token.
    std::optional<std::string> token = std::nullopt;
    size_t max_rows = 10'000;
    size_t threads = 1;        // How many requests are scored at once.
    size_t max_wait_ms = 250;  // How long a request may wait for its turn.
  };

  // The references must outlive the service.
  Service(const Clock& clock, Options options, const ModelFollower::Stats& updates,
          ShedCounts& shed);

  // Replaces the served model. Requests in progress finish with the model that they started with.
  void Install(std::shared_ptr<const Model> model);

  // Warns if far more ids are unknown than in training. Call it periodically.
  void LogUnknownIds(Logger& logger) const;

  // Makes readiness checks fail. Other requests are still answered.
  void BeginDrain() { draining_ = true; }

  std::optional<HttpResponse> Screen(const HttpRequest& request) override;
  HttpResponse Handle(const HttpRequest& request) override;
  HttpResponse Refuse(const HttpRequest& request, int status, const std::string& cause) override;
  void OnClose(CloseCause cause) override;

 private:
  struct Route;
  class Served;

  std::shared_ptr<Served> served() const;
  bool IsAuthorized(const HttpRequest& request) const;
  HttpResponse Dispatch(const HttpRequest& request, const Route& route);
  HttpResponse Score(const HttpRequest& request, const Route& route, Served& model);
  HttpResponse Shed(ShedCounts::Reason reason, const std::string& cause);
  HttpResponse Metrics(Served* model) const;

  const Clock& clock_;
  const Options options_;
  const ModelFollower::Stats& updates_;
  ShedCounts& shed_;
  Traffic traffic_;
  RequestQueue queue_;
  std::atomic<bool> draining_ = false;

  mutable Mutex mutex_;
  std::shared_ptr<Served> served_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
