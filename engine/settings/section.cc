#include "engine/settings/section.h"

#include <algorithm>
#include <array>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

using Type = Value::Type;

const char* TypeName(Type type) {
  constexpr std::array kNames = {"a table",  "a list",        "a string", "a whole number",
                                 "a number", "true or false", "a date"};
  return kNames[static_cast<size_t>(type)];
}

std::string Describe(const Value& value) {
  if (value.type == Type::kString) return "the string " + Quote(value.text);
  const bool compound = value.type == Type::kTable || value.type == Type::kArray;
  return compound ? TypeName(value.type) : FormatValue(value);
}

template <typename T, typename Make>
Value ArrayOf(const std::vector<T>& elements, Make make) {
  std::list<Value> items;
  std::transform(elements.begin(), elements.end(), std::back_inserter(items), make);
  return Value::Array(std::move(items));
}

}  // namespace

void Faults::AddUnknownKey(const std::string& place, const std::string& key,
                           std::string suggestion) {
  if (!unknown_place_.empty()) return;
  unknown_place_ = place;
  unknown_key_ = key;
  suggestion_ = std::move(suggestion);
}

Status Faults::status() const {
  if (unknown_place_.empty()) return first_;
  const auto home = homes_.lower_bound(unknown_key_);
  if (home == homes_.end() || home->first != unknown_key_) {
    return InvalidArgument("{}: unknown setting; {}", unknown_place_, suggestion_);
  }
  return InvalidArgument("{}: unknown setting here, but known {}", unknown_place_,
                         home->second.empty() ? "at the top of the file" : "in " + home->second);
}

std::vector<std::string> Section::Keys() const {
  std::vector<std::string> keys;
  for (const Value& item : table_->items) keys.push_back(item.key);
  return keys;
}

std::string Section::PathOf(std::string_view key) const {
  return path_ + (path_.empty() || key.empty() ? "" : ".") + Printable(key);
}

std::string Section::Place(std::string_view key) const {
  const Value* value = table_->Find(key);
  return fmt::format("{}: {}", (value != nullptr ? value : table_)->origin.place, PathOf(key));
}

void Section::Fail(std::string_view key, std::string_view cause) {
  faults_->Add(InvalidArgument("{}: {}", Place(key), cause));
}

void Section::Allow(std::string_view key) {
  if (std::find(known_.begin(), known_.end(), key) == known_.end()) known_.emplace_back(key);
}

void Section::Refuse(std::string_view key, std::string_view cause) {
  Allow(key);
  if (Has(key)) Fail(key, cause);
}

void Section::Finish() {
  for (const std::string& key : known_) faults_->AddKnownKey(key, path_);
  for (const Value& item : table_->items) {
    if (std::find(known_.begin(), known_.end(), item.key) != known_.end()) continue;
    return faults_->AddUnknownKey(Place(item.key), item.key, Suggest(item.key, known_));
  }
}

bool Section::CheckType(std::string_view key, Value* value, Type type) {
  if (type == Type::kString && value->bare) value->type = type;
  if (type == Type::kFloat && value->type == Type::kInteger) {
    value->type = type;
    value->number = static_cast<double>(value->integer);
  }
  if (value->type != type) {
    Fail(key, fmt::format("expected {}, not {}", TypeName(type), Describe(*value)));
    return false;
  }
  // The resolved job must parse again, and strings become paths and C strings.
  if (!IsUtf8(value->text) || value->text.find('\0') != std::string::npos) {
    Fail(key, fmt::format("{} is not UTF-8 text", Quote(value->text)));
    return false;
  }
  return true;
}

bool Section::CheckRange(std::string_view key, int64_t value, int64_t min, int64_t max) {
  if (value >= min && value <= max) return true;
  Fail(key, value < min ? fmt::format("must be at least {}, not {}", min, value)
                        : fmt::format("must be at most {}, not {}", max, value));
  return false;
}

Value* Section::Get(std::string_view key, Type type, std::optional<Value> fallback) {
  Allow(key);
  if (Value* value = table_->Find(key)) return CheckType(key, value, type) ? value : nullptr;
  if (!fallback) return nullptr;
  fallback->origin = table_->origin;
  return &table_->Set(key, std::move(*fallback));
}

bool Section::Boolean(std::string_view key, bool fallback) {
  const Value* value = Get(key, Type::kBoolean, Value::Boolean(fallback));
  return value != nullptr ? value->integer != 0 : fallback;
}

int64_t Section::Integer(std::string_view key, int64_t fallback, int64_t min, int64_t max) {
  const Value* value = Get(key, Type::kInteger, Value::Integer(fallback));
  return value != nullptr && CheckRange(key, value->integer, min, max) ? value->integer : fallback;
}

double Section::Number(std::string_view key, double fallback, double min, double max) {
  const Value* value = Get(key, Type::kFloat, Value::Float(fallback));
  if (value == nullptr) return fallback;
  if (value->number >= min && value->number <= max) return value->number;
  Fail(key, fmt::format("must be from {} to {}, not {}", min, max, value->number));
  return fallback;
}

std::string Section::String(std::string_view key, std::optional<std::string_view> fallback) {
  if (!fallback && !Has(key)) Fail(key, "this setting is required");
  const Value* value =
      Get(key, Type::kString, fallback ? std::optional(Value::String(*fallback)) : std::nullopt);
  return value != nullptr ? value->text : std::string(fallback.value_or(""));
}

