#include <malloc.h>
#include <sys/resource.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <exception>
#include <new>

#include "cli/command.h"
#include "cli/console.h"
#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitBadUsage = 2;

// Exceptions come only from the standard library, on any thread, when memory or threads run out.
// Ending here is as safe as being killed.
[[noreturn]] void OnTerminate() {
  const char* cause = "internal error";
  try {
    if (std::current_exception()) std::rethrow_exception(std::current_exception());
  } catch (const std::bad_alloc&) {
    cause = "out of memory";
  } catch (const std::exception& error) {
    cause = error.what();
  }
  static_cast<void>(std::fprintf(stderr, "psctl: %s\n", cause));
  std::_Exit(kExitFailed);
}

void PrepareProcess() {
  std::set_terminate(OnTerminate);
  // A closed pipe or a file size limit should fail the write, not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Each worker has a socket to each server.
  if (rlimit limit = {}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  // oneDNN allocates scratch space for every product. Keep it, or each would fault its pages in.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

// Beside the binary in a build tree, and beside its directory once installed.
std::string FindBundledPlugins(FileSystem& files) {
  auto binary = files.RealPath("/proc/self/exe");
  const std::string directory = binary.ok() ? DirName(*binary) : ".";
  const std::string built = JoinPath(directory, "lib/psctl");
  return files.Stat(built).exists() ? built : JoinPath(DirName(directory), "lib/psctl");
}

void AddArgument(const Argument& argument, CLI::App* app) {
  CLI::Option* option = nullptr;
  const bool positional = !argument.name.starts_with('-');
  if (bool* const* flag = std::get_if<bool*>(&argument.target)) {
    app->add_flag(argument.name, **flag, argument.help);
    return;
  }
  if (std::string* const* text = std::get_if<std::string*>(&argument.target)) {
    option = app->add_option(argument.name, **text, argument.help)->required();
  } else if (const auto* list = std::get_if<std::vector<std::string>*>(&argument.target)) {
    // Through a callback, because CLI11 would take "[a,b]" apart as a list of its own.
    option = app->add_option(
        argument.name,
        [values = *list](const CLI::results_t& results) {
          *values = results;
          return true;
        },
        argument.help);
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (positional) option->expected(1, -1)->required()->allow_extra_args();
  } else {
    auto* maybe = std::get<std::optional<std::string>*>(argument.target);
    option = app->add_option_function<std::string>(
        argument.name, [maybe](const std::string& value) { *maybe = value; }, argument.help);
  }
  option->type_name(argument.value_name);
  option->check([](const std::string& value) { return value.empty() ? "it cannot be empty" : ""; });
}

Status Run(int argc, char** argv, Console& console) {
  const std::vector<Command> commands = {TrainCommand(), CheckCommand(), ExportModelCommand(),
                                         PredictCommand(), InspectCommand()};
  CLI::App app("Trains click-through-rate models with large sparse embeddings.", "psctl");
  app.set_version_flag("--version", "psctl " PSCTL_VERSION);
  app.require_subcommand(1);
  std::vector<std::string> names;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.help);
    for (const Argument& argument : command.arguments) AddArgument(argument, parser);
    names.push_back(command.name);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return Print(std::string(version.what()) + "\n");
  } catch (const CLI::Success&) {
    return Print(app.help());
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      return InvalidArgument("{}; see psctl {} --help", error.what(),
                             app.get_subcommands()[0]->get_name());
    }
    if (argc < 2) return InvalidArgument("name a command: {}; see psctl --help", Join(names, ", "));
    return InvalidArgument("{} is not a command; {}", Quote(argv[1]), Suggest(argv[1], names));
  }

  const std::unique_ptr<FileSystem> files = NewPosixFileSystem();
  const PluginLoader plugins(*files, FindBundledPlugins(*files));
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) PSCTL_TRY(command.run({*files, plugins, console}));
  }
  return {};
}

}  // namespace
}  // namespace psctl::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): see OnTerminate.
  using psctl::Status;
  psctl::cli::PrepareProcess();
  psctl::cli::Console console;
  const Status status = psctl::cli::Run(argc, argv, console);
  if (status.ok()) return 0;
  if (!status.message().empty()) console.Error(status.message());
  return status.code() == Status::Code::kInvalidArgument ? psctl::cli::kExitBadUsage
                                                         : psctl::cli::kExitFailed;
}
