// Runs code that may crash or hang in a forked child process.
#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

inline constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// The child calls this to record what it is doing, such as "in pull". If the child dies, the error
// message includes the latest text.
using Activity = std::function<void(std::string_view)>;

// Runs `work` in a child process and returns its result. Fails with kFailed if the child crashes,
// exits early or takes longer than `seconds`. The child's standard output goes to standard error.
// REQUIRES: this process has one thread.
Result<std::string> RunInChild(const std::function<Result<std::string>(const Activity&)>& work,
                               double seconds);

}  // namespace psctl
