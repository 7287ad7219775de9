#include "engine/serving/service.h"

#include <sodium.h>

#include "engine/base/cpu.h"
#include "engine/base/mutex.h"
#include "engine/base/text.h"
#include "engine/serving/unknown_id_monitor.h"

namespace psctl {
namespace {

HttpResponse Error(int status, const std::string& cause) {
  return {status, fmt::format(R"({{"error":{}}})", JsonString(cause))};
}

HttpResponse OtherVersion(std::string_view wanted, const std::string& served) {
  return Error(404, fmt::format("version {} is not being served; {} is", Quote(wanted), served));
}

}  // namespace

struct Service::Route {
  enum Kind {
    kUnknown,
    kLive,
    kReady,
    kModelReady,
    kServer,
    kModel,
    kMetrics,
    kPredict,
    kRank,
    kInfer
  };

  explicit Route(std::string_view path);

  bool is_health() const { return kind == kLive || kind == kReady || kind == kModelReady; }
  const char* method() const { return kind >= kPredict ? "POST" : "GET"; }

  std::string_view name() const {
    constexpr std::array kNames = {"unknown",  "health",  "health",  "health", "metadata",
                                   "metadata", "metrics", "predict", "rank",   "infer"};
    return kNames[kind];
  }

  Kind kind = kUnknown;
  std::optional<std::string_view> model;
  std::optional<std::string_view> version;
};

Service::Route::Route(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/predict") kind = kPredict;
  if (path == "/rank") kind = kRank;
  if (path == "/metrics") kind = kMetrics;
  if (path == "/v2") kind = kServer;
  if (path == "/healthz" || path == "/v2/health/live") kind = kLive;
  if (path == "/readyz" || path == "/v2/health/ready") kind = kReady;
  constexpr std::string_view kModels = "/v2/models/";
  if (!path.starts_with(kModels)) return;
  const std::vector<std::string_view> parts = Split(path.substr(kModels.size()), '/');
  model = parts[0];
  if (parts.size() >= 3 && parts[1] == "versions") version = parts[2];
  const size_t used = version ? 3 : 1;
  if (parts.size() == used) kind = kModel;
  if (parts.size() == used + 1 && parts[used] == "ready") kind = kModelReady;
  if (parts.size() == used + 1 && parts[used] == "infer") kind = kInfer;
}

// A model and its pool of idle workspaces, which are freed with it.
class Service::Served {
 public:
  explicit Served(std::shared_ptr<const Model> model)
      : model_(std::move(model)), unknown_ids_(*model_) {}

  const Model& model() const { return *model_; }
  UnknownIdMonitor& unknown_ids() { return unknown_ids_; }

