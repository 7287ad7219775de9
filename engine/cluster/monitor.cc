#include "engine/cluster/monitor.h"

#include <algorithm>
#include <array>

#include "engine/base/text.h"
#include "engine/http/metrics_page.h"

namespace psctl {
namespace {

struct Metric {
  const char* name;  // The name of a counter ends in _total.
  ServerStats::Count ServerStats::*count;
  const char* help;
};
constexpr std::array<Metric, 10> kMetrics = {{
    {"requests_total", &ServerStats::requests, "Requests received."},
    {"failed_requests_total", &ServerStats::failed_requests, "Requests answered with an error."},
    {"received_bytes_total", &ServerStats::received_bytes, "Bytes of requests."},
    {"sent_bytes_total", &ServerStats::sent_bytes, "Bytes of replies."},
    {"pulled_keys_total", &ServerStats::pulled_keys, "Keys in pulls."},
    {"pushed_keys_total", &ServerStats::pushed_keys, "Keys in pushes."},
    {"saves_total", &ServerStats::saves, "Checkpoints that it wrote its part of."},
    {"generations_total", &ServerStats::generations,
     "Starts of the job, one more for each recovery."},
    {"refused_peers_total", &ServerStats::refused_peers, "Peers that were turned away."},
    {"members", &ServerStats::members, "Trainers or clients that are connected."},
}};

}  // namespace

Result<std::unique_ptr<Monitor>> Monitor::Start(const Address& address, const Job& job,
                                                std::vector<const HostedServer*> servers,
                                                const TrainerStatus* trainer) {
  std::unique_ptr<Monitor> monitor(new Monitor(job, std::move(servers), trainer));
  PSCTL_ASSIGN(monitor->http_, HttpServer::Start(address, 0, *monitor));
  return monitor;
}

HttpResponse Monitor::Handle(const HttpRequest& request) {
  if (request.path == "/metrics") return Metrics();
  if (request.path != "/healthz") return Refuse(request, 404, "there are /metrics and /healthz");
  const bool ended = std::any_of(servers_.begin(), servers_.end(), [](const HostedServer* server) {
    return server->membership().outcome().has_value();
  });
  if (ended) return {503, "the job has ended\n", "text/plain"};
  if (trainer_ == nullptr) return {200, "ok\n", "text/plain"};
  const TrainerStatus::Health health = trainer_->health();
  return {health.stalled ? 503 : 200,
          fmt::format("{}\n{}\n", health.stalled ? "stalled" : "ok", Printable(health.description)),
          "text/plain"};
}

HttpResponse Monitor::Metrics() const {
  MetricsPage page;
  if (trainer_ != nullptr) trainer_->AddMetrics(&page);
  if (servers_.empty()) return page.Finish();
  for (const Metric& metric : kMetrics) {
    page.Begin(fmt::format("psctl_server_{}", metric.name), metric.help);
    for (const HostedServer* server : servers_) {
      page.Add((server->stats().*metric.count).load(),
               fmt::format("server=\"{}\"", server->index()));
    }
  }
  const auto add_tables = [&](std::vector<ServerStats::Count> ServerStats::*counts) {
    for (const HostedServer* server : servers_) {
      for (size_t i = 0; i < job_.tables.size(); ++i) {
        page.Add((server->stats().*counts)[i].load(),
                 fmt::format(R"(server="{}",table="{}")", server->index(), job_.tables[i].name));
      }
    }
  };
  page.Begin("psctl_server_rows", "Rows of a table that it holds.");
  add_tables(&ServerStats::rows);
  page.Begin("psctl_server_evicted_rows_total", "Rows that max_memory_mib has evicted.");
  add_tables(&ServerStats::evicted_rows);
  return page.Finish();
}

}  // namespace psctl