std::optional<bool> Section::OptionalBoolean(std::string_view key) {
  const Value* value = Get(key, Type::kBoolean, std::nullopt);
  return value != nullptr ? std::optional(value->integer != 0) : std::nullopt;
}

std::optional<int64_t> Section::OptionalInteger(std::string_view key, int64_t min, int64_t max) {
  const Value* value = Get(key, Type::kInteger, std::nullopt);
  if (value == nullptr || !CheckRange(key, value->integer, min, max)) return std::nullopt;
  return value->integer;
}

std::optional<double> Section::OptionalNumber(std::string_view key, double min, double max) {
  Allow(key);
  return Has(key) ? std::optional(Number(key, min, min, max)) : std::nullopt;
}

std::optional<std::string> Section::OptionalString(std::string_view key) {
  const Value* value = Get(key, Type::kString, std::nullopt);
  return value != nullptr ? std::optional(value->text) : std::nullopt;
}

size_t Section::ChoiceIndex(std::string_view key, std::optional<std::string_view> fallback,
                            const std::vector<std::string>& names) {
  const std::string name = String(key, fallback);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return found - names.begin();
  // List all choices if there are few, because the closest spelling may mean the opposite, as with
  // "cpu" for "gpu".
  constexpr size_t kFew = 8;
  Fail(key, names.size() <= kFew
                ? fmt::format("expected one of {}, not {}", Join(names, ", "), Quote(name))
                : fmt::format("{} is not a choice; {}", Quote(name), Suggest(name, names)));
  return 0;
}

std::vector<std::string> Section::Strings(std::string_view key,
                                          const std::vector<std::string>& fallback) {
  if (Value* one = table_->Find(key); one != nullptr && (one->bare || one->type == Type::kString)) {
    Value list = Value::Array({*one});
    list.origin = one->origin;
    table_->Set(key, std::move(list));
  }
  Value* list = Get(key, Type::kArray, ArrayOf(fallback, Value::String));
  if (list == nullptr) return fallback;
  std::vector<std::string> strings;
  for (Value& item : list->items) {
    if (!CheckType(key, &item, Type::kString)) return fallback;
    strings.push_back(item.text);
  }
  return strings;
}

std::vector<int64_t> Section::Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                       int64_t min, int64_t max) {
  Value* list = Get(key, Type::kArray, ArrayOf(fallback, Value::Integer));
  if (list == nullptr) return fallback;
  std::vector<int64_t> integers;
  for (Value& item : list->items) {
    if (!CheckType(key, &item, Type::kInteger) || !CheckRange(key, item.integer, min, max)) {
      return fallback;
    }
    integers.push_back(item.integer);
  }
  return integers;
}

std::vector<double> Section::Numbers(std::string_view key) {
  Value* list = Get(key, Type::kArray, std::nullopt);
  if (list == nullptr) return {};
  std::vector<double> numbers;
  for (Value& item : list->items) {
    if (!CheckType(key, &item, Type::kFloat)) return {};
    numbers.push_back(item.number);
  }
  return numbers;
}

void Section::ResolvePaths(std::string_view key) {
  const auto resolve = [&](Value* path) {
    if (path->type != Type::kString) return;
    if (path->text.empty()) Fail(key, "a path cannot be empty");
    if (!IsUrl(path->text)) path->text = JoinPath(path->origin.directory, path->text);
  };
  Value* value = table_->Find(key);
  resolve(value);
  for (Value& item : value->items) resolve(&item);
}

std::string Section::Path(std::string_view key, std::string_view fallback) {
  String(key, fallback);
  ResolvePaths(key);
  return String(key, fallback);
}

std::optional<std::string> Section::OptionalPath(std::string_view key) {
  return OptionalString(key) ? std::optional(Path(key, "")) : std::nullopt;
}

std::vector<std::string> Section::Paths(std::string_view key) {
  Strings(key, {});
  ResolvePaths(key);
  return Strings(key, {});
}

void Section::Rewrite(std::string_view key, const std::vector<std::string>& strings) {
  Value* list = table_->Find(key);
  if (list->type == Type::kArray) list->items = ArrayOf(strings, Value::String).items;
}

Section Section::Child(Value* table, std::string_view key, std::string path) const {
  Section child(table, std::move(path), faults_);
  child.header_ = fmt::format("{}{}.", header_, key);
  return child;
}

Section Section::Table(std::string_view key) {
  Value* table = Get(key, Type::kTable, Value());
  if (table == nullptr) {
    table = &table_->Set(key, {});
    table->origin = table_->origin;
  }
  return Child(table, key, PathOf(key));
}

std::vector<Section> Section::Tables(std::string_view key) {
  if (const Value* one = table_->Find(key); one != nullptr && one->type == Type::kTable) {
    Fail(key, fmt::format("expected a list of tables; write [[{}{}]] above each", header_, key));
  }
  std::vector<Section> sections;
  Value* list = Get(key, Type::kArray, std::nullopt);
  if (list == nullptr) return {};
  for (Value& item : list->items) {
    if (!CheckType(key, &item, Type::kTable)) return {};
    sections.push_back(Child(&item, key, fmt::format("{}.{}", PathOf(key), sections.size())));
  }
  return sections;
}

}  // namespace psctl
