#include "cli/job_process.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "engine/base/child_process.h"
#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl::cli {
namespace {

// These are global because a signal handler can reach nothing else.
std::atomic<bool> stop_requested = false;
std::array<char, 1024> crash_message = {};

void OnSignal(int number) {
  // A second Ctrl-C exits at once. A second SIGTERM does not, because `timeout` and service
  // managers may send it twice.
  if (stop_requested.exchange(true) && number == SIGINT) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

void OnCrash(int number) {
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, crash_message.data(), std::strlen(crash_message.data()));
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

const std::atomic<bool>& CatchStop() {
  std::signal(SIGINT, OnSignal);
  std::signal(SIGTERM, OnSignal);
  return stop_requested;
}

bool IsStopRequested() { return stop_requested; }

std::optional<std::string> Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::string DefaultOutput(const std::string& job) {
  const std::string name = BaseName(job);
  return JoinPath("runs", name.substr(0, name.ends_with(".toml") ? name.rfind('.') : name.size()));
}

Result<std::optional<Address>> ParseAddress(const char* option,
                                            const std::optional<std::string>& text) {
  if (!text) return std::optional<Address>();
  auto address = Address::Parse(*text);
  PSCTL_TRY(address.status().At(option));
  return std::optional(*address);
}

Status WithPluginsNamedOnFault(const Job& job, const std::function<Status()>& work) {
  const std::vector<std::string> paths = job.PluginPaths();
  if (paths.empty()) return work();
  const std::string advice =
      "`psctl plugin check` may find a fault in " + Printable(Join(paths, " or "));
  ("psctl: crashed; " + advice + "\n").copy(crash_message.data(), crash_message.size() - 1);
  for (const int number : kCrashSignals) std::signal(number, OnCrash);
  Status status = work();
  if (status.code() != Status::Code::kDiverged) return status;
  return Diverged("{}; or {}", status.message(), advice);
}

}  // namespace psctl::cli
