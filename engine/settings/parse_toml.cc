// The parts of value.h that read TOML.
#include <toml++/toml.h>

#include <algorithm>

#include "engine/base/text.h"
#include "engine/settings/value.h"

namespace psctl {
namespace {

// toml++ recurses once for each part of a dotted key, without a limit.
constexpr size_t kMaxKeyParts = 200;

Value Convert(const toml::node& node, const std::string& name, const std::string& directory) {
  Value value;
  value.type = Value::Type::kDate;
  if (const toml::table* table = node.as_table()) {
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, item] : *table) entries.emplace_back(&key, &item);
    std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    value.type = Value::Type::kTable;
    for (const auto& [key, item] : entries) {
      value.items.push_back(Convert(*item, name, directory));
      value.items.back().key = key->str();
    }
  } else if (const toml::array* array = node.as_array()) {
    value.type = Value::Type::kArray;
    for (const toml::node& item : *array) value.items.push_back(Convert(item, name, directory));
  } else if (node.is_string()) {
    value = Value::String(node.as_string()->get());
  } else if (node.is_integer()) {
    value = Value::Integer(node.as_integer()->get());
  } else if (node.is_floating_point()) {
    value = Value::Float(node.as_floating_point()->get());
  } else if (node.is_boolean()) {
    value = Value::Boolean(node.as_boolean()->get());
  }
  value.origin = {fmt::format("{}:{}", name, std::max(1U, node.source().begin.line)), directory};
  return value;
}

Status CheckKeyDepth(std::string_view text, const std::string& name) {
  size_t line = 1;
  size_t dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    if (c == '\n' || c == ',') dots = 0;
    if (c == '.' && ++dots > kMaxKeyParts) {
      return InvalidArgument("{}:{}: more than {} dots in one key or value", name, line,
                             kMaxKeyParts);
    }
  }
  return {};
}

void SetOrigin(const Origin& origin, Value* value) {
  value->origin = origin;
  for (Value& item : value->items) SetOrigin(origin, &item);
}

Result<Value> ParseOverride(std::string_view text) {
  auto document = ParseToml(fmt::format("value = {}", text), "", "");
  const bool parsed = document.ok() && document->items.size() == 1;
  if (text.starts_with('[') || text.starts_with('{') || text.starts_with('"') ||
      text.starts_with('\'')) {
    if (parsed) return document->items.front();
    return InvalidArgument(
        "{} is not a TOML value; strings in a list need quotes, as in 'KEY=[\"a\", \"b\"]'",
        Quote(text));
  }
  Value value = parsed ? document->items.front() : Value::String(text);
  value.text = text;
  value.bare = true;
  return value;
}

Result<Value*> FindItem(Value* array, std::string_view part) {
  std::vector<std::string> names;
  for (Value& item : array->items) {
    const Value* name = item.Find("name");
    names.push_back(name != nullptr ? name->text : std::to_string(names.size()));
    if (names.back() == part) return &item;
  }
  const std::optional<uint64_t> position = ParseUnsigned(part);
  if (position && *position < names.size()) {
    return &*std::next(array->items.begin(), static_cast<ptrdiff_t>(*position));
  }
  return InvalidArgument("no item of {} is named {}; {}", Printable(array->key), Quote(part),
                         names.empty() ? "it is empty" : Suggest(part, names));
}

Status Assign(std::string_view key, std::string_view text, const Origin& origin, Value* at) {
  PSCTL_TRY(CheckKeyDepth(key, "key"));
  PSCTL_ASSIGN(Value value, ParseOverride(text));
  SetOrigin(origin, &value);
  for (const std::string_view part : Split(key, '.')) {
    if (at->type == Value::Type::kArray) {
      PSCTL_ASSIGN(at, FindItem(at, part));
    } else if (at->type != Value::Type::kTable) {
      return InvalidArgument("{} is not a table", Printable(at->key));
    } else if (Value* item = at->Find(part)) {
      at = item;
    } else {
      at = &at->Set(part, {});
      at->origin = origin;
    }
  }
  value.key = at->key;
  *at = std::move(value);
  return {};
}

}  // namespace

Result<Value> ParseToml(std::string_view text, const std::string& name,
                        const std::string& directory) {
  PSCTL_TRY(CheckKeyDepth(text, name));
  try {
    return Convert(toml::parse(text), name, directory);
  } catch (const toml::parse_error& error) {
    const bool extends_inline = error.description().find("existing inline table") != kNowhere;
    return InvalidArgument("{}:{}: not valid TOML: {}{}", name, error.source().begin.line,
                           Printable(error.description()),
                           extends_inline ? "; remove the earlier line that sets it with { }" : "");
  }
}

Status Override(std::string_view assignment, const std::string& directory, Value* root) {
  const size_t equals = assignment.find('=');
  const std::string_view key = Trim(assignment.substr(0, equals));
  if (equals == std::string_view::npos || key.empty()) {
    return InvalidArgument("--set {}: expected KEY=VALUE", Quote(assignment));
  }
  return Assign(key, assignment.substr(equals + 1), {"--set", directory}, root)
      .At("--set: " + Printable(key));
}

}  // namespace psctl
