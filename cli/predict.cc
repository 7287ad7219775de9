#include <iterator>
#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "engine/export/model.h"

namespace psctl::cli {
namespace {

struct Arguments {
  std::string model;
  std::vector<std::string> files;
};

Status Run(const Context& context, const Arguments& arguments) {
  PSCTL_ASSIGN(const auto model, Model::Load(context.files, arguments.model));
  std::string text;
  return ScoreFiles(context.files, model, arguments.files, [&text](std::span<const double> scores) {
    text.clear();
    for (const double score : scores) fmt::format_to(std::back_inserter(text), "{:.9g}\n", score);
    return Print(text);
  });
}

}  // namespace

Command PredictCommand() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "predict",
      "Print a probability for each row, in input order",
      {{"MODEL", "", "A directory from export-model", &arguments->model},
       {"FILE", "", "Files like the training files; the label may be absent", &arguments->files}},
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
