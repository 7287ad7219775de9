// What `psctl train` and `psctl serve` share.
#pragma once

#include <atomic>
#include <functional>

#include "cli/command.h"
#include "engine/cluster/launch.h"

namespace psctl::cli {

// From now on, SIGINT and SIGTERM set the result.
const std::atomic<bool>& CatchStop();

std::optional<std::string> Variable(const char* name);

// runs/NAME for NAME.toml.
std::string DefaultOutput(const std::string& job);

Result<std::optional<Address>> ParseAddress(const char* option,
                                            const std::optional<std::string>& text);

// A plugin's mistake may show only as a crash, or as values that are not finite. If the job has
// plugins that are not bundled, this names them when `work` ends so.
Status SuspectPlugins(const Job& job, const std::function<Status()>& work);

}  // namespace psctl::cli
