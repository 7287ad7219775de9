#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/map_arguments.h"
#include "engine/base/text.h"
#include "engine/report/evaluate_model.h"
#include "engine/report/metrics_log.h"

namespace psctl::cli {
namespace {

struct EvalArguments {
  std::string model;
  std::vector<std::string> files;
  std::vector<std::string> slice_by;
  std::vector<std::string> overrides;
  bool json = false;
  MapArguments map;
};

std::string DescribeHead(const Report& report) {
  std::string text = fmt::format("{}: {}\n", Printable(report.head), FormatScores(report));
  const auto add = [&text](const std::string& rows, const Scores& scores) {
    Report part;
    part.scores = scores;
    text += fmt::format("  {}: {}\n", Printable(rows), FormatScores(part));
  };
  if (report.conditional) add("where the given head is positive", *report.conditional);
  for (const Report::Slices& slices : report.slices) {
    for (const auto& [value, scores] : slices.by_value) {
      add(fmt::format("{}={}", slices.column, value), scores);
    }
  }
  return text;
}

Status Run(const Context& context, const EvalArguments& arguments) {
  Model::Reading reading = {arguments.overrides, true};
  if (!arguments.slice_by.empty()) {
    Value columns = Value::Array({});
    for (const std::string& column : arguments.slice_by) {
      columns.items.push_back(Value::String(column));
    }
    reading.overrides.push_back("metrics.slice_by=" + FormatValue(columns));
  }
  PSCTL_ASSIGN(const Placement placement, arguments.map.Read(context));
  PSCTL_ASSIGN(const auto model,
               Model::Load(context.files, arguments.model, reading, &context.plugins, placement));
  PSCTL_ASSIGN(const std::vector<Report> reports,
               EvaluateModel(context.reader_env(), *model, arguments.files));
  const std::string unknown = DescribeUnknownIds(model->job(), reports[0].ids);
  if (!unknown.empty() && !arguments.json) context.logger.Info(unknown);
  std::string text;
  for (const Report& report : reports) {
    text += arguments.json ? FormatAsJson(report) : DescribeHead(report);
  }
  return Print(text);
}

}  // namespace

Command EvalCommand() {
  const auto arguments = std::make_shared<EvalArguments>();
  return {
      "eval", "Measure a model on labelled files",
      arguments->map.After(
          {{"MODEL", "", "A run, a checkpoint, a native model, a version or a run's exports",
            &arguments->model},
           {"FILE", "", "Files like the training files, or - for standard input",
            &arguments->files},
           {"--slice-by", "COLUMN", "Also measure the rows of each of its values; may be repeated",
            &arguments->slice_by},
           {"--json", "", "Print a line of JSON for each head, as in metrics.jsonl",
            &arguments->json},
           {"--set", "KEY=VALUE", "Change how the files are read or measured; may be repeated",
            &arguments->overrides}}),
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
