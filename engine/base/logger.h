#pragma once

#include <string_view>

namespace psctl {

// Receives the engine's messages for the user. Implementations are thread-safe, and append the line
// break.
class Logger {
 public:
  virtual ~Logger() = default;

  virtual void Info(std::string_view line) = 0;
  virtual void Warning(std::string_view line) = 0;

  // Whether ShowStatus can redraw a line in place, as on a terminal.
  virtual bool interactive() const = 0;

  // Shows `line` below all other output until the next call. An empty `line` removes the status.
  // REQUIRES: interactive()
  virtual void ShowStatus(std::string_view line) = 0;
};

}  // namespace psctl
