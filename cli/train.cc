#include <algorithm>
#include <memory>

#include "cli/console.h"
#include "cli/job_process.h"
#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/cluster/job_secret.h"
#include "engine/input/job_loader.h"
#include "engine/train/automatic_settings.h"
#include "engine/train/trainer.h"

namespace psctl::cli {
namespace {

struct TrainArguments {
  std::string job;
  std::optional<std::string> output;
  std::vector<std::string> overrides;
  StartOptions start;
  std::optional<std::string> index;
  std::optional<std::string> metrics;
};

Status PrintSummary(const TrainSummary& summary) {
  std::string text = fmt::format("trained: passes {}  examples {}\ncheckpoint: {}\n",
                                 summary.passes, summary.examples, Printable(summary.checkpoint));
  for (const Report& report : summary.evaluation) {
    text += fmt::format("{} {} {}: {}\n", report.event_name(), report.phase, Printable(report.head),
                        FormatScores(report));
  }
  if (summary.best) {
    text += fmt::format("best, which eval and export-model use: {} at {}\n",
                        FormatMetric(summary.best->metric, summary.best->value),
                        Printable(summary.best->checkpoint));
  }
  return Print(text);
}

// Checks this early: the later start-up steps differ by mode, so ranks that disagree on the mode
// could not report it to each other.
Status CheckSameMode(const Job& job, MpiWorld& mpi) {
  PSCTL_ASSIGN(const auto ranks, mpi.NewGroup());
  const std::string own = job.train.mode == TrainSpec::Mode::kCollective ? "collective" : "";
  PSCTL_ASSIGN(const Group::Messages all, ranks->AllGather(own));
  const auto other = std::ranges::find_if(all, [&](const auto& mode) { return mode != all[0]; });
  if (other == all.end()) return {};
  return InvalidArgument("train.mode: only one of the ranks 0 and {} has \"collective\"",
                         other - all.begin());
}

Status FindGpus(const std::string& module, const Job& job, ProcessInfo* process) {
  PSCTL_ASSIGN(process->cuda, CudaModule::Load(module));
  PSCTL_ASSIGN(const std::vector<std::string> gpus, process->cuda->list_gpus());
  process->gpus = gpus.size();
  // If a rank sees only one GPU, the launcher may have given each rank a different GPU.
  if (job.train.mode != TrainSpec::Mode::kCollective || gpus.size() == 1 ||
      process->launch.local_rank < gpus.size()) {
    return {};
  }
  return Failed("each rank needs a GPU of its own, and this machine has {}", gpus.size());
}

Status Run(const Context& context, const TrainArguments& arguments) {
  if (arguments.start.restart && arguments.start.migrate) {
    return InvalidArgument(
        "--migrate goes on with the run, and --restart starts it over; give one");
  }
  const std::atomic<bool>& stop = CatchStop();
  TrainOptions options = {arguments.output.value_or(DefaultOutput(arguments.job)), arguments.start};
  ProcessInfo& process = options.process;
  PSCTL_ASSIGN(const auto index,
               ParseCount("--index", arguments.index, 0, ClusterSpec::kMaxProcesses - 1));
  PSCTL_ASSIGN(process.monitor, ParseAddress("--metrics", arguments.metrics));
  ReaderEnv env = context.reader_env();
  env.cancelled = [&stop] { return stop.load(); };
  PSCTL_ASSIGN(Job job, LoadJob(env, context.plugins, arguments.job, arguments.overrides));
  PSCTL_TRY(job.CheckTrains());
  PSCTL_ASSIGN(job, WithFormerDefaults(
                        context.files, context.plugins, std::move(job),
                        options.start.restart ? std::nullopt : std::optional(options.output)));
  const bool collective = job.train.mode == TrainSpec::Mode::kCollective;
  PSCTL_ASSIGN(process.launch, Launch::Read(Variable, index, collective, &job.cluster));
  if (collective && !job.cluster.addresses.empty()) {
    return InvalidArgument("PSCTL_SERVERS: collective mode has no servers");
  }
  context.logger.StampLines(fmt::format("trainer {}", process.launch.rank));
  const Machine machine = {CountUsableCores(), UsableMemoryBytes()};
  std::optional<Job> saved;
  if (!options.start.restart) {
    PSCTL_ASSIGN(saved, NewestSavedJob(context.files, options.output));
  }
  PSCTL_TRY(ApplyAutomaticSettings(env, machine, saved ? &saved->train : nullptr, &job));
  const std::string modules = context.modules();
  if (job.train.device == TrainSpec::Device::kCuda) {
    PSCTL_TRY(FindGpus(JoinPath(modules, "cuda.so"), job, &process).At(job.train.device_place));
  }
  PSCTL_ASSIGN(const Encryption encryption, ParseEncryption(Variable("PSCTL_ENCRYPTION")));
  std::unique_ptr<MpiWorld> mpi;
  std::string secret;
  if (process.launch.is_mpi) {
    PSCTL_ASSIGN(mpi, MpiWorld::Start(JoinPath(modules, "mpi.so")));
    process.mpi = mpi.get();
    PSCTL_ASSIGN(secret, SecureRanks(context.files, Variable, job.cluster, encryption, *mpi));
    PSCTL_TRY(CheckSameMode(job, *mpi));
  } else {
    PSCTL_ASSIGN(secret, FindSecret(context.files, Variable, job.cluster));
  }
  const std::unique_ptr<Transport> transport = NewTcpTransport(std::move(secret), encryption);
  const SystemClock clock;
  TrainerStatus status(context.logger, job.metrics.stall_seconds);
  const Environment environment = {context.files,        clock,  *transport, context.logger, stop,
                                   machine.memory_bytes, status, modules};
  return WithPluginsNamedOnFault(job, [&]() -> Status {
    PSCTL_ASSIGN(const TrainSummary summary, Train(environment, job, options));
    return summary.checkpoint.empty() ? Status() : PrintSummary(summary);
  });
}

}  // namespace

Command TrainCommand() {
  const auto arguments = std::make_shared<TrainArguments>();
  return {"train",
          "Train a job, or resume it from its newest checkpoint",
          {{"JOB", "", "The job file", &arguments->job},
           {"--output", "DIR", "The run directory (default: runs/ and the job's name)",
            &arguments->output},
           {"--set", "KEY=VALUE", "Change a setting of the job; may be repeated",
            &arguments->overrides},
           {"--restart", "", "Set the run's checkpoints and reports aside, and start over",
            &arguments->start.restart},
           {"--replace-published", "", "Start over even though the run has published versions",
            &arguments->start.replace_published},
           {"--migrate", "", "Go on in this run with changed features or nets",
            &arguments->start.migrate},
           {"--index", "N", "Which trainer this is, if no launcher says so", &arguments->index},
           {"--metrics", "HOST:PORT", "Offer /metrics and /healthz there", &arguments->metrics}},
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
