#include "engine/plugin_tools/catalog.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/base/bytes.h"
#include "engine/base/text.h"
#include "engine/settings/value.h"

namespace psctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kTypeNames = {"", "number", "integer", "boolean", "text"};

struct Flag {
  psctl_setting_flag bit;
  const char* name;
  const char* words;
};
constexpr std::array<Flag, 3> kFlags = {
    {{PSCTL_SETTING_FIXED, "fixed", "fixed once trained"},
     {PSCTL_SETTING_NEEDS_DAYS, "needs_days", "needs days that end"},
     {PSCTL_SETTING_NEEDS_DELTAS, "needs_deltas", "needs deltas"}}};

bool HasRange(const psctl_setting& setting) { return setting.type <= PSCTL_SETTING_INTEGER; }

// JSON has no infinity, so an infinite value becomes a string, spelt as in a job file.
Json NumberJson(const psctl_setting& setting, double number) {
  if (!std::isfinite(number)) return fmt::format("{}", number);
  const bool whole = setting.type == PSCTL_SETTING_INTEGER && std::abs(number) <= 0x1p53;
  return whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

Json AsJson(const Plugin& plugin) {
  Json settings = Json::array();
  for (const psctl_setting& setting : plugin.settings()) {
    Json item = {{"name", setting.name},
                 {"type", kTypeNames[setting.type]},
                 {"default", NumberJson(setting, setting.default_number)}};
    if (setting.type == PSCTL_SETTING_BOOLEAN) item["default"] = setting.default_number != 0;
    if (setting.type == PSCTL_SETTING_TEXT) item["default"] = setting.default_text;
    if (HasRange(setting)) {
      item["minimum"] = NumberJson(setting, setting.minimum);
      item["maximum"] = NumberJson(setting, setting.maximum);
    }
    for (const Flag& flag : kFlags) item[flag.name] = (setting.flags & flag.bit) != 0;
    item["help"] = setting.help;
    settings.push_back(item);
  }
  return {{"kind", KindName(plugin.kind())},
          {"name", plugin.name()},
          {"help", plugin.help()},
          {"layout_version", plugin.layout_version()},
          {"settings", settings}};
}

std::string DefaultText(const psctl_setting& setting) {
  if (HasRange(setting)) return fmt::format("{}", setting.default_number);
  return FormatValue(setting.type == PSCTL_SETTING_TEXT
                         ? Value::String(setting.default_text)
                         : Value::Boolean(setting.default_number != 0));
}

std::string AsText(const Plugin& plugin) {
  std::string text =
      fmt::format("{} {}: {}\n", KindName(plugin.kind()), plugin.name(), Printable(plugin.help()));
  for (const psctl_setting& setting : plugin.settings()) {
    std::string type = kTypeNames[setting.type];
    if (HasRange(setting)) type += fmt::format(" from {} to {}", setting.minimum, setting.maximum);
    for (const Flag& flag : kFlags) {
      if ((setting.flags & flag.bit) != 0) type.append("; ").append(flag.words);
    }
    text += fmt::format("  {} = {}  ({})\n      {}\n", setting.name,
                        Printable(DefaultText(setting)), type, Printable(setting.help));
  }
  return text;
}

}  // namespace

Result<std::string> DescribePlugins(const PluginLoader& plugins,
                                    const std::vector<std::string>& names, bool json) {
  std::vector<std::string> chosen = names;
  for (const PluginKind kind : {PluginKind::kAccessor, PluginKind::kOptimizer}) {
    if (!names.empty()) break;
    PSCTL_ASSIGN(const std::vector<std::string> bundled, plugins.BundledNames(kind));
    AppendAll(bundled, &chosen);
  }
  Json list = Json::array();
  std::vector<std::string> texts;
  for (const std::string& name : chosen) {
    PSCTL_ASSIGN(const auto plugin, plugins.Load(name, std::nullopt));
    list.push_back(AsJson(*plugin));
    texts.push_back(AsText(*plugin));
  }
  if (!json) return Join(texts, "\n");
  return Json{{"plugins", list}}.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace psctl