  std::unique_ptr<Workspace> Take(size_t max_rows) {
    const MutexLock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Workspace>(*model_, max_rows);
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  void Return(std::unique_ptr<Workspace> workspace) {
    unknown_ids_.Add(workspace->TakeIdCounts());
    if (workspace->IsLarge()) return;
    const MutexLock lock(mutex_);
    idle_.push_back(std::move(workspace));
  }

 private:
  const std::shared_ptr<const Model> model_;
  UnknownIdMonitor unknown_ids_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_ PSCTL_GUARDED_BY(mutex_);
};

Service::Service(const Clock& clock, Options options, const ModelFollower::Stats& updates,
                 ShedCounts& shed)
    : clock_(clock),
      options_(std::move(options)),
      updates_(updates),
      shed_(shed),
      queue_(clock, options_.threads, static_cast<double>(options_.max_wait_ms) / 1000) {
  PSCTL_CHECK(sodium_init() >= 0);
}

void Service::Install(std::shared_ptr<const Model> model) {
  auto next = std::make_shared<Served>(std::move(model));
  const MutexLock lock(mutex_);
  served_.swap(next);
}

std::shared_ptr<Service::Served> Service::served() const {
  const MutexLock lock(mutex_);
  return served_;
}

void Service::LogUnknownIds(Logger& logger) const {
  if (const std::shared_ptr<Served> now = served()) now->unknown_ids().Log(logger);
}

bool Service::IsAuthorized(const HttpRequest& request) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view header = request.Header("Authorization").value_or("");
  if (!EqualsIgnoringCase(header.substr(0, kScheme.size()), kScheme)) return false;
  const std::string_view token = Trim(header.substr(kScheme.size()));
  return token.size() == options_.token->size() &&
         sodium_memcmp(token.data(), options_.token->data(), token.size()) == 0;
}

HttpResponse Service::Refuse(const HttpRequest& request, int status, const std::string& cause) {
  traffic_.CountRequest(Route(request.path).name(), status);
  return status == 503 ? Shed(ShedCounts::Reason::kMemory, cause) : Error(status, cause);
}

HttpResponse Service::Shed(ShedCounts::Reason reason, const std::string& cause) {
  shed_.Count(reason);
  HttpResponse response = Error(503, cause);
  response.headers.emplace_back("Retry-After", "1");
  return response;
}

void Service::OnClose(CloseCause cause) {
  switch (cause) {
    case CloseCause::kTooSlow:
      return shed_.Count(ShedCounts::Reason::kTimeout);
    case CloseCause::kTooManyConnections:
      return shed_.Count(ShedCounts::Reason::kConnections);
    case CloseCause::kTooManyBytes:
      return shed_.Count(ShedCounts::Reason::kMemory);
  }
}

std::optional<HttpResponse> Service::Screen(const HttpRequest& request) {
  const Route route(request.path);
  if (options_.token && !route.is_health() && !IsAuthorized(request)) {
    HttpResponse response =
        Refuse(request, 401, "Authorization: expected Bearer and this server's token");
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
    return response;
  }
  if (route.kind == Route::kUnknown) {
    return Refuse(
        request, 404,
        fmt::format("there is no {}; ask for scores at /predict, /rank or /v2/models/{}/infer",
                    Quote(request.path), options_.model_name));
  }
  if (route.model && route.model != options_.model_name) {
    return Refuse(request, 404,
                  fmt::format("no model is named {}; this one is \"{}\"", Quote(*route.model),
                              options_.model_name));
  }
  if (request.method != route.method()) {
    HttpResponse response =
        Refuse(request, 405, fmt::format("this route takes {}", route.method()));
    response.headers.emplace_back("Allow", route.method());
    return response;
  }
  if (!EqualsIgnoringCase(request.Header("Content-Encoding").value_or("identity"), "identity")) {
    return Refuse(request, 415, "Content-Encoding: a body cannot be compressed");
  }
  return std::nullopt;
}

HttpResponse Service::Handle(const HttpRequest& request) {
  const Route route(request.path);
  HttpResponse response = Dispatch(request, route);
  traffic_.CountRequest(route.name(), response.status);
  return response;
}

HttpResponse Service::Dispatch(const HttpRequest& request, const Route& route) {
  if (route.kind == Route::kLive) return {200, R"({"live":true})"};
  if (route.kind == Route::kServer) {
    return {200,
            fmt::format(R"({{"name":"psctl","version":{},"extensions":["binary_tensor_data"]}})",
                        JsonString(options_.server_version))};
  }
  const std::shared_ptr<Served> now = served();
  if (route.kind == Route::kMetrics) return Metrics(now.get());
  if (now != nullptr && route.version) {
    const std::string version = now->model().version()->name;
    if (route.version != version) return OtherVersion(*route.version, version);
  }
  if (route.is_health()) {
    const bool ready = now != nullptr && !draining_ && now->model().damage().ok();
    return {ready ? 200 : 503,
            fmt::format(R"({{"name":"{}","ready":{}}})", options_.model_name, ready)};
  }
  if (now == nullptr) return Error(503, "no model has been loaded yet");
  if (route.kind == Route::kModel) return DescribeModel(now->model(), options_.model_name);
  return Score(request, route, *now);
}

HttpResponse Service::Score(const HttpRequest& request, const Route& route, Served& model) {
  const double started = clock_.Now();
  FlushSubnormalsToZero();
  Result<Answer> answer = Unavailable("there is not enough memory for this request now");
  const auto score = [&] {
    try {
      std::unique_ptr<Workspace> workspace = model.Take(options_.max_rows);
      answer = route.kind == Route::kPredict ? Predict(request, *workspace)
               : route.kind == Route::kRank  ? Rank(request, *workspace)
                                             : Infer(request, options_.model_name, *workspace);
      model.Return(std::move(workspace));
    } catch (const std::bad_alloc&) {
      // Only the workspace was being modified, and it has been destroyed.
    }
  };
  const RequestQueue::Outcome outcome = queue_.Run(
      request.body.size(), [&request] { return request.IsClientGone(); }, score);
  if (outcome == RequestQueue::Outcome::kOverloaded) {
    return Shed(ShedCounts::Reason::kOverload, "the server is overloaded");
  }
  if (outcome == RequestQueue::Outcome::kAbandoned) {
    return Shed(ShedCounts::Reason::kAbandoned, "the connection closed while the request waited");
  }
  if (answer.status().code() == Status::Code::kUnavailable) {
    return Shed(ShedCounts::Reason::kMemory, answer.status().message());
  }
  if (answer.status().code() == Status::Code::kCorruption ||
      answer.status().code() == Status::Code::kIoError) {
    return Error(500, answer.status().message());
  }
  if (!answer.ok()) {
    const bool too_large = answer.status().code() == Status::Code::kInvalidArgument;
    return Error(too_large ? 413 : 400, answer.status().message());
  }
  // A delta may have changed the version since Dispatch checked it.
  if (route.version && route.version != answer->version) {
    return OtherVersion(*route.version, answer->version);
  }
  traffic_.CountScores(answer->rows, clock_.Now() - started);
  return std::move(answer->response);
}

HttpResponse Service::Metrics(Served* model) const {
  MetricsPage page;
  traffic_.AddTo(&page);
  shed_.AddTo(&page);
  page.Begin("psctl_serving_waiting_requests", "Requests that wait for their turn to be scored.");
  page.Add(queue_.waiting());
  page.Begin("psctl_serving_updates_total", "Whole models and deltas that went live.");
  page.Add(updates_.whole_models.load(), R"(kind="whole")");
  page.Add(updates_.deltas.load(), R"(kind="delta")");
  page.Begin("psctl_serving_refused_updates_total", "Updates that could not be used.");
  page.Add(updates_.refusals.load());
  page.Begin("psctl_serving_update_timestamp_seconds", "When the served version went live.");
  page.Add(updates_.update_time.load());
  page.Begin("psctl_serving_pinned_version", "The version that is pinned, or 0.");
  page.Add(updates_.pin.load());
  page.Begin("psctl_serving_pin_unprotected", "1 if the trainer may prune the pinned version.");
  page.Add(updates_.pin_unprotected ? 1 : 0);
  if (model == nullptr) return page.Finish();
  page.Begin("psctl_serving_version", "The number of the served version, or 0 if it has none.");
  page.Add(model->model().version()->manifest.version());
  page.Begin("psctl_serving_mapped",
             "1 if the tables are mapped from disk, and 0 if they are loaded.");
  page.Add(model->model().is_mapped() ? 1 : 0);
  model->unknown_ids().AddTo(&page);
  page.Begin("psctl_serving_keys", "Rows of a table.");
  const std::vector<TableSpec>& tables = model->model().job().tables;
  for (size_t i = 0; i < tables.size(); ++i) {
    const std::optional<uint64_t> keys = model->model().CountKeys(i);
    if (keys) page.Add(*keys, fmt::format(R"(table="{}")", tables[i].name));
  }
  return page.Finish();
}

}  // namespace psctl
