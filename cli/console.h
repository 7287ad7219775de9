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
  void Error(std::string_view line);
  bool interactive() const override { return interactive_; }
  void ShowStatus(std::string_view line) override;

  // Prefixes every later line with the UTC time and `process`, such as "trainer 2". Does nothing if
  // standard error is a terminal.
  void StampLines(std::string process);

 private:
  // REQUIRES: mutex_ is held.
  std::string Stamp() const;
  void WriteLine(std::string_view prefix, std::string_view line);

  const bool interactive_;
  std::mutex mutex_;     // Guards the rest.
  std::string status_;   // On the screen now.
  std::string process_;  // Empty if lines are not stamped.
  bool has_stamped_ = false;
};

}  // namespace psctl::cli
