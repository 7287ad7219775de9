#include <memory>

#include "cli/job_process.h"
#include "engine/cluster/site.h"
#include "engine/data/job_loader.h"

namespace psctl::cli {
namespace {

struct Arguments {
  std::string job;
  std::string index;
  std::optional<std::string> output;
  std::vector<std::string> overrides;
  std::optional<std::string> listen;
  std::optional<std::string> metrics;
};

Status Run(const Context& context, const Arguments& arguments) {
  const std::atomic<bool>& stop = CatchStop();
  PSCTL_ASSIGN(const auto listen, ParseAddress("--listen", arguments.listen));
  PSCTL_ASSIGN(const auto monitor, ParseAddress("--metrics", arguments.metrics));
  PSCTL_ASSIGN(Job job, LoadJob({context.files, &context.logger}, context.plugins, arguments.job,
                                arguments.overrides));
  PSCTL_TRY(ReadServers(Variable, &job.cluster));
  const std::vector<Address>& addresses = job.cluster.addresses;
  if (addresses.empty()) {
    return InvalidArgument(
        "list all servers as HOST:PORT in cluster.addresses, or with commas in PSCTL_SERVERS");
  }
  PSCTL_ASSIGN(const auto given, ParseCount("--index", arguments.index, 0, addresses.size() - 1));
  const size_t index = given.value_or(0);
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShape::OfAll(job));
  PSCTL_ASSIGN(std::string secret, FindSecret(context.files, Variable, job.cluster, nullptr));
  const std::unique_ptr<Transport> transport = NewTcpTransport(std::move(secret));
  const Server::Options options = {context.files,
                                   job,
                                   shapes,
                                   {index, addresses.size()},
                                   arguments.output.value_or(DefaultOutput(arguments.job))};
  return SuspectPlugins(job, [&] {
    return Serve(*transport, context.logger, options, listen.value_or(addresses[index]), monitor,
                 stop);
  });
}

}  // namespace

Command ServeCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "serve",
      "Run one of a job's parameter servers",
      {{"JOB", "", "The job file", &arguments->job},
       {"--index", "N", "Which of the job's addresses is this server's, from 0", &arguments->index},
       {"--output", "DIR", "The run directory (default: runs/ and the job's name)",
        &arguments->output},
       {"--set", "KEY=VALUE", "Change a setting of the job; may be repeated",
        &arguments->overrides},
       {"--listen", "HOST:PORT", "Listen there, and not on its address", &arguments->listen},
       {"--metrics", "HOST:PORT", "Offer /metrics and /healthz there", &arguments->metrics}},
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
