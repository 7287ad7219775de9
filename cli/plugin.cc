#include <algorithm>
#include <memory>

#include "cli/command.h"
#include "cli/console.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/job/job.h"
#include "engine/plugin_tools/catalog.h"
#include "engine/plugin_tools/conformance.h"
#include "engine/plugin_tools/scaffold.h"

namespace psctl::cli {
namespace {

struct ListArguments {
  std::vector<std::string> plugins;
  bool json = false;
};

struct NewArguments {
  std::string kind;
  std::string name;
  std::optional<std::string> language;
};

struct CheckArguments {
  ConformanceOptions options;
  std::optional<std::string> dim;
  std::optional<std::string> timeout;
};

// Quotes a path so that it can be pasted into a shell command.
std::string ShellWord(const std::string& path) {
  std::string located = path.starts_with('-') ? "./" + path : path;
  const auto plain = [](char c) { return c == '/' || c == '.' || IsPlainName({&c, 1}); };
  if (std::all_of(located.begin(), located.end(), plain)) return located;
  std::string word = "'";
  for (const char c : located) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return Printable(word + "'");
}

Status New(const Context& context, const NewArguments& arguments) {
  const std::string language = Lowercase(arguments.language.value_or("c++"));
  if (arguments.kind != "accessor" && arguments.kind != "optimizer") {
    return InvalidArgument("{} is not a kind of plugin; {}", Quote(arguments.kind),
                           Suggest(arguments.kind, {"accessor", "optimizer"}));
  }
  if (language != "c++" && language != "c") {
    return InvalidArgument("--language: expected c++ or c, not {}", Quote(language));
  }
  const std::string directory(WithoutTrailingSlashes(arguments.name));
  PSCTL_TRY(
      WriteProject(context.files, context.prefix,
                   {arguments.kind == "accessor" ? PluginKind::kAccessor : PluginKind::kOptimizer,
                    language == "c" ? ProjectOptions::Language::kC : ProjectOptions::Language::kCpp,
                    directory}));
  return Print(
      fmt::format("wrote {0}; next:\n"
                  "  cmake -S {0} -B {0}/build && cmake --build {0}/build\n"
                  "  psctl plugin check {0}/build/{1}.so\n"
                  "  psctl train {0}/job.toml --output runs/{1}\n",
                  ShellWord(directory), BaseName(directory)));
}

Status Check(const Context& context, CheckArguments arguments) {
  ConformanceOptions& options = arguments.options;
  PSCTL_ASSIGN(const bool is_project,
               Exists(context.files, JoinPath(options.plugin, "CMakeLists.txt")));
  if (is_project) {
    return InvalidArgument("{0} is a project; name the file that it builds, as in {1}/build/{2}.so",
                           options.plugin, WithoutTrailingSlashes(options.plugin),
                           BaseName(options.plugin));
  }
  PSCTL_ASSIGN(options.dim, ParseCount("--dim", arguments.dim, 0, TableSpec::kMaxDim));
  PSCTL_ASSIGN(const auto seconds, ParseCount("--timeout", arguments.timeout, 1));
  if (seconds) options.seconds = static_cast<double>(*seconds);
  PSCTL_TRY(CheckConformance(context.plugins, options, [](std::string_view line) {
    return Print(std::string(line) + "\n");
  }));
  return Print(Printable(options.plugin) + " passed every check\n");
}

}  // namespace

Command PluginListCommand() {
  const auto arguments = std::make_shared<ListArguments>();
  return {"plugin list",
          "Describe plugins and their settings",
          {{"[PLUGIN]", "", "Bundled names or paths (default: all bundled plugins)",
            &arguments->plugins},
           {"--json", "", "Print JSON", &arguments->json}},
          [arguments](const Context& context) -> Status {
            PSCTL_ASSIGN(const std::string text,
                         DescribePlugins(context.plugins, arguments->plugins, arguments->json));
            return Print(text);
          }};
}

Command PluginNewCommand() {
  const auto arguments = std::make_shared<NewArguments>();
  return {"plugin new",
          "Write a small plugin project that builds and trains",
          {{"KIND", "", "accessor or optimizer", &arguments->kind},
           {"NAME", "", "The plugin's name, and the directory to make", &arguments->name},
           {"--language", "LANGUAGE", "c++ (the default) or c", &arguments->language}},
          [arguments](const Context& context) { return New(context, *arguments); }};
}

Command PluginCheckCommand() {
  const auto arguments = std::make_shared<CheckArguments>();
  return {
      "plugin check",
      "Test that a plugin keeps the interface's rules",
      {{"PATH", "", "Its shared object, or a bundled name", &arguments->options.plugin},
       {"--set", "KEY=VALUE", "Change a setting of the plugin; may be repeated",
        &arguments->options.settings},
       {"--dim", "N", "Test this width of vector alone", &arguments->dim},
       {"--timeout", "SECONDS", "How long each check may take (default: 60)", &arguments->timeout}},
      [arguments](const Context& context) { return Check(context, *arguments); }};
}

}  // namespace psctl::cli
