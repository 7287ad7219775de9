#include "cli/command.h"
#include "cli/console.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/export/exporter.h"
#include "engine/features/cell_values.h"

namespace psctl::cli {
namespace {

struct ExportArguments {
  ExportOptions options;
  std::optional<std::string> format;
  std::optional<std::string> vectors;
  std::optional<std::string> min_score;
};

// The first of `names` is the default.
template <typename Enum>
Result<Enum> ParseChoice(const char* option, const std::optional<std::string>& text,
                         const std::vector<std::string>& names) {
  const auto found = std::find(names.begin(), names.end(), text.value_or(names[0]));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  return InvalidArgument("{}: expected one of {}, not {}", option, Join(names, ", "), Quote(*text));
}

std::string Describe(const Reduction& reduction) {
  const auto before = static_cast<double>(reduction.bytes_before);
  const auto after = static_cast<double>(reduction.bytes_after);
  std::string text = fmt::format("tables: {} instead of {}, {:.1f}% saved\n", HumanBytes(after),
                                 HumanBytes(before), before > 0 ? 100 * (1 - after / before) : 0);
  for (const Reduction::HeadScore& head : reduction.heads) {
    std::string change = "undefined";
    if (head.before && head.after) {
      change = fmt::format(fmt::runtime(head.numeric ? "{:.6g} instead of {:.6g}, {:+.3g}"
                                                     : "{:.5f} instead of {:.5f}, {:+.5f}"),
                           *head.after, *head.before, *head.after - *head.before);
    }
    text += fmt::format("{} {}: {} on {} rows\n", head.numeric ? "rmse" : "auc",
                        Printable(head.head), change, reduction.rows_scored);
  }
  return text;
}

Status Run(const Context& context, const ExportArguments& arguments) {
  ExportOptions options = arguments.options;
  PSCTL_ASSIGN(options.format,
               ParseChoice<ExportFormat>("--format", arguments.format, ExportFormatNames()));
  PSCTL_ASSIGN(options.vectors,
               ParseChoice<Vectors>("--vectors", arguments.vectors, VectorsNames()));
  if (arguments.min_score &&
      !ParseNumber(*arguments.min_score, '.', &options.source.min_score.emplace())) {
    return InvalidArgument("--min-score: expected a number, not {}", Quote(*arguments.min_score));
  }
  options.modules = context.modules();
  options.example = JoinPath(context.prefix, "share/psctl/onnx/score.py");

  PSCTL_ASSIGN(const ExportSummary summary, ExportModel(context.files, context.plugins, options));
  for (const std::string& warning : summary.warnings) context.logger.Warning(warning);
  if (summary.scores_differ) {
    context.logger.Info("the accessor left rows out, so scores differ from the run's evaluation");
  }
  const std::string left_out =
      summary.keys_left_out > 0 ? fmt::format(" ({} left out)", summary.keys_left_out) : "";
  return Print(fmt::format("exported phase {} of {} to {}: {} keys{}, {}\n{}", summary.phase,
                           Printable(summary.source), Printable(options.to), summary.keys, left_out,
                           HumanBytes(static_cast<double>(summary.bytes)),
                           summary.reduction ? Describe(*summary.reduction) : ""));
}

}  // namespace

Command ExportModelCommand() {
  const auto arguments = std::make_shared<ExportArguments>();
  ExportOptions& options = arguments->options;
  return {
      "export-model",
      "Write a model that needs neither the run nor its plugins",
      {{"RUN", "", "A run or a checkpoint; or a model, a version or a run's exports",
        &options.source.from},
       {"--to", "DIR", "A new or empty directory, or a model to replace", &options.to},
       {"--format", "FORMAT", "native (the default), onnx or text", &arguments->format},
       {"--phase", "NAME", "The phase whose net to export (default: the served one)",
        &options.source.phase},
       {"--min-score", "X", "Leave out the rows that the accessor scores lower",
        &arguments->min_score},
       {"--vectors", "TYPE", "Store vectors as fp32 (the default), fp16 or int8",
        &arguments->vectors},
       {"--eval", "FILE",
        "Measure the cost of those two here (default: data.eval); may be repeated", &options.eval},
       {"--external-data", "", "Keep the weights outside model.onnx, even below 2 GiB",
        &options.external_data},
       {"--set", "KEY=VALUE", "Change a plugin's path or setting; may be repeated",
        &options.source.overrides}},
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
