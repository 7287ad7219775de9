// --rows and --seed, for the commands that score a sample of rows.
#pragma once

#include "cli/command.h"
#include "engine/report/importance.h"

namespace psctl::cli {

struct SampleArguments {
  Result<SampleOptions> Read(uint64_t least_rows) const {
    SampleOptions options;
    PSCTL_ASSIGN(options.rows, ParseCount("--rows", rows, least_rows, RowSample::kMaxRows));
    PSCTL_ASSIGN(const std::optional<uint64_t> given, ParseCount("--seed", seed, 0));
    options.seed = given.value_or(options.seed);
    return options;
  }

  std::optional<std::string> rows;
  std::optional<std::string> seed;
};

}  // namespace psctl::cli
