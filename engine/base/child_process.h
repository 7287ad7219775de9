// Runs code that may crash or hang in a copy of this process.
#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

inline constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// Says what the child is doing, for the message if it dies: "in pull".
using Activity = std::function<void(std::string_view)>;

// Returns what `work` returns. If the child dies, exits or takes longer than `seconds`, the result
// is kFailed and says so. What it prints goes to standard error.
// REQUIRES: this process has one thread.
Result<std::string> RunInChild(const std::function<Result<std::string>(const Activity&)>& work,
                               double seconds);

}  // namespace psctl
