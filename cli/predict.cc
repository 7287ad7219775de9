#include <array>
#include <charconv>
#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/map_arguments.h"
#include "cli/threads_argument.h"
#include "engine/base/text.h"
#include "engine/inference/score_files.h"
#include "engine/model/loss.h"

namespace psctl::cli {
namespace {

struct PredictArguments {
  std::string model;
  std::vector<std::string> files;
  std::vector<std::string> overrides;
  bool ids = false;
  ThreadsArgument threads;
  MapArguments map;
};

Status Run(const Context& context, const PredictArguments& arguments) {
  PSCTL_ASSIGN(Placement placement, arguments.map.Read(context));
  PSCTL_ASSIGN(placement.threads, arguments.threads.Read());
  PSCTL_ASSIGN(const auto model,
               Model::Load(context.files, arguments.model, {arguments.overrides, false},
                           &context.plugins, placement));
  const Job& job = model->job();
  if (arguments.ids && !job.data.row_id) {
    return InvalidArgument(
        "--ids: the model has no row id; name its column with --set data.row_id=COLUMN");
  }
  // A single column is printed without a header. Several columns are printed as CSV with a header.
  const std::vector<std::string> outputs = OutputNames(job);
  std::vector<std::string> header;
  if (arguments.ids) header.push_back(CsvCell(job.texts[*job.data.row_id]));
  for (const std::string& name : outputs) header.push_back(CsvCell(name));
  std::string text = header.size() > 1 ? Join(header, ",") + "\n" : "";

  const int digits = PredictionDigits(job);
  const auto print = [&](const Rows& rows, std::span<const double> scores) {
    for (size_t i = 0; i < scores.size(); ++i) {
      const size_t column = i % outputs.size();
      if (column == 0 && arguments.ids) {
        text += CsvCell(rows.Text(i / outputs.size(), *job.data.row_id)) + ",";
      }
      // One thread at a time prints, and this takes half as long as fmt does.
      std::array<char, 32> number;
      const auto written = std::to_chars(number.begin(), number.end(), scores[i],
                                         std::chars_format::general, digits);
      text.append(number.data(), written.ptr);
      text += column + 1 == outputs.size() ? '\n' : ',';
    }
    Status status = Print(text);
    text.clear();
    return status;
  };
  return ScoreFiles(context.reader_env(), *model, arguments.files,
                    arguments.ids ? Purpose::kScoringWithIds : Purpose::kScoring, print,
                    placement.threads);
}

}  // namespace

Command PredictCommand() {
  const auto arguments = std::make_shared<PredictArguments>();
  return {"predict", "Print a prediction for each row, in input order",
          arguments->map.After(
              {{"MODEL", "", "A run, a checkpoint, a native model, a version or a run's exports",
                &arguments->model},
               {"FILE", "", "Files like the training files, or - for standard input",
                &arguments->files},
               {"--ids", "", "Print each row's id before its scores", &arguments->ids},
               {"--set", "data.KEY=VALUE", "Change how the files are read; may be repeated",
                &arguments->overrides},
               arguments->threads.argument()}),
          [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
