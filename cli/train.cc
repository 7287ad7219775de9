#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <memory>

#include "cli/command.h"
#include "cli/console.h"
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
};

// A signal handler can reach nothing but a global.
std::atomic<bool> stop_requested = false;
std::array<char, 1024> crash_message = {};

void OnSignal(int number) {
  // `timeout` and service managers may send SIGTERM twice, but a second Ctrl-C means "now".
  if (stop_requested.exchange(true) && number == SIGINT) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

void OnCrash(int number) {
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, crash_message.data(), std::strlen(crash_message.data()));
  std::signal(number, SIG_DFL);
  std::raise(number);
}

// A plugin's mistake may show only as a crash, or as values that are not finite.
Result<TrainSummary> TrainAndSuspectPlugins(const Environment& environment, const Job& job,
                                            const TrainOptions& options) {
  const std::vector<std::string> paths = job.PluginPaths();
  if (paths.empty()) return Train(environment, job, options);
  const std::string advice =
      "`psctl plugin check` may find a fault in " + Printable(Join(paths, " or "));
  ("psctl: crashed; " + advice + "\n").copy(crash_message.data(), crash_message.size() - 1);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(number, OnCrash);
  auto summary = Train(environment, job, options);
  if (summary.status().code() != Status::Code::kDiverged) return summary;
  return Diverged("{}; or {}", summary.status().message(), advice);
}

std::string DefaultOutput(const std::string& job) {
  const std::string name = BaseName(job);
  return JoinPath("runs", name.substr(0, name.ends_with(".toml") ? name.rfind('.') : name.size()));
}

Status Run(const Context& context, const Arguments& arguments) {
  std::signal(SIGINT, OnSignal);
  std::signal(SIGTERM, OnSignal);
  const SystemClock clock;
  const std::unique_ptr<Transport> transport = NewTcpTransport(RandomSecret());
  const Environment environment = {context.files,  clock,          *transport,
                                   context.logger, stop_requested, PhysicalMemoryBytes()};
  PSCTL_ASSIGN(const Job job, LoadJob(environment.reader_world(), context.plugins, arguments.job,
                                      arguments.overrides));
  PSCTL_ASSIGN(const TrainSummary summary,
               TrainAndSuspectPlugins(
                   environment, job,
                   {arguments.output.value_or(DefaultOutput(arguments.job)), arguments.restart}));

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
            &arguments->restart}},
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
