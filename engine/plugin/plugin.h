#pragma once

#include <psctl/plugin.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file_system.h"

namespace psctl {

enum class PluginKind { kAccessor, kOptimizer };

// "accessor" or "optimizer".
const char* KindName(PluginKind kind);

// A loaded shared object whose declarations have been checked. Immutable.
class Plugin {
 public:
  // Every failure is kInvalidArgument, and names the file.
  static Result<std::shared_ptr<const Plugin>> Open(const std::string& path);

  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  PluginKind kind() const {
    return description_.accessor != nullptr ? PluginKind::kAccessor : PluginKind::kOptimizer;
  }
  std::string name() const { return description_.name; }
  std::string help() const { return description_.help != nullptr ? description_.help : ""; }
  uint32_t layout_version() const { return description_.layout_version; }

  // The settings that the plugin declares. Their string pointers are never null.
  const std::vector<psctl_setting>& settings() const { return settings_; }

  // The plugin's function tables. The table that does not match kind() has only null pointers.
  const psctl_accessor& accessor() const { return accessor_; }
  const psctl_optimizer& optimizer() const { return optimizer_; }

  // Converts `error`, the result of the plugin's function `call`, to a Status. A null `error` is
  // success; otherwise the message names the plugin and the function.
  Status Check(const char* call, const char* error) const;

 private:
  explicit Plugin(void* handle) : handle_(handle) {}
  Status ReadDescription();
  Status ReadSettings();
  Status ReadFunctions();

  void* const handle_;
  psctl_plugin description_ = {};
  std::vector<psctl_setting> settings_;
  psctl_accessor accessor_ = {};
  psctl_optimizer optimizer_ = {};
};

// A plugin with a value for each of its settings.
struct PluginChoice {
  // Gives every setting its default value.
  explicit PluginChoice(std::shared_ptr<const Plugin> chosen);

  // The result points into this object and into `text_pointers`.
  psctl_values Values(std::vector<const char*>* text_pointers) const;

  std::shared_ptr<const Plugin> plugin;
  std::vector<double> numbers;
  std::vector<std::string> texts;
};

// Finds plugins by bundled name or by path.
class PluginLoader {
 public:
  // `bundled` is the folder that contains accessors/ and optimizers/. `files` must outlive the
  // loader.
  PluginLoader(FileSystem& files, std::string bundled)
      : files_(files), bundled_(std::move(bundled)) {}

  // Whether `name` is a path: it has a slash, or ends in ".so".
  static bool IsPath(std::string_view name);

  // Returns the sorted names of the bundled plugins of one kind.
  Result<std::vector<std::string>> BundledNames(PluginKind kind) const;

  // Loads a plugin by bundled name or by path. If `kind` is given, the plugin must be of that kind.
  Result<std::shared_ptr<const Plugin>> Load(const std::string& name,
                                             std::optional<PluginKind> kind) const;

 private:
  std::string FolderOf(PluginKind kind) const;

  FileSystem& files_;
  const std::string bundled_;
};

// Builds the psctl_step that plugin calls receive: the step number, the day and a seeded random
// source.
psctl_step MakeStep(uint64_t seed, uint64_t number, uint32_t day, double rate_scale = 1);

}  // namespace psctl
