#include "engine/formats/json_row.h"

#include "engine/base/text.h"

namespace psctl {
namespace {

std::string WithoutPythonWords(std::string_view text) {
  std::string changed;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!in_string && text.substr(i).starts_with("NaN")) {
      changed += "null";
      i += 2;
      continue;
    }
    if (!in_string &&
        (text.substr(i).starts_with("Infinity") || text.substr(i).starts_with("-Infinity"))) {
      changed += text[i] == '-' ? R"("-inf")" : R"("inf")";
      i = text.find('y', i);
      continue;
    }
    changed += text[i];
    if (text[i] == '"') in_string = !in_string;
    if (text[i] == '\\' && i + 1 < text.size()) changed += text[++i];
  }
  return changed;
}

}  // namespace

simdjson::error_code ParseJson(std::string_view* text, std::string* storage,
                               simdjson::dom::parser& parser, JsonValue* document) {
  simdjson::error_code code = parser.parse(text->data(), text->size()).get(*document);
  if (code != simdjson::SUCCESS &&
      (text->find("NaN") != kNowhere || text->find("Infinity") != kNowhere)) {
    *text = *storage = WithoutPythonWords(*text);
    code = parser.parse(text->data(), text->size()).get(*document);
  }
  if (code == simdjson::MEMALLOC) throw std::bad_alloc();
  return code;
}

std::string DescribeJsonError(simdjson::error_code code) {
  // The error code for an oversized integer differs between simdjson versions, so also match the
  // text.
  std::string message = simdjson::error_message(code);
  if (code != simdjson::NUMBER_ERROR && message.find("64 bits") == kNowhere) return message;
  return "a number is malformed, or a whole number passes 64 bits; give it as a string";
}

std::optional<Datum> ToDatum(JsonValue value) {
  using Type = simdjson::dom::element_type;
  switch (value.type()) {
    case Type::STRING:
      return value.get_string().value_unsafe();
    case Type::INT64:
      return value.get_int64().value_unsafe();
    case Type::UINT64:
      return value.get_uint64().value_unsafe();
    case Type::DOUBLE:
      return value.get_double().value_unsafe();
    case Type::BOOL:
      return std::string_view(value.get_bool().value_unsafe() ? "true" : "false");
    case Type::NULL_VALUE:
      return std::string_view();
    default:
      return std::nullopt;
  }
}

JsonRow::JsonRow(RowFields& fields) : fields_(fields) {
  for (size_t column = 0; column < fields.columns().size(); ++column) {
    if (fields.columns()[column].find('.') != kNowhere) dotted_.push_back(column);
  }
}

std::optional<size_t> JsonRow::FindColumn(size_t position, std::string_view name) {
  // The cache outlives a request, so limit how large a request can make it.
  constexpr size_t kMostKept = 1024;
  if (position >= kMostKept || name.size() > kMostKept) return fields_.FindColumn(name);
  if (position >= last_members_.size()) last_members_.resize(position + 1);
  auto& [last_name, column] = last_members_[position];
  if (last_name != name) {
    last_name = name;
    column = fields_.FindColumn(name);
  }
  return column;
}

Status JsonRow::Collect(size_t column, JsonValue value) {
  const auto add = [&](JsonValue item) {
    const std::optional<Datum> datum = ToDatum(item);
    if (!datum) {
      return fields_.Fault(column, "expected a string, a number, null or a list of those");
    }
    // Keeping one value beyond the limit is enough for the row to be rejected.
    if (collected_.size() <= RowBuilder::kMaxKeysPerRow) collected_.push_back(*datum);
    return Status();
  };
  if (!value.is_array()) return add(value);
  collected_list_ = true;
  const simdjson::dom::array items = value.get_array().value_unsafe();
  for (const JsonValue item : items) PSCTL_TRY(add(item));
  return {};
}

// Collects the values at `path`, and returns whether the path exists. A path that ends early at a
// null or an empty list counts as existing.
Result<bool> JsonRow::CollectAt(size_t column, simdjson::dom::object object,
                                std::string_view path) {
  for (const simdjson::dom::key_value_pair member : object) {
    if (!EqualsIgnoringCase(path.substr(0, member.key.size()), member.key)) continue;
    const std::string_view rest = path.substr(member.key.size());
    if (rest.empty()) {
      PSCTL_TRY(Collect(column, member.value));
      return true;
    }
    if (rest[0] != '.') continue;
    if (member.value.is_null()) return true;
    if (member.value.is_object()) {
      return CollectAt(column, member.value.get_object().value_unsafe(), rest.substr(1));
    }
    if (!member.value.is_array()) continue;
    collected_list_ = true;
    const simdjson::dom::array items = member.value.get_array().value_unsafe();
    for (const JsonValue item : items) {
      if (!item.is_object()) continue;
      PSCTL_TRY(CollectAt(column, item.get_object().value_unsafe(), rest.substr(1)).status());
    }
    return true;
  }
  return false;
}

Status JsonRow::SetCollected(size_t column) {
  if (collected_list_) return fields_.SetList(column, collected_);
  return fields_.SetCell(column, collected_.empty() ? Datum() : collected_[0]);
}

Result<size_t> JsonRow::Set(simdjson::dom::object row) {
  const auto begin_column = [this] {
    collected_.clear();
    collected_list_ = false;
  };
  fields_.Clear();
  size_t position = 0;
  size_t given = 0;
  for (const simdjson::dom::key_value_pair member : row) {
    const std::optional<size_t> column = FindColumn(position++, member.key);
    if (!column) continue;
    begin_column();
    PSCTL_TRY(Collect(*column, member.value));
    PSCTL_TRY(SetCollected(*column));
    ++given;
  }
  for (const size_t column : dotted_) {
    if (fields_.IsGiven(column)) continue;
    begin_column();
    PSCTL_ASSIGN(const bool found, CollectAt(column, row, fields_.columns()[column]));
    if (found) PSCTL_TRY(SetCollected(column));
    given += found ? 1 : 0;
  }
  return given;
}

}  // namespace psctl
