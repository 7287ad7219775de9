// A command describes its arguments, so that CLI11, which is slow to compile, stays in main.cc.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/base/logger.h"
#include "engine/plugin/plugin.h"

namespace psctl::cli {

struct Context {
  FileSystem& files;
  const PluginLoader& plugins;
  Logger& logger;
};

struct Argument {
  std::string name;        // "--output" for an option, "JOB" for a positional argument.
  std::string value_name;  // "DIR", for an option that takes a value.
  std::string help;

  // A plain string is required, and so is a positional list.
  std::variant<std::string*, std::optional<std::string>*, std::vector<std::string>*, bool*> target;
};

struct Command {
  std::string name;
  std::string help;
  std::vector<Argument> arguments;  // They point into state that `run` owns.
  std::function<Status(const Context&)> run;
};

Command TrainCommand();
Command CheckCommand();
Command ExportModelCommand();
Command PredictCommand();
Command InspectCommand();

}  // namespace psctl::cli
