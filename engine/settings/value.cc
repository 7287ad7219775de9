#include "engine/settings/value.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {
namespace {

Value OfType(Value::Type type) {
  Value value;
  value.type = type;
  return value;
}

std::string FormatString(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    const bool control = static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
    out += control ? fmt::format("\\u{:04x}", static_cast<int>(c)) : std::string(1, c);
  }
  return out + '"';
}

std::string FormatKey(const std::string& key) { return IsPlainName(key) ? key : FormatString(key); }

bool IsTable(const Value& value) { return value.type == Value::Type::kTable; }

bool IsArrayOfTables(const Value& value) {
  return value.type == Value::Type::kArray && !value.items.empty() &&
         std::all_of(value.items.begin(), value.items.end(), IsTable);
}

void FormatTable(const Value& table, const std::string& prefix, std::string* out) {
  for (const Value& item : table.items) {
    if (IsTable(item) || IsArrayOfTables(item)) continue;
    *out += fmt::format("{} = {}\n", FormatKey(item.key), FormatValue(item));
  }
  for (const Value& item : table.items) {
    const std::string path = prefix + FormatKey(item.key);
    if (IsTable(item)) {
      *out += fmt::format("\n[{}]\n", path);
      FormatTable(item, path + ".", out);
    } else if (IsArrayOfTables(item)) {
      for (const Value& element : item.items) {
        *out += fmt::format("\n[[{}]]\n", path);
        FormatTable(element, path + ".", out);
      }
    }
  }
}

}  // namespace

Value Value::String(std::string_view text) {
  Value value = OfType(Type::kString);
  value.text = text;
  return value;
}

Value Value::Integer(int64_t integer) {
  Value value = OfType(Type::kInteger);
  value.integer = integer;
  return value;
}

Value Value::Float(double number) {
  Value value = OfType(Type::kFloat);
  value.number = number;
  return value;
}

Value Value::Boolean(bool truth) {
  Value value = OfType(Type::kBoolean);
  value.integer = truth ? 1 : 0;
  return value;
}

Value Value::Array(std::list<Value> items) {
  Value value = OfType(Type::kArray);
  value.items = std::move(items);
  return value;
}

const Value* Value::Find(std::string_view name) const {
  if (type != Type::kTable) return nullptr;
  for (const Value& item : items) {
    if (item.key == name) return &item;
  }
  return nullptr;
}

Value* Value::Find(std::string_view name) {
  return const_cast<Value*>(std::as_const(*this).Find(name));
}

Value& Value::Set(std::string_view name, Value value) {
  value.key = name;
  if (Value* existing = Find(name)) return *existing = std::move(value);
  return items.emplace_back(std::move(value));
}

std::string FormatDocument(const Value& table) {
  std::string out;
  FormatTable(table, "", &out);
  return out;
}

std::string FormatValue(const Value& value) {
  std::vector<std::string> items;
  for (const Value& item : value.items) {
    items.push_back((IsTable(value) ? FormatKey(item.key) + " = " : "") + FormatValue(item));
  }
  switch (value.type) {
    case Value::Type::kTable:
      return fmt::format("{{ {} }}", Join(items, ", "));
    case Value::Type::kArray:
      return fmt::format("[{}]", Join(items, ", "));
    case Value::Type::kString:
      return FormatString(value.text);
    case Value::Type::kInteger:
      return std::to_string(value.integer);
    case Value::Type::kBoolean:
      return value.integer != 0 ? "true" : "false";
    case Value::Type::kFloat: {
      const std::string digits = fmt::format("{}", value.number);
      return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
    }
    case Value::Type::kDate:
      break;
  }
  return "a date or time";
}

}  // namespace psctl
