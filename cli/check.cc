#include "engine/train/check.h"

#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "engine/base/cpu.h"
#include "engine/input/job_loader.h"
#include "engine/train/automatic_settings.h"
#include "engine/train/recovery.h"

namespace psctl::cli {
namespace {

struct CheckArguments {
  std::string job;
  std::vector<std::string> overrides;
  std::optional<std::string> rows;
  bool json = false;
};

Status Run(const Context& context, const CheckArguments& arguments) {
  PSCTL_ASSIGN(const auto rows, ParseCount("--rows", arguments.rows, 1));
  const ReaderEnv env = context.reader_env();
  PSCTL_ASSIGN(Job job, LoadJob(env, context.plugins, arguments.job, arguments.overrides));
  PSCTL_ASSIGN(job,
               WithFormerDefaults(context.files, context.plugins, std::move(job), std::nullopt));
  const Machine machine = {CountUsableCores(), UsableMemoryBytes()};
  PSCTL_TRY(job.CheckTrains());
  PSCTL_TRY(ApplyAutomaticSettings(env, machine, nullptr, &job));
  PSCTL_ASSIGN(const std::string text,
               CheckJob(env, job, {rows, arguments.json, machine.memory_bytes}));
  return Print(text);
}

}  // namespace

Command CheckCommand() {
  const auto arguments = std::make_shared<CheckArguments>();
  return {"check",
          "Validate a job and profile its data, without training",
          {{"JOB", "", "The job file", &arguments->job},
           {"--set", "KEY=VALUE", "Change a setting of the job; may be repeated",
            &arguments->overrides},
           {"--rows", "N", "Read only the first N rows", &arguments->rows},
           {"--json", "", "Print JSON", &arguments->json}},
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
