#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/map_arguments.h"
#include "cli/sample_arguments.h"
#include "cli/threads_argument.h"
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
  bool importance = false;
  SampleArguments sample;
  ThreadsArgument threads;
  MapArguments map;
};

std::string DescribeImportance(const Importance& importance, bool numeric) {
  std::string text = fmt::format("  importance, from {} shuffles of each column in {} rows:\n",
                                 kShufflesPerColumn, importance.rows);
  size_t width = 0;
  for (const ColumnImportance& each : importance.columns) {
    width = std::max(width, Printable(each.column).size());
  }
  for (const ColumnImportance& each : importance.columns) {
    text += fmt::format("    {:{}}  ", Printable(each.column), width);
    text += fmt::format(
        fmt::runtime(numeric ? "loss {:+.4g}  error {:.2g}" : "logloss {:+.5f}  error {:.5f}"),
        each.loss_increase, each.standard_error);
    // Subtracting from 0 avoids a negative zero.
    text += each.auc_drop ? fmt::format("  auc {:+.5f}\n", 0 - *each.auc_drop) : "\n";
  }
  return text;
}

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
  if (report.importance) text += DescribeImportance(*report.importance, report.scores.numeric);
  return text;
}

Status Run(const Context& context, const EvalArguments& arguments) {
  Model::Reading reading = {arguments.overrides, true};
  if (!arguments.slice_by.empty()) reading.overrides.push_back(SliceBySetting(arguments.slice_by));
  PSCTL_ASSIGN(const SampleOptions sample, arguments.sample.Read(2));
  std::vector<DataFile> sampled;
  if (arguments.importance) {
    auto listed = ListRereadableFiles(context.files, arguments.files);
    PSCTL_TRY(listed.status().At("--importance"));
    sampled = std::move(*listed);
  } else if (arguments.sample.rows || arguments.sample.seed) {
    return InvalidArgument("--rows and --seed apply only to --importance");
  }
  PSCTL_ASSIGN(Placement placement, arguments.map.Read(context));
  PSCTL_ASSIGN(placement.threads, arguments.threads.Read());
  PSCTL_ASSIGN(const auto model,
               Model::Load(context.files, arguments.model, reading, &context.plugins, placement));
  PSCTL_ASSIGN(std::vector<Report> reports,
               EvaluateModel(context.reader_env(), *model, arguments.files, placement.threads));
  const std::string unknown = DescribeUnknownIds(model->job(), reports[0].ids);
  if (!unknown.empty() && !arguments.json) context.logger.Info(unknown);
  if (arguments.importance) {
    // The evaluation has warned of these files.
    const ReaderEnv quiet = {.files = context.files, .modules = context.modules()};
    PSCTL_ASSIGN(const auto heads, MeasureImportance(quiet, *model, std::move(sampled), sample));
    for (size_t head = 0; head < heads.size(); ++head) reports[head].importance = heads[head];
  }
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
           {"--importance", "", "Also measure what is lost when each column is shuffled",
            &arguments->importance},
           {"--rows", "N", "Measure importance on a sample of N rows", &arguments->sample.rows},
           {"--seed", "N", "The seed of that sample and its shuffles", &arguments->sample.seed},
           {"--json", "", "Print a line of JSON for each head, as in metrics.jsonl",
            &arguments->json},
           {"--set", "KEY=VALUE", "Change how the files are read or measured; may be repeated",
            &arguments->overrides},
           arguments->threads.argument()}),
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
