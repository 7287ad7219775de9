// Rows as JSON objects, in requests and in JSON Lines.
#pragma once

#include <simdjson.h>

#include "engine/formats/row_fields.h"

namespace psctl {

using JsonValue = simdjson::dom::element;

// Parses JSON, also accepting Python's NaN as null and Infinity as "inf". If either word had to be
// replaced, `*text` is set to the rewritten text, which is kept in `storage`. The document is valid
// until `parser` is next used. May throw std::bad_alloc.
simdjson::error_code ParseJson(std::string_view* text, std::string* storage,
                               simdjson::dom::parser& parser, JsonValue* document);

// Says what is wrong with a text that did not parse.
std::string DescribeJsonError(simdjson::error_code code);

// Converts a scalar. Returns nullopt for an array or an object.
std::optional<Datum> ToDatum(JsonValue value);

// Fills a row's columns from the members of a JSON object. A column such as "user.age" may name a
// nested member, and "items.id" a member of each object in a list. Not thread-safe.
class JsonRow {
 public:
  // `fields` must outlive this.
  explicit JsonRow(RowFields& fields);

  // Starts a new row in the RowFields, sets the columns that the object has, and returns their
  // number. Failures are kBadRow.
  Result<size_t> Set(simdjson::dom::object row);

 private:
  std::optional<size_t> FindColumn(size_t position, std::string_view name);
  Status Collect(size_t column, JsonValue value);
  Result<bool> CollectAt(size_t column, simdjson::dom::object object, std::string_view path);
  Status SetCollected(size_t column);

  RowFields& fields_;
  std::vector<size_t> dotted_;  // The columns with a dot in their names.

  // Caches the column for each member position, since rows nearly always have their members in the
  // same order.
  std::vector<std::pair<std::string, std::optional<size_t>>> last_members_;

  std::vector<Datum> collected_;
  bool collected_list_ = false;
};

}  // namespace psctl
