#include "engine/inference/embeddings.h"

#include <iterator>
#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/map_arguments.h"
#include "engine/base/text.h"
#include "engine/formats/file_list.h"

namespace psctl::cli {
namespace {

struct EmbeddingsArguments {
  std::string model;
  std::optional<std::string> file;
  std::string feature;
  std::vector<std::string> overrides;
  MapArguments map;
};

Status Run(const Context& context, const EmbeddingsArguments& arguments) {
  PSCTL_ASSIGN(const Placement placement, arguments.map.Read(context));
  PSCTL_ASSIGN(const auto model,
               Model::Load(context.files, arguments.model, {arguments.overrides, false},
                           &context.plugins, placement));
  const Job& job = model->job();
  auto slot = FindSlot(job, arguments.feature);
  PSCTL_TRY(slot.status().At("--feature"));

  std::string text = "id,known,weight";
  for (size_t i = 0; i < job.tables[job.slots[*slot].table].dim; ++i) {
    text += fmt::format(",v{}", i);
  }
  text += '\n';
  const auto print = [&text](std::span<const Embedding> group) {
    const auto out = std::back_inserter(text);
    for (const Embedding& row : group) {
      fmt::format_to(out, "{},{:d},{}", CsvCell(row.id), row.known, row.weight);
      for (const float value : row.vector) fmt::format_to(out, ",{}", value);
      text += '\n';
    }
    Status status = Print(text);
    text.clear();
    return status;
  };
  return ReadEmbeddings(context.reader_env(), *model, *slot,
                        arguments.file.value_or(std::string(kStandardInput)), print);
}

}  // namespace

Command EmbeddingsCommand() {
  const auto arguments = std::make_shared<EmbeddingsArguments>();
  return {
      "embeddings", "Print the vector of each id in a list, as CSV",
      arguments->map.After(
          {{"MODEL", "", "A run, a checkpoint, a native model, a version or a run's exports",
            &arguments->model},
           {"FILE", "", "One id on each line; standard input if it is - or left out",
            &arguments->file},
           {"--feature", "NAME", "The sparse feature that the ids belong to", &arguments->feature},
           {"--set", "data.KEY=VALUE", "Change how the ids are read; may be repeated",
            &arguments->overrides}}),
      [arguments](const Context& context) { return Run(context, *arguments); }};
}

}  // namespace psctl::cli
