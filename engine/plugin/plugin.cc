#include "engine/plugin/plugin.h"

#include <dlfcn.h>

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/plugin/abi.h"

namespace psctl {
namespace {

constexpr std::string_view kSuffix = ".so";

void Uniform(const psctl_step* step, uint64_t key, uint64_t stream, size_t count, float* out) {
  Random random(step->seed, stream, key);
  std::generate_n(out, count, [&random] { return random.Uniform(); });
}

}  // namespace

const char* KindName(PluginKind kind) {
  return kind == PluginKind::kAccessor ? "accessor" : "optimizer";
}

Result<std::shared_ptr<const Plugin>> Plugin::Open(const std::string& path, PluginKind kind) {
  // Without a slash, dlopen would search the system's folders instead.
  const std::string located = path.starts_with('/') ? path : "./" + path;
  void* handle = dlopen(located.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return InvalidArgument("cannot load the plugin: {}", dlerror());
  const std::shared_ptr<Plugin> plugin(new Plugin(handle, kind));
  PSCTL_TRY(plugin->ReadDescription().At(path));
  return std::shared_ptr<const Plugin>(plugin);
}

Plugin::~Plugin() { dlclose(handle_); }

Status Plugin::ReadDescription() {
  const auto entry =
      reinterpret_cast<decltype(&psctl_plugin_v1)>(dlsym(handle_, "psctl_plugin_v1"));
  if (entry == nullptr) {
    return InvalidArgument("not a plugin for version 1 of the interface: no psctl_plugin_v1");
  }
  const psctl_plugin* description = entry();
  if (description != nullptr) description_ = CopyStruct<psctl_plugin>(description);
  if (description_.name == nullptr || description_.layout_version == 0) {
    return InvalidArgument("psctl_plugin_v1 must give a size, a name and a layout version");
  }

  settings_ = CopyStructs(description_.settings, description_.setting_count);
  for (const psctl_setting& setting : settings_) {
    if (setting.name == nullptr || setting.type < PSCTL_SETTING_NUMBER ||
        setting.type > PSCTL_SETTING_TEXT) {
      return InvalidArgument("each setting needs a size, a name and a known type");
    }
  }

  if (kind_ == PluginKind::kAccessor) {
    if (description_.accessor == nullptr) return InvalidArgument("not an accessor");
    accessor_ = CopyStruct<psctl_accessor>(description_.accessor);
    if (accessor_.create == nullptr || accessor_.destroy == nullptr ||
        accessor_.layout == nullptr || accessor_.pull == nullptr || accessor_.push == nullptr) {
      return InvalidArgument("an accessor needs create, destroy, layout, pull and push");
    }
    return {};
  }
  if (description_.optimizer == nullptr) return InvalidArgument("not an optimizer");
  optimizer_ = CopyStruct<psctl_optimizer>(description_.optimizer);
  if (optimizer_.create == nullptr || optimizer_.destroy == nullptr ||
      optimizer_.state_width == nullptr || optimizer_.update == nullptr) {
    return InvalidArgument("an optimizer needs create, destroy, state_width and update");
  }
  optimizer_.size = sizeof optimizer_;
  if (optimizer_.init == nullptr) {
    optimizer_.init = [](const void*, uint32_t, size_t, float* const*) {};
  }
  return {};
}

Status Plugin::Check(const char* error) const {
  if (error == nullptr) return {};
  return Failed("{} {}: {}", KindName(kind_), Quote(name()), Printable(error));
}

PluginChoice::PluginChoice(std::shared_ptr<const Plugin> chosen) : plugin(std::move(chosen)) {
  for (const psctl_setting& setting : plugin->settings()) {
    const bool has_text = setting.type == PSCTL_SETTING_TEXT && setting.default_text != nullptr;
    numbers.push_back(setting.default_number);
    texts.emplace_back(has_text ? setting.default_text : "");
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

Result<std::shared_ptr<const Plugin>> PluginLoader::Load(const std::string& name,
                                                         PluginKind kind) const {
  if (IsPath(name)) return Plugin::Open(name, kind);
  const std::string folder = JoinPath(bundled_, fmt::format("{}s", KindName(kind)));
  std::vector<std::string> names;
  if (auto listed = files_.List(folder); listed.ok()) {
    for (const std::string& file : *listed) {
      if (file.ends_with(kSuffix)) names.push_back(file.substr(0, file.size() - kSuffix.size()));
    }
  }
  if (names.empty()) return NotFound("the bundled plugins are missing from {}", folder);
  if (std::find(names.begin(), names.end(), name) == names.end()) {
    return InvalidArgument("no bundled {} is named {}; {}", KindName(kind), Quote(name),
                           Suggest(name, names));
  }
  return Plugin::Open(JoinPath(folder, name).append(kSuffix), kind);
}

psctl_step MakeStep(uint64_t seed, uint64_t number, uint32_t day, double rate_scale) {
  return {sizeof(psctl_step), day, number, seed, rate_scale, Uniform};
}

}  // namespace psctl
