#include "engine/html_report/settings_table.h"

#include <set>

#include "engine/base/text.h"
#include "engine/job/subsets.h"

namespace psctl {
namespace {

constexpr const char* kHiddenValue = "(hidden)";

void FlattenFeature(const Value& feature, FlatSettings* flat) {
  const Value* kind = feature.Find("kind");
  const Value* listed = feature.Find("columns");
  if (kind == nullptr || listed == nullptr) return;
  std::vector<std::string> columns;
  for (const Value& column : listed->items) columns.push_back(column.text);
  if (columns.empty()) columns = {listed->text};
  if (kind->text == "cross") columns = {Join(columns, "*")};
  if (kind->text == "sequence") columns = {Join(columns, "+")};
  std::vector<std::string> settings;
  for (const Value& item : feature.items) {
    if (&item == kind || &item == listed) continue;
    settings.push_back(fmt::format("{} = {}", item.key, FormatValue(item)));
  }
  std::sort(settings.begin(), settings.end());
  for (const std::string& column : columns) {
    std::string& text = (*flat)[fmt::format("features.{}.{}", kind->text, column)];
    text += (text.empty() ? "" : "; ") + Join(settings, ", ");
  }
}

// A command's arguments are where a password for a data source goes, and a plugin's settings may be
// anything.
bool MayBeSecret(const std::string& name, const std::string& value) {
  if (name == "data.command") return value != "[]";
  if (name.starts_with("features.")) return false;
  const std::string key = Lowercase(name.substr(name.rfind('.') + 1));
  const bool is_of_plugin =
      name.find(".accessor.") != kNowhere || name.find("optimizer.") != kNowhere;
  if (is_of_plugin && key != "plugin" && value.find('"') != kNowhere) return true;
  for (const char* word : {"secret", "password", "token", "credential"}) {
    if (key.find(word) != kNowhere) return true;
  }
  return false;
}

std::string ShownValue(const std::string& name, const std::string& value) {
  constexpr size_t kMaxShownBytes = 1000;
  if (MayBeSecret(name, value)) return kHiddenValue;
  const std::string text = WithoutUrlSecrets(value);
  return text.size() > kMaxShownBytes ? text.substr(0, kMaxShownBytes) + "..." : text;
}

}  // namespace

FlatSettings FlattenSettings(const Value& job) {
  FlatSettings flat;
  for (const Value& section : job.items) {
    if (section.key != "features") {
      FlattenSetting(section.key, section, &flat);
      continue;
    }
    for (const Value& feature : section.items) FlattenFeature(feature, &flat);
  }
  return flat;
}

PageData CompareSettings(const std::vector<FlatSettings>& runs) {
  std::set<std::string> names;
  for (const FlatSettings& run : runs) {
    for (const auto& [name, value] : run) names.insert(name);
  }
  PageData rows = PageData::array();
  for (const std::string& name : names) {
    PageData shown = PageData::array();
    PageData variants = PageData::array();
    std::map<std::string, size_t> numbers;
    for (const FlatSettings& run : runs) {
      const auto found = run.find(name);
      const bool is_set = found != run.end();
      shown.push_back(is_set ? PageData(ShownValue(name, found->second)) : nullptr);
      variants.push_back(
          numbers.emplace(is_set ? found->second : "", numbers.size()).first->second);
    }
    rows.push_back({{"name", name}, {"values", shown}, {"variants", variants}});
  }
  return rows;
}

std::string WithoutUrlSecrets(std::string text) {
  for (size_t at = 0; (at = text.find("://", at)) != kNowhere;) {
    at += 3;
    const size_t length = std::min(text.find_first_of("\" ", at), text.size()) - at;
    std::string url = text.substr(at, length);
    if (const size_t end = url.rfind('@'); end != kNowhere) {
      // An "@" in the query cannot be told from a "?" in the password.
      url.replace(0, url.find('?') < end ? kNowhere : end, kHiddenValue);
    }
    if (const size_t query = url.find('?'); query != kNowhere) {
      url.replace(query + 1, kNowhere, kHiddenValue);
    }
    text.replace(at, length, url);
  }
  return text;
}

}  // namespace psctl
