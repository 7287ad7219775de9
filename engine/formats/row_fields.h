#pragma once

#include <deque>
#include <unordered_map>

#include "engine/features/datum.h"
#include "engine/features/row_builder.h"

namespace psctl {

// Converts a row's typed values to the text that a CSV file would hold, and then to features.
// Requests, Parquet and JSON Lines all use this class, so a value has the same key in each as in
// CSV. Not thread-safe.
class RowFields {
 public:
  // `builder` must outlive this.
  explicit RowFields(const RowBuilder& builder);

  const RowBuilder& builder() const { return builder_; }
  const std::vector<std::string>& columns() const { return builder_.columns(); }

  // Returns the index of a column. As in a header, letter case is ignored if there is no exact
  // match.
  std::optional<size_t> FindColumn(std::string_view name) const;

  // Begins a row.
  void Clear();

  // Sets a column to a single value, or to a list of values. Texts must stay valid until AddRow.
  // SetCell, SetList and AddRow fail with kBadRow, and name the column.
  Status SetCell(size_t column, const Datum& value);
  Status SetList(size_t column, std::span<const Datum> values);

  // Converts a value of a column as SetCell does, without setting it. The text is valid until
  // Clear or ClearTexts, which is quicker.
  Status Write(size_t column, const Datum& value, std::string_view* text);
  void ClearTexts() { text_count_ = 0; }

  bool IsGiven(size_t column) const { return given_[column] != Given::kNothing; }

  // Builds the row and appends it to `rows`. A column that was not set is missing.
  Status AddRow(Rows* rows);

  // In place of AddRow, for a ranking request. Share makes its shared part of the columns that were
  // set. AddCandidate appends a candidate's row. REQUIRES: a candidate sets no shared column.
  Status Share(SharedPart* shared);
  Status AddCandidate(const SharedPart& shared, Rows* rows) { return Add(&shared, rows); }

  // Returns a kBadRow status that names the column.
  Status Fault(size_t column, std::string_view cause) const;

 private:
  enum class Given : uint8_t { kNothing, kCell, kList };

  Status Claim(size_t column, Given given);
  template <typename Number>
  Status WriteNumber(size_t column, Number number, std::string_view* text);
  void MakeFieldsOfCells();
  Status Add(const SharedPart* shared, Rows* rows);
  char* NewText();
  Status AddTokens(size_t column, std::string_view text);

  const RowBuilder& builder_;
  const DataSpec& data_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::unordered_map<std::string, size_t> lowercase_positions_;
  std::vector<bool> holds_ids_;
  std::vector<size_t> in_order_;  // 0, 1, 2 and so on.

  std::vector<Given> given_;
  std::vector<std::string_view> cells_;
  std::vector<Field> fields_;  // Used for the columns that were set to lists.
  bool has_list_ = false;

  static constexpr size_t kMaxTextBytes = 48;
  // The current row uses the first text_count_.
  std::deque<std::array<char, kMaxTextBytes>> texts_;
  size_t text_count_ = 0;
};

}  // namespace psctl
