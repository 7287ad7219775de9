#include "engine/formats/row_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/base/text.h"
#include "engine/formats/token_formats.h"

namespace psctl {

RowFields::RowFields(const RowBuilder& builder)
    : builder_(builder),
      data_(builder.job().data),
      holds_ids_(columns().size()),
      given_(columns().size()),
      cells_(columns().size()),
      fields_(columns().size()) {
  for (size_t i = 0; i < columns().size(); ++i) {
    positions_.emplace(columns()[i], i);
    lowercase_positions_.emplace(Lowercase(columns()[i]), i);
    in_order_.push_back(i);
  }
  for (const Slot& slot : builder.job().slots) {
    for (const IdSource& source : slot.sources) {
      if (source.HoldsIds()) holds_ids_[positions_[source.column]] = true;
    }
  }
}

std::optional<size_t> RowFields::FindColumn(std::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  const auto found = lowercase_positions_.find(Lowercase(name));
  return found != lowercase_positions_.end() ? std::optional(found->second) : std::nullopt;
}

void RowFields::Clear() {
  std::ranges::fill(given_, Given::kNothing);
  std::ranges::fill(cells_, std::string_view());
  has_list_ = false;
  text_count_ = 0;
}

Status RowFields::Fault(size_t column, std::string_view cause) const {
  return BadRow("column {}: {}", Quote(columns()[column]), cause);
}

Status RowFields::Claim(size_t column, Given given) {
  if (std::exchange(given_[column], given) == Given::kNothing) return {};
  return Fault(column, "it is given twice");
}

char* RowFields::NewText() {
  if (text_count_ == texts_.size()) texts_.emplace_back();
  return texts_[text_count_++].data();
}

template <typename Number>
Status RowFields::WriteNumber(size_t column, Number number, std::string_view* text) {
  if constexpr (std::is_floating_point_v<Number>) {
    *text = {};
    if (std::isnan(number)) return {};
    constexpr auto kFirstInexact =
        static_cast<Number>(uint64_t{1} << std::numeric_limits<Number>::digits);
    if (std::abs(number) < kFirstInexact) {
      const auto whole = static_cast<int64_t>(number);
      if (static_cast<Number>(whole) == number) return WriteNumber(column, whole, text);
    } else if (holds_ids_[column]) {
      return Fault(column, fmt::format("as a floating-point number, the id {} may have been "
                                       "rounded; give it as a string or a whole number",
                                       number));
    }
    char* begin = NewText();
    char* end = begin + fmt::format("{}", number).copy(begin, kMaxTextBytes);
    std::replace(begin, end, '.', data_.decimal.value_or('.'));
    *text = {begin, end};
  } else {
    char* begin = NewText();
    *text = {begin, std::to_chars(begin, begin + kMaxTextBytes, number).ptr};
  }
  return {};
}

Status RowFields::Write(size_t column, const Datum& value, std::string_view* text) {
  const auto write = [&]<typename T>(const T& held) {
    if constexpr (std::is_same_v<T, std::string_view>) {
      *text = held;
      return Status();
    } else if constexpr (std::is_same_v<T, Instant>) {
      char* begin = NewText();
      *text = {begin, FormatTime(held).copy(begin, kMaxTextBytes)};
      return Status();
    } else {
      return WriteNumber(column, held, text);
    }
  };
  return std::visit(write, value);
}

// In token formats such as libsvm, `text` is the column's part of a line, and is split into words.
Status RowFields::AddTokens(size_t column, std::string_view text) {
  std::vector<Token>& tokens = fields_[column].tokens;
  for (size_t nameless = 0;
       !(text = Trim(text)).empty() && tokens.size() <= RowBuilder::kMaxKeysPerRow;) {
    const std::string_view word = text.substr(0, text.find_first_of(" \t"));
    text.remove_prefix(word.size());
    auto token = ParseColumnWord(data_, word);
    if (!token.ok()) return Fault(column, token.status().message());
    if (token->text.empty() && token->value && data_.format == DataSpec::Format::kVw) {
      PSCTL_TRY(WriteNumber(column, nameless++, &token->text));
    }
    tokens.push_back(*token);
  }
  return {};
}

Status RowFields::SetCell(size_t column, const Datum& value) {
  if (!data_.IsTable()) return SetList(column, {&value, 1});
  PSCTL_TRY(Claim(column, Given::kCell));
  return Write(column, value, &cells_[column]);
}

Status RowFields::SetList(size_t column, std::span<const Datum> values) {
  PSCTL_TRY(Claim(column, Given::kList));
  has_list_ = true;
  Field& field = fields_[column];
  field.is_cell = false;
  field.tokens.clear();
  for (const Datum& value : values) {
    std::string_view text;
    PSCTL_TRY(Write(column, value, &text));
    if (!data_.IsTable() && std::holds_alternative<std::string_view>(value)) {
      PSCTL_TRY(AddTokens(column, text));
    } else if (data_.IsTable() || !text.empty()) {
      field.tokens.push_back({Trim(text), {}});
    }
    if (field.tokens.size() <= RowBuilder::kMaxKeysPerRow) continue;
    return Fault(
        column, fmt::format("it has more than the limit of {} values", RowBuilder::kMaxKeysPerRow));
  }
  return {};
}

void RowFields::MakeFieldsOfCells() {
  for (size_t column = 0; column < fields_.size(); ++column) {
    if (given_[column] == Given::kList) continue;
    Field& field = fields_[column];
    field.is_cell = data_.IsTable();
    field.tokens.assign(field.is_cell ? 1 : 0, {Trim(cells_[column]), {}});
  }
}

Status RowFields::Add(const SharedPart* shared, Rows* rows) {
  if (!has_list_ && data_.IsTable()) return builder_.Add(cells_, in_order_, rows, {}, shared);
  MakeFieldsOfCells();
  return builder_.Add(fields_, rows, shared);
}

Status RowFields::AddRow(Rows* rows) { return Add(nullptr, rows); }

Status RowFields::Share(SharedPart* shared) {
  shared->columns.resize(given_.size());
  for (size_t i = 0; i < given_.size(); ++i) shared->columns[i] = IsGiven(i);
  MakeFieldsOfCells();
  return builder_.Share(fields_, shared);
}

}  // namespace psctl
