// What `psctl train` and `psctl serve` share.
#pragma once

#include <atomic>
#include <functional>

#include "cli/command.h"
#include "engine/cluster/launch.h"

namespace psctl::cli {

// Installs handlers for SIGINT and SIGTERM, and returns the flag that they set.
const std::atomic<bool>& CatchStop();

// Reads that flag.
bool IsStopRequested();

std::optional<std::string> Variable(const char* name);

// Returns the default run directory: runs/NAME for NAME.toml.
std::string DefaultOutput(const std::string& job);

Result<std::optional<Address>> ParseAddress(const char* option,
                                            const std::optional<std::string>& text);

// Runs `work`. A bug in a plugin may show only as a crash, or as values that are not finite. So if
// `work` crashes or diverges, the message names any plugins of the job that are not bundled.
Status WithPluginsNamedOnFault(const Job& job, const std::function<Status()>& work);

}  // namespace psctl::cli
