#include <memory>

#include "cli/console.h"
#include "cli/job_process.h"
#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/data/job_loader.h"
#include "engine/train/trainer.h"

namespace psctl::cli {
namespace {

struct Arguments {
  std::string job;
  std::optional<std::string> output;
  std::vector<std::string> overrides;
  bool restart = false;
  std::optional<std::string> index;
  std::optional<std::string> metrics;
};

Status PrintSummary(const TrainSummary& summary) {
  std::string text = fmt::format("trained: passes {}  examples {}\ncheckpoint: {}\n",
                                 summary.passes, summary.examples, Printable(summary.checkpoint));
  for (const Report& report : summary.evaluation) {
    text +=
        fmt::format("eval {} {}: {}\n", report.phase, Printable(report.head), FormatScores(report));
  }
  if (summary.best) {
    text += fmt::format("best: {} {:.4f} at {}\n", summary.best->metric, summary.best->value,
                        Printable(summary.best->checkpoint));
  }
  return Print(text);
}

Status Run(const Context& context, const Arguments& arguments) {
  const std::atomic<bool>& stop = CatchStop();
  TrainOptions options = {arguments.output.value_or(DefaultOutput(arguments.job)),
                          arguments.restart};
  Seat& seat = options.seat;
  PSCTL_ASSIGN(const auto index,
               ParseCount("--index", arguments.index, 0, ClusterSpec::kMaxProcesses - 1));
  PSCTL_ASSIGN(seat.monitor, ParseAddress("--metrics", arguments.metrics));
  const ReaderWorld world = {context.files, &context.logger, [&stop] { return stop.load(); }};
  PSCTL_ASSIGN(Job job, LoadJob(world, context.plugins, arguments.job, arguments.overrides));
  PSCTL_TRY(job.CheckTrains());
  PSCTL_ASSIGN(seat.launch, Launch::Read(Variable, index, &job.cluster));
  std::unique_ptr<MpiGroup> mpi;
  if (seat.launch.is_mpi) {
    PSCTL_ASSIGN(mpi, MpiGroup::Start(JoinPath(context.prefix, "lib/psctl/modules/mpi.so")));
    seat.mpi = mpi.get();
  }
  PSCTL_ASSIGN(std::string secret, FindSecret(context.files, Variable, job.cluster, mpi.get()));
  const std::unique_ptr<Transport> transport = NewTcpTransport(std::move(secret));
  const SystemClock clock;
  const Environment environment = {context.files,  clock, *transport,
                                   context.logger, stop,  PhysicalMemoryBytes()};
  return SuspectPlugins(job, [&]() -> Status {
    PSCTL_ASSIGN(const TrainSummary summary, Train(environment, job, options));
    return summary.checkpoint.empty() ? Status() : PrintSummary(summary);
  });
}

}  // namespace

Command TrainCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {"train",
          "Train a job, or resume it from its newest checkpoint",
          {{"JOB", "", "The job file", &arguments->job},
           {"--output", "DIR", "The run directory (default: runs/ and the job's name)",
            &arguments->output},
           {"--set", "KEY=VALUE", "Change a setting of the job; may be repeated",
            &arguments->overrides},
           {"--restart", "", "Discard the run's checkpoints and metrics, and start over",
            &arguments->restart},
           {"--index", "N", "Which trainer this is, if no launcher says so", &arguments->index},
           {"--metrics", "HOST:PORT", "Offer /metrics and /healthz there", &arguments->metrics}},
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
