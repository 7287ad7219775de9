// A command describes its arguments, so that CLI11, which is slow to compile, stays in main.cc.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/console.h"
#include "engine/base/file_system.h"
#include "engine/base/path.h"
#include "engine/formats/row_reader.h"
#include "engine/plugin/plugin.h"

namespace psctl::cli {

inline std::string ModulesFolder(const std::string& prefix) {
  return JoinPath(prefix, "lib/psctl/modules");
}

struct Context {
  std::string modules() const { return ModulesFolder(prefix); }
  ReaderEnv reader_env() const { return {.files = files, .logger = &logger, .modules = modules()}; }

  FileSystem& files;
  const PluginLoader& plugins;
  Console& logger;
  std::string prefix;  // The build tree or the installed one, with lib/, include/ and share/.
};

struct Argument {
  std::string name;        // "--output" for an option, "JOB" for a positional argument.
  std::string value_name;  // "DIR", for an option that takes a value.
  std::string help;

  // Where the parsed value goes. A std::string target makes the argument required. So does a
  // positional list, unless its name is in brackets.
  std::variant<std::string*, std::optional<std::string>*, std::vector<std::string>*, bool*> target;
};

struct Command {
  std::string name;  // "train", or "plugin list" for a subcommand.
  std::string help;
  std::vector<Argument> arguments;  // They point into state that `run` owns.
  std::function<Status(const Context&)> run;
};

Command InitCommand();
Command TrainCommand();
Command EvalCommand();
Command ReportCommand();
Command ServeCommand();
Command RewindCommand();
Command CheckCommand();
Command ExportModelCommand();
Command PredictCommand();
Command EmbeddingsCommand();
Command InspectCommand();
Command PluginListCommand();
Command PluginNewCommand();
Command PluginCheckCommand();
Command ImportPaddleCommand();

// Parses an option's value as a whole number in [min, max]. Returns nullopt if it was not given.
Result<std::optional<uint64_t>> ParseCount(const char* option,
                                           const std::optional<std::string>& text, uint64_t min,
                                           uint64_t max = UINT64_MAX);

}  // namespace psctl::cli
