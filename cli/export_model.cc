#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "engine/base/text.h"
#include "engine/export/exporter.h"

namespace psctl::cli {
namespace {

struct Arguments {
  ExportOptions options;
  std::optional<std::string> format;
};

Status Run(const Context& context, const Arguments& arguments) {
  if (arguments.format.value_or("native") != "native") {
    return InvalidArgument("--format: {} is not a format that this psctl writes; use native",
                           Quote(*arguments.format));
  }
  PSCTL_ASSIGN(const ExportSummary summary,
               ExportModel(context.files, context.plugins, arguments.options));
  for (const std::string& warning : summary.warnings) context.logger.Warning(warning);
  if (summary.scores_differ) {
    context.logger.Info("the accessor left rows out, so scores differ from the run's evaluation");
  }
  const std::string left_out =
      summary.keys_left_out > 0 ? fmt::format(" ({} left out)", summary.keys_left_out) : "";
  return Print(fmt::format("exported phase {} of {} to {}: {} keys{}, {}\n", summary.phase,
                           Printable(summary.checkpoint), Printable(arguments.options.to),
                           summary.keys, left_out, HumanBytes(static_cast<double>(summary.bytes))));
}

}  // namespace

Command ExportModelCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "export-model",
      "Write a model that needs neither the run nor its plugins",
      {{"RUN", "", "A run directory, or one of its checkpoints", &arguments->options.from},
       {"--to", "DIR", "A new or empty directory, or a model to replace", &arguments->options.to},
       {"--format", "FORMAT", "The model's format: native", &arguments->format},
       {"--phase", "NAME", "The phase whose net to export (default: the served one)",
        &arguments->options.phase},
       {"--set", "KEY=VALUE", "Change a plugin's path or setting; may be repeated",
        &arguments->options.overrides}},
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
