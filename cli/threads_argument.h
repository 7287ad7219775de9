// --threads, for the commands that score files.
#pragma once

#include "cli/command.h"
#include "engine/base/cpu.h"

namespace psctl::cli {

struct ThreadsArgument {
  static constexpr uint64_t kMaxThreads = 1024;

  // The result points into this struct.
  Argument argument() {
    return {"--threads", "N", "Read and score on N threads (default: one for each core)", &text};
  }

  Result<size_t> Read() const {
    PSCTL_ASSIGN(const std::optional<uint64_t> threads,
                 ParseCount("--threads", text, 1, kMaxThreads));
    return threads ? *threads : CountUsableCores();
  }

  std::optional<std::string> text;
};

}  // namespace psctl::cli
