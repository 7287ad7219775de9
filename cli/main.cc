#include <malloc.h>
#include <sys/resource.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <exception>
#include <new>
#include <span>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/job_process.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/s3/s3_file_system.h"

namespace psctl::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitBadUsage = 2;

// Exceptions come only from the standard library, on any thread, when memory or threads run out.
// Exiting here is safe, because a run must survive being killed at any point.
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
  // Raise the limit on open files, because each worker has a socket to each server.
  if (rlimit limit = {}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  // oneDNN allocates scratch space for every matrix product. Make malloc keep that memory, or each
  // product would page-fault it in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

// The binary is at the top of a build tree, and in bin/ of an installed one.
Result<std::string> FindPrefix(FileSystem& files) {
  auto binary = files.RealPath("/proc/self/exe");
  const std::string directory = binary.ok() ? DirName(*binary) : ".";
  PSCTL_ASSIGN(const bool is_build_tree, Exists(files, JoinPath(directory, "lib/psctl")));
  return is_build_tree ? directory : DirName(directory);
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
    // Use a callback, because CLI11 would otherwise split a value like "[a,b]" into a list.
    const bool optional = argument.name.starts_with('[');
    option = app->add_option(
        optional ? argument.name.substr(1, argument.name.size() - 2) : argument.name,
        [values = *list](const CLI::results_t& results) {
          *values = results;
          return true;
        },
        argument.help);
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (positional) option->expected(1, -1)->required(!optional)->allow_extra_args();
  } else {
    auto* maybe = std::get<std::optional<std::string>*>(argument.target);
    option = app->add_option_function<std::string>(
        argument.name, [maybe](const std::string& value) { *maybe = value; }, argument.help);
  }
  option->type_name(argument.value_name);
  option->check([](const std::string& value) { return value.empty() ? "it cannot be empty" : ""; });
}

CLI::App* AddCommand(const Command& command, CLI::App* app) {
  const std::vector<std::string_view> words = Split(command.name, ' ');
  if (words.size() > 1) app = app->get_subcommand(std::string(words[0]));
  CLI::App* parser = app->add_subcommand(std::string(words.back()), command.help);
  for (const Argument& argument : command.arguments) AddArgument(argument, parser);
  return parser;
}

// The innermost subcommand that parsing reached.
struct Reached {
  explicit Reached(CLI::App* top) : app(top) {
    for (; !app->get_subcommands().empty(); app = app->get_subcommands()[0]) {
      above.push_back(app->get_name());
    }
  }

  CLI::App* app;
  std::vector<std::string> above;  // The names of its parent commands, starting with "psctl".
};

Status ExplainUsage(const Reached& reached, const CLI::ParseError& error, std::span<char*> argv) {
  CLI::App* app = reached.app;
  std::string path;
  for (const std::string& name : reached.above) path += name + " ";
  path += app->get_name();
  const std::span<char*> words = argv.subspan(reached.above.size() + 1);
  std::vector<std::string> names;
  for (const CLI::App* each : app->get_subcommands(nullptr)) names.push_back(each->get_name());
  if (names.empty()) return InvalidArgument("{}; see {} --help", error.what(), path);
  if (words.empty()) {
    return InvalidArgument("name a command: {}; see {} --help", Join(names, ", "), path);
  }
  return InvalidArgument("{} is not a command; {}", Quote(words[0]), Suggest(words[0], names));
}

Status Run(int argc, char** argv, Console& console) {
  const std::vector<Command> commands = {
      InitCommand(),       TrainCommand(),      EvalCommand(),        ReportCommand(),
      ServeCommand(),      CheckCommand(),      ExportModelCommand(), RewindCommand(),
      PredictCommand(),    EmbeddingsCommand(), InspectCommand(),     ImportPaddleCommand(),
      PluginListCommand(), PluginNewCommand(),  PluginCheckCommand()};
  CLI::App app("Trains click-through-rate models with large sparse embeddings.", "psctl");
  app.set_version_flag("--version", "psctl " PSCTL_VERSION);
  app.require_subcommand(1);
  std::vector<const CLI::App*> parsers;
  for (const Command& command : commands) {
    if (command.name == "plugin list") {
      app.add_subcommand("plugin", "List, start and check plugins")->require_subcommand(1);
    }
    parsers.push_back(AddCommand(command, &app));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return Print(std::string(version.what()) + "\n");
  } catch (const CLI::Success&) {
    const Reached reached(&app);
    return Print(reached.app->help(Join(reached.above, " ")));
  } catch (const CLI::ParseError& error) {
    return ExplainUsage(Reached(&app), error, std::span(argv, argc));
  }

  const std::unique_ptr<FileSystem> disk = NewPosixFileSystem();
  PSCTL_ASSIGN(const std::string prefix, FindPrefix(*disk));
  const std::unique_ptr<FileSystem> files =
      NewS3FileSystem(*disk, ModulesFolder(prefix), {console, IsStopRequested});
  const PluginLoader plugins(*files, JoinPath(prefix, "lib/psctl"));
  for (size_t i = 0; i < commands.size(); ++i) {
    if (parsers[i]->parsed()) PSCTL_TRY(commands[i].run({*files, plugins, console, prefix}));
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
