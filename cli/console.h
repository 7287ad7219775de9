#pragma once

#include <string>

#include "engine/base/logger.h"
#include "engine/base/mutex.h"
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
  std::string Stamp() const PSCTL_REQUIRES(mutex_);
  void WriteLine(std::string_view prefix, std::string_view line);

  const bool interactive_;
  Mutex mutex_;
  std::string status_ PSCTL_GUARDED_BY(mutex_);   // On the screen now.
  std::string process_ PSCTL_GUARDED_BY(mutex_);  // Empty if lines are not stamped.
  bool has_stamped_ PSCTL_GUARDED_BY(mutex_) = false;
};

}  // namespace psctl::cli
