#include "engine/plugin_tools/scaffold.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr size_t kMaxFileBytes = 16 << 20;
constexpr size_t kMaxNameBytes = 100;

// The plugin's name becomes a target in the project's build, where these names are already in use.
constexpr std::array kReservedNames = {"all",        "clean",         "depend", "edit_cache",
                                       "help",       "install",       "m",      "package",
                                       "preinstall", "rebuild_cache", "test"};

using Texts = std::map<std::string, std::string>;

Status CheckName(const std::string& name) {
  if (!IsPlainName(name) || std::isalpha(name[0]) == 0 || name.size() > kMaxNameBytes) {
    return InvalidArgument(
        "{} cannot name a plugin: use a letter, then letters, digits, _ and -, and at most {}",
        Quote(name), kMaxNameBytes);
  }
  if (std::find(kReservedNames.begin(), kReservedNames.end(), name) != kReservedNames.end()) {
    return InvalidArgument("{} cannot name a plugin, because CMake gives it another meaning",
                           Quote(name));
  }
  return {};
}

std::string CmakeString(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '$' || c == ';') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

// Replaces each @WORD@ in a single scan, so that substituted text is never expanded again.
std::string Fill(std::string_view text, const Texts& words) {
  std::string filled;
  bool inside = false;
  for (const std::string_view piece : Split(text, '@')) {
    const auto word = inside ? words.find(std::string(piece)) : words.end();
    filled += word != words.end() ? word->second : piece;
    inside = !inside;
  }
  return filled;
}

Result<Texts> Compose(FileSystem& files, const std::string& prefix, const ProjectOptions& options,
                      const std::string& name) {
  const bool c = options.language == ProjectOptions::Language::kC;
  const std::string kind = KindName(options.kind);
  const std::string suffix = c ? ".c" : ".cc";
  const Texts words = {{"NAME", name},
                       {"KIND", kind},
                       {"SOURCE", name + suffix},
                       {"LANGUAGE", c ? "C" : "CXX"},
                       {"COMPILER", c ? "cc" : "c++ -std=c++17"},
                       {"PREFIX", CmakeString(prefix)}};
  const auto read = [&](const std::string& path) {
    return ReadFile(files, JoinPath(prefix, "share/psctl/" + path), kMaxFileBytes);
  };
  Texts project = {{name + suffix, kind + suffix},
                   {"CMakeLists.txt", "CMakeLists.txt.in"},
                   {"README.md", "README.md.in"},
                   {"job.toml", "job.toml.in"}};
  for (auto& [file, text] : project) {
    PSCTL_ASSIGN(const std::string model, read("templates/" + text));
    text = Fill(model, words);
  }
  for (const std::string sample : {"sample-train.csv.gz", "sample-test.csv.gz"}) {
    PSCTL_ASSIGN(project[sample], read("data/" + sample));
  }
  return project;
}

}  // namespace

Status WriteProject(FileSystem& files, const std::string& prefix, const ProjectOptions& options) {
  const std::string& directory = options.directory;
  const std::string name = BaseName(directory);
  PSCTL_TRY(CheckName(name));
  PSCTL_ASSIGN(const bool existed, Exists(files, directory));
  if (existed) {
    if (auto names = files.List(directory); !names.ok() || !names->empty()) {
      return InvalidArgument("{}: this exists already; choose another name", directory);
    }
  }
  PSCTL_ASSIGN(const Texts project, Compose(files, prefix, options, name));
  PSCTL_TRY(MakeDirectories(files, directory));
  for (const auto& [file, text] : project) {
    auto output = files.OpenOutput(JoinPath(directory, file), FileSystem::Mode::kReplace);
    Status status = output.ok() ? (*output)->Append(text) : output.status();
    if (status.ok()) continue;
    for (const auto& each : project) {
      static_cast<void>(files.Remove(JoinPath(directory, each.first)));
    }
    if (!existed) static_cast<void>(files.Remove(directory));
    return status;
  }
  return {};
}

}  // namespace psctl
