#pragma once

#include <string_view>

namespace psctl {

// Where the engine tells the user what it is doing. Implementations are thread-safe, and add the
// line break.
class Logger {
 public:
  virtual ~Logger() = default;

  virtual void Info(std::string_view line) = 0;
  virtual void Warning(std::string_view line) = 0;

  // Whether ShowStatus can redraw a line in place, as on a terminal.
  virtual bool interactive() const = 0;

  // Shows `line` below all others until the next call; an empty one removes it.
  // REQUIRES: interactive()
  virtual void ShowStatus(std::string_view line) = 0;
};

}  // namespace psctl
