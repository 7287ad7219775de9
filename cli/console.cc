#include "cli/console.h"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <system_error>

#include "engine/base/text.h"

namespace psctl::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool CanRedraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t Columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Ignores write errors: training continues even if nobody is reading its progress.
void WriteError(const std::string& text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return {};
  }
  // A reader such as `head` has closed the pipe, which needs no error message.
  if (errno == EPIPE) return {Status::Code::kStopped, ""};
  return IoError("cannot write to standard output: {}", std::generic_category().message(errno));
}

Console::Console() : interactive_(CanRedraw()) {}

void Console::StampLines(std::string process) {
  const MutexLock lock(mutex_);
  if (isatty(STDERR_FILENO) == 0) process_ = std::move(process);
}

std::string Console::Stamp() const {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ} {}", fmt::gmtime(std::time(nullptr)), process_);
}

void Console::WriteLine(std::string_view prefix, std::string_view line) {
  const MutexLock lock(mutex_);
  has_stamped_ = !process_.empty();
  WriteError(fmt::format("{}{}{}{}\n{}", status_.empty() ? "" : kEraseLine,
                         has_stamped_ ? Stamp() + ": " : "", prefix, Printable(line), status_));
}

// Scripts recognize an error by the start of its line, so the timestamp goes at the end.
void Console::Error(std::string_view line) {
  const MutexLock lock(mutex_);
  WriteError(fmt::format("{}psctl: {}{}\n", std::exchange(status_, {}).empty() ? "" : kEraseLine,
                         Printable(line), has_stamped_ ? " [" + Stamp() + "]" : ""));
}

void Console::ShowStatus(std::string_view line) {
  const MutexLock lock(mutex_);
  if (line.empty() && status_.empty()) return;
  // A line that wrapped could not be erased.
  status_ = line.substr(0, Columns() - 1);
  WriteError(std::string(kEraseLine) + status_);
}

}  // namespace psctl::cli
