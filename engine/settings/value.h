// TOML values that remember where they came from. toml++ is used in parse_toml.cc alone: its nodes
// lose their place when copied, convert between types silently, and forget the order of keys.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

struct Origin {
  std::string place;      // "job.toml:12", or "--set".
  std::string directory;  // Absolute; what a relative path in the value starts from.
};

struct Value {
  enum class Type { kTable, kArray, kString, kInteger, kFloat, kBoolean, kDate };

  static Value String(std::string_view text);
  static Value Integer(int64_t integer);
  static Value Float(double number);
  static Value Boolean(bool truth);
  static Value Array(std::list<Value> items);

  // In a table, or null.
  Value* Find(std::string_view name);
  const Value* Find(std::string_view name) const;

  // Adds to a table, or replaces. Pointers to the table's other items stay valid.
  Value& Set(std::string_view name, Value value);

  Type type = Type::kTable;
  std::string key;         // Within the enclosing table.
  std::list<Value> items;  // Of a table, in the order written, or of an array.
  std::string text;
  int64_t integer = 0;  // Also a boolean.
  double number = 0;
  Origin origin;

  // From --set, which needs no quotes: `text` is what was typed, and may be taken as a string.
  bool bare = false;
};

// `name` is for messages, and `directory` for the values' origins.
Result<Value> ParseToml(std::string_view text, const std::string& name,
                        const std::string& directory);

// Applies one KEY=VALUE of --set to a table. An item of an array is addressed by its `name`, or by
// its position from 0.
Status Override(std::string_view assignment, const std::string& directory, Value* root);

// A table as a TOML document, which parses back to the same values.
std::string FormatDocument(const Value& table);

// Any value, on one line.
std::string FormatValue(const Value& value);

}  // namespace psctl
