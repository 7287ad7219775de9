#include <memory>

#include "cli/job_process.h"
#include "cli/serve_model.h"
#include "engine/cluster/cluster_node.h"
#include "engine/cluster/job_secret.h"
#include "engine/input/job_loader.h"
#include "engine/model/net_graph.h"
#include "engine/train/recovery.h"

namespace psctl::cli {
namespace {

struct ServeArguments {
  std::optional<std::string> job;
  std::optional<std::string> index;
  std::optional<std::string> output;
  std::vector<std::string> overrides;
  std::optional<std::string> listen;
  std::optional<std::string> metrics;
  ModelArguments model;
};

Status RunParameterServer(const Context& context, const ServeArguments& arguments) {
  const std::atomic<bool>& stop = CatchStop();
  PSCTL_ASSIGN(const auto listen, ParseAddress("--listen", arguments.listen));
  PSCTL_ASSIGN(const auto monitor, ParseAddress("--metrics", arguments.metrics));
  PSCTL_ASSIGN(Job job,
               LoadJob(context.reader_env(), context.plugins, *arguments.job, arguments.overrides));
  const std::string output = arguments.output.value_or(DefaultOutput(*arguments.job));
  if (!job.is_updater) {
    PSCTL_ASSIGN(job, WithFormerDefaults(context.files, context.plugins, std::move(job), output));
  }
  if (job.train.mode == TrainSpec::Mode::kCollective) {
    return InvalidArgument("collective mode has no servers; start its ranks with mpirun");
  }
  PSCTL_TRY(ReadServers(Variable, &job.cluster));
  const std::vector<Address>& addresses = job.cluster.addresses;
  if (addresses.empty()) {
    return InvalidArgument(
        "list all servers as HOST:PORT in cluster.addresses, or with commas in PSCTL_SERVERS");
  }
  PSCTL_ASSIGN(const auto given, ParseCount("--index", arguments.index, 0, addresses.size() - 1));
  const size_t index = given.value_or(0);
  context.logger.StampLines(fmt::format("server {}", index));
  PSCTL_ASSIGN(const std::vector<NetShape> shapes, NetShapes(job));
  PSCTL_ASSIGN(std::string secret, FindSecret(context.files, Variable, job.cluster));
  PSCTL_ASSIGN(const Encryption encryption, ParseEncryption(Variable("PSCTL_ENCRYPTION")));
  const std::unique_ptr<Transport> transport = NewTcpTransport(std::move(secret), encryption);
  const Server::Options options = {context.files, job, shapes, {index, addresses.size()}, output};
  return WithPluginsNamedOnFault(job, [&] {
    return Serve(*transport, context.logger, options, listen.value_or(addresses[index]), monitor,
                 stop);
  });
}

Status Run(const Context& context, ServeArguments& arguments) {
  if (arguments.model.model) {
    if (arguments.job || arguments.index || arguments.output || arguments.metrics ||
        !arguments.overrides.empty()) {
      return InvalidArgument(
          "--model: JOB, --index, --output, --set and --metrics are for a parameter server");
    }
    context.logger.StampLines("serving");
    return RunModelServer(context, arguments.model, arguments.listen);
  }
  for (const Argument& argument : arguments.model.List()) {
    bool* const* flag = std::get_if<bool*>(&argument.target);
    if (flag != nullptr ? **flag
                        : std::get<std::optional<std::string>*>(argument.target)->has_value()) {
      return InvalidArgument("{}: this needs --model", argument.name);
    }
  }
  if (!arguments.job || !arguments.index) {
    return InvalidArgument("give JOB and --index, or --model; see psctl serve --help");
  }
  return RunParameterServer(context, arguments);
}

}  // namespace

Command ServeCommand() {
  const auto arguments = std::make_shared<ServeArguments>();
  std::vector<Argument> list = {
      {"JOB", "", "The job file", &arguments->job},
      {"--index", "N", "Which of the job's addresses is this server's, from 0", &arguments->index},
      {"--output", "DIR", "The run directory (default: runs/ and the job's name)",
       &arguments->output},
      {"--set", "KEY=VALUE", "Change a setting of the job; may be repeated", &arguments->overrides},
      {"--metrics", "HOST:PORT", "Offer /metrics and /healthz there", &arguments->metrics},
      {"--listen", "HOST:PORT", "Listen there (default: its address; with --model, 127.0.0.1:8000)",
       &arguments->listen}};
  for (const Argument& argument : arguments->model.List()) list.push_back(argument);
  return {"serve", "Run one of a job's parameter servers, or serve a model over HTTP", list,
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
