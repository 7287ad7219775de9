#include "engine/export/inspect.h"

#include <memory>

#include "cli/command.h"
#include "cli/console.h"

namespace psctl::cli {

Command InspectCommand() {
  const auto options = std::make_shared<InspectOptions>();
  return {"inspect",
          "Check and describe a run, a checkpoint or a model",
          {{"PATH", "", "Its directory", &options->path},
           {"--json", "", "Print JSON", &options->json},
           {"--key", "FEATURE=VALUE", "Show the row of one id", &options->key},
           {"--quick", "", "Do not read every file to check it", &options->quick}},
          [options](const Context& context) -> Status {
            PSCTL_ASSIGN(const std::string text, Inspect(context.files, *options));
            return Print(text);
          }};
}

}  // namespace psctl::cli
