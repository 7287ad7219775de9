#include "engine/base/child_process.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <system_error>

#include "engine/base/clock.h"

namespace psctl {
namespace {

// Memory shared by the parent and the child. A faulty child may corrupt it, so the parent must not
// assume that the contents are valid.
struct ChildReport {
  template <size_t kSize>
  struct Text {
    void Set(std::string_view text) { bytes[text.copy(bytes.data(), kSize - 1)] = '\0'; }
    std::string Get() const { return {bytes.data(), strnlen(bytes.data(), kSize)}; }

    std::array<char, kSize> bytes;
  };

  int done;
  Status::Code code;
  Text<256> activity;
  Text<(64 << 10)> result;
};

[[noreturn]] void RunChild(const std::function<Result<std::string>(const Activity&)>& work,
                           ChildReport* report) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int number : kCrashSignals) std::signal(number, SIG_DFL);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    auto result = work([report](std::string_view text) { report->activity.Set(text); });
    report->code = result.status().code();
    report->result.Set(result.ok() ? *result : result.status().message());
  } catch (...) {
    report->code = Status::Code::kFailed;
    report->result.Set("an exception escaped " + report->activity.Get());
  }
  report->done = 1;
  static_cast<void>(std::fflush(stdout));
  _exit(0);
}

Status CannotStart() {
  return IoError("cannot start a child process: {}", std::generic_category().message(errno));
}

}  // namespace

Result<std::string> RunInChild(const std::function<Result<std::string>(const Activity&)>& work,
                               double seconds) {
  void* memory =
      mmap(nullptr, sizeof(ChildReport), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return CannotStart();
  const auto unmap = [](ChildReport* mapped) { munmap(mapped, sizeof(ChildReport)); };
  const std::unique_ptr<ChildReport, decltype(unmap)> report(static_cast<ChildReport*>(memory));
  // An ignored SIGCHLD is inherited, and would make the kernel discard the child's exit status.
  std::signal(SIGCHLD, SIG_DFL);
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child < 0) return CannotStart();
  if (child == 0) RunChild(work, report.get());

  const SystemClock clock;
  const double deadline = clock.Now() + seconds;
  bool late = false;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (!late && clock.Now() > deadline) late = kill(child, SIGKILL) == 0;
    poll(nullptr, 0, 1);
  }
  const std::string activity = report->activity.Get();
  if (late) return Failed("it was still running after {} seconds, {}", seconds, activity);
  if (WIFSIGNALED(status)) {
    return Failed("it crashed with signal {} ({}) {}", WTERMSIG(status),
                  strsignal(WTERMSIG(status)), activity);
  }
  if (report->done != 1) {
    return Failed("it ended the process, with status {}, {}", WEXITSTATUS(status), activity);
  }
  if (report->code == Status::Code::kOk) return report->result.Get();
  return Status(report->code, report->result.Get());
}

}  // namespace psctl
