#include "engine/cluster/monitor.h"

#include <httplib.h>
#include <sys/resource.h>

#include <array>
#include <system_error>

#include "engine/base/text.h"

namespace psctl {
namespace {

using Servers = std::vector<const HostedServer*>;

struct Metric {
  const char* name;  // A counter's ends in _total.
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

std::string Heading(std::string_view name, const char* help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

// Prometheus's text format. Tables have plain names, so labels need no escapes.
std::string FormatMetrics(const Job& job, const Servers& servers) {
  std::string text;
  for (const Metric& metric : kMetrics) {
    const std::string name = fmt::format("psctl_server_{}", metric.name);
    text += Heading(name, metric.help);
    for (const HostedServer* server : servers) {
      text += fmt::format("{}{{server=\"{}\"}} {}\n", name, server->index(),
                          (server->stats().*metric.count).load());
    }
  }
  text += Heading("psctl_server_rows", "Rows of a table that it holds.");
  for (const HostedServer* server : servers) {
    for (size_t i = 0; i < job.tables.size(); ++i) {
      text += fmt::format("psctl_server_rows{{server=\"{}\",table=\"{}\"}} {}\n", server->index(),
                          job.tables[i].name, server->stats().rows[i].load());
    }
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  };
  return text + Heading("process_cpu_seconds_total", "User and system time of the process.") +
         fmt::format("process_cpu_seconds_total {:.3f}\n",
                     seconds(usage.ru_utime) + seconds(usage.ru_stime)) +
         Heading("psctl_peak_resident_bytes", "The most memory that the process has held.") +
         fmt::format("psctl_peak_resident_bytes {}\n", usage.ru_maxrss * 1024);
}

}  // namespace

Monitor::Monitor() : http_(std::make_unique<httplib::Server>()) {}

Result<std::unique_ptr<Monitor>> Monitor::Start(const Address& address, const Job& job,
                                                Servers servers) {
  std::unique_ptr<Monitor> monitor(new Monitor);
  httplib::Server& http = *monitor->http_;
  http.new_task_queue = [] { return new httplib::ThreadPool(4); };
  http.set_keep_alive_max_count(1);
  http.set_keep_alive_timeout(1);
  http.set_read_timeout(1);
  http.set_write_timeout(1);
  http.set_payload_max_length(0);
  // By default it would share a port that is taken.
  http.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  http.Get("/metrics",
           [&job, servers](const httplib::Request& /*request*/, httplib::Response& response) {
             response.set_content(FormatMetrics(job, servers), "text/plain; version=0.0.4");
           });
  http.Get("/healthz", [servers = std::move(servers)](const httplib::Request& /*request*/,
                                                      httplib::Response& response) {
    const bool ended = std::any_of(servers.begin(), servers.end(), [](const HostedServer* server) {
      return server->lobby().outcome().has_value();
    });
    response.status = ended ? 503 : 200;
    response.set_content(ended ? "the job has ended\n" : "ok\n", "text/plain");
  });
  errno = 0;
  if (!http.bind_to_port(address.host, address.port)) {
    return Failed("cannot listen on {}: {}", address.ToString(),
                  errno != 0 ? Lowercase(std::generic_category().message(errno)) : "unknown host");
  }
  monitor->thread_ = std::thread([&http] { http.listen_after_bind(); });
  // A stop before this would be missed.
  while (!http.is_running()) std::this_thread::yield();
  return monitor;
}

Monitor::~Monitor() {
  http_->stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace psctl
