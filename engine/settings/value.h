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
  std::string directory;  // The absolute directory that relative paths in the value start from.
};

struct Value {
  enum class Type { kTable, kArray, kString, kInteger, kFloat, kBoolean, kDate };

  static Value String(std::string_view text);
  static Value Integer(int64_t integer);
  static Value Float(double number);
  static Value Boolean(bool truth);
  static Value Array(std::list<Value> items);

  // Returns the table's item with this key, or null if there is none or this is not a table.
  Value* Find(std::string_view name);
  const Value* Find(std::string_view name) const;

  // Adds or replaces an item of a table. Pointers to the table's other items stay valid.
  Value& Set(std::string_view name, Value value);

  Type type = Type::kTable;
  std::string key;         // This value's key in the enclosing table.
  std::list<Value> items;  // A table's entries, in the order written, or an array's elements.
  std::string text;
  int64_t integer = 0;  // Also holds a boolean, as 0 or 1.
  double number = 0;
  Origin origin;

  // Whether the value was given to --set without quotes. `text` then holds what was typed, so the
  // value can also be read as a string.
  bool bare = false;
};

// `name` is for messages, and `directory` for the values' origins.
Result<Value> ParseToml(std::string_view text, const std::string& name,
                        const std::string& directory);

// Applies one KEY=VALUE of --set to a table. An item of an array is addressed by its `name`, or by
// its position from 0.
Status Override(std::string_view assignment, const std::string& directory, Value* root);

// Formats a table as a TOML document that parses back to the same values.
std::string FormatDocument(const Value& table);

// Formats any value on one line.
std::string FormatValue(const Value& value);

}  // namespace psctl
