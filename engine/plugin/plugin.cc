#include "engine/plugin/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/plugin/abi.h"

namespace psctl {
namespace {

constexpr std::string_view kSuffix = ".so";
constexpr uint32_t kMaxSettings = 1024;

void Uniform(const psctl_step* step, uint64_t key, uint64_t stream, size_t count, float* out) {
  Random random(step->seed, stream, key);
  std::generate_n(out, count, [&random] { return random.Uniform(); });
}

Status ExplainMissingEntry(void* handle) {
  constexpr int kMaxVersion = 99;
  for (int version = 0; version <= kMaxVersion; ++version) {
    if (dlsym(handle, fmt::format("psctl_plugin_v{}", version).c_str()) == nullptr) continue;
    return InvalidArgument(
        "it is built for version {} of the plugin interface, and this psctl has version 1",
        version);
  }
  return InvalidArgument(
      "not a psctl plugin: it exports no psctl_plugin_v1; define that after including "
      "psctl/plugin.h");
}

// Returns what is wrong with a setting's declaration, or null if it is valid. The default must be a
// value that a job file could give, because the resolved job file spells out every default.
const char* FaultOf(const psctl_setting& setting) {
  if (!IsPlainName(setting.name)) return "its name must be letters, digits, _ and -";
  const double fallback = setting.default_number;
  if (setting.type == PSCTL_SETTING_TEXT) {
    return IsUtf8(setting.default_text) ? nullptr : "its default is not UTF-8";
  }
  if (setting.type == PSCTL_SETTING_BOOLEAN) {
    return fallback == 0 || fallback == 1 ? nullptr : "its default must be 0 or 1";
  }
  if (!(fallback >= setting.minimum && fallback <= setting.maximum)) {
    return "its default is outside its minimum and maximum";
  }
  const bool whole = fallback == std::trunc(fallback) && std::abs(fallback) <= 0x1p53;
  return setting.type == PSCTL_SETTING_INTEGER && !whole ? "its default is not an integer"
                                                         : nullptr;
}

}  // namespace

const char* KindName(PluginKind kind) {
  return kind == PluginKind::kAccessor ? "accessor" : "optimizer";
}

Result<std::shared_ptr<const Plugin>> Plugin::Open(const std::string& path) {
  // Without a slash, dlopen would search the system's folders instead.
  const std::string located = path.find('/') != std::string::npos ? path : "./" + path;
  void* handle = dlopen(located.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    // dlerror() starts with a file name. Drop it if it is the plugin's own, but keep it if it names
    // a library that the plugin needs.
    std::string_view cause = dlerror();
    if (cause.starts_with(located + ": ")) cause.remove_prefix(located.size() + 2);
    return InvalidArgument("{}: cannot load the plugin: {}", path, cause);
  }
  const std::shared_ptr<Plugin> plugin(new Plugin(handle));
  PSCTL_TRY(plugin->ReadDescription().At(path));
  PSCTL_TRY(plugin->ReadSettings().At(path));
  PSCTL_TRY(plugin->ReadFunctions().At(path));
  return std::shared_ptr<const Plugin>(plugin);
}

Plugin::~Plugin() { dlclose(handle_); }

Status Plugin::ReadDescription() {
  const auto entry =
      reinterpret_cast<decltype(&psctl_plugin_v1)>(dlsym(handle_, "psctl_plugin_v1"));
  if (entry == nullptr) return ExplainMissingEntry(handle_);
  const psctl_plugin* description = entry();
  if (description != nullptr) description_ = CopyStruct<psctl_plugin>(description);
  if (description_.name == nullptr || description_.layout_version == 0) {
    return InvalidArgument("psctl_plugin_v1 must give a size, a name and a layout version from 1");
  }
  if (!IsPlainName(name())) {
    return InvalidArgument("its name {} must be letters, digits, _ and -", Quote(name()));
  }
  if ((description_.accessor == nullptr) == (description_.optimizer == nullptr)) {
    return InvalidArgument("psctl_plugin_v1 must give either an accessor or an optimizer");
  }
  return {};
}

Status Plugin::ReadSettings() {
  if (description_.setting_count > kMaxSettings) {
    return InvalidArgument("a plugin may have at most {} settings", kMaxSettings);
  }
  settings_ = CopyStructs(description_.settings, description_.setting_count);
  std::set<std::string_view> names = {"plugin"};
  for (psctl_setting& setting : settings_) {
    if (setting.name == nullptr || setting.type < PSCTL_SETTING_NUMBER ||
        setting.type > PSCTL_SETTING_TEXT) {
      return InvalidArgument("each setting needs a size, a name and a known type");
    }
    if (setting.help == nullptr) setting.help = "";
    if (setting.default_text == nullptr || setting.type != PSCTL_SETTING_TEXT) {
      setting.default_text = "";
    }
    const char* fault = names.insert(setting.name).second ? FaultOf(setting) : "its name is taken";
    if (fault != nullptr) return InvalidArgument("setting {}: {}", Quote(setting.name), fault);
  }
  return {};
}

Status Plugin::ReadFunctions() {
  if (kind() == PluginKind::kAccessor) {
    accessor_ = CopyStruct<psctl_accessor>(description_.accessor);
    if (accessor_.create == nullptr || accessor_.destroy == nullptr ||
        accessor_.layout == nullptr || accessor_.pull == nullptr || accessor_.push == nullptr) {
      return InvalidArgument("an accessor needs a size, create, destroy, layout, pull and push");
    }
    return {};
  }
  optimizer_ = CopyStruct<psctl_optimizer>(description_.optimizer);
  if (optimizer_.create == nullptr || optimizer_.destroy == nullptr ||
      optimizer_.state_width == nullptr || optimizer_.update == nullptr) {
    return InvalidArgument("an optimizer needs a size, create, destroy, state_width and update");
  }
  return {};
}

Status Plugin::Check(const char* call, const char* error) const {
  if (error == nullptr) return {};
  return Failed("{} {}: {}: {}", KindName(kind()), Quote(name()), call, Printable(error));
}

PluginChoice::PluginChoice(std::shared_ptr<const Plugin> chosen) : plugin(std::move(chosen)) {
  for (const psctl_setting& setting : plugin->settings()) {
    numbers.push_back(setting.default_number);
    texts.emplace_back(setting.default_text);
  }
}

psctl_values PluginChoice::Values(std::vector<const char*>* text_pointers) const {
  text_pointers->clear();
  for (const std::string& text : texts) text_pointers->push_back(text.c_str());
  return {sizeof(psctl_values), static_cast<uint32_t>(numbers.size()), numbers.data(),
          text_pointers->data()};
}

bool PluginLoader::IsPath(std::string_view name) {
  return name.find('/') != std::string_view::npos || name.ends_with(kSuffix);
}

std::string PluginLoader::FolderOf(PluginKind kind) const {
  return JoinPath(bundled_, fmt::format("{}s", KindName(kind)));
}

Result<std::vector<std::string>> PluginLoader::BundledNames(PluginKind kind) const {
  std::vector<std::string> names;
  PSCTL_ASSIGN(const std::vector<std::string> listed, ListIfPresent(files_, FolderOf(kind)));
  for (const std::string& file : listed) {
    if (file.ends_with(kSuffix)) names.push_back(file.substr(0, file.size() - kSuffix.size()));
  }
  if (names.empty()) return NotFound("the bundled plugins are missing from {}", FolderOf(kind));
  return names;
}

Result<std::shared_ptr<const Plugin>> PluginLoader::Load(const std::string& name,
                                                         std::optional<PluginKind> kind) const {
  std::string path = IsPath(name) ? name : "";
  std::vector<std::string> known;
  for (const PluginKind each : {PluginKind::kAccessor, PluginKind::kOptimizer}) {
    if (!path.empty() || each != kind.value_or(each)) continue;
    PSCTL_ASSIGN(const std::vector<std::string> names, BundledNames(each));
    if (std::find(names.begin(), names.end(), name) != names.end()) {
      path = JoinPath(FolderOf(each), name).append(kSuffix);
    }
    AppendAll(names, &known);
  }
  if (path.empty()) {
    return InvalidArgument("no bundled {} is named {}, and a path needs a slash or .so; {}",
                           kind ? KindName(*kind) : "plugin", Quote(name), Suggest(name, known));
  }
  PSCTL_ASSIGN(auto plugin, Plugin::Open(path));
  if (plugin->kind() == kind.value_or(plugin->kind())) return plugin;
  return InvalidArgument("{}: this is an {}, not an {}", path, KindName(plugin->kind()),
                         KindName(*kind));
}

psctl_step MakeStep(uint64_t seed, uint64_t number, uint32_t day, double rate_scale) {
  return {sizeof(psctl_step), day, number, seed, rate_scale, Uniform};
}

}  // namespace psctl
