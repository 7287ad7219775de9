#pragma once

#include <mutex>
#include <string>

#include "engine/base/logger.h"
#include "engine/base/status.h"

namespace psctl::cli {

// Writes results to standard output. Fails if they cannot all be written.
Status Print(std::string_view text);

// Progress and errors on standard error, with a status line if that is a terminal.
class Console final : public Logger {
 public:
  Console();

  void Info(std::string_view line) override { WriteLine("", line); }
  void Warning(std::string_view line) override { WriteLine("psctl: warning: ", line); }
  void Error(std::string_view line) { WriteLine("psctl: ", line); }
  bool interactive() const override { return interactive_; }
  void ShowStatus(std::string_view line) override;

 private:
  void WriteLine(std::string_view prefix, std::string_view line);

  const bool interactive_;
  std::mutex mutex_;
  std::string status_;  // On the screen now.
};

}  // namespace psctl::cli
