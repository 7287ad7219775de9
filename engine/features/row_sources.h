// The three forms in which RowBuilder gets a row. Each has a ForEach, which visits the values of
// one column as tokens.
#pragma once

#include <optional>

#include "engine/base/text.h"
#include "engine/features/list_cell.h"
#include "engine/features/row_builder.h"

namespace psctl::row_sources {

// How a cell is split into values. A cell written as a list is parsed as a list; any other cell is
// split at the separator, unless that is empty. nullopt means that the cell is never split.
using Separator = std::optional<std::string_view>;

template <typename Visit>
Status ForEachInCell(std::string_view cell, Separator separator, const CellValues& values,
                     Visit& visit) {
  if (!separator) return visit(Token{cell, {}});
  if (ListCell::MayBe(cell) && values.data().canonical && !values.IsMissing(cell)) {
    ListCell list;
    PSCTL_ASSIGN(const bool is_list,
                 list.Parse(cell, *separator, values.data().decimal.value_or('.')));
    for (size_t i = 0; is_list && i < list.items().size(); ++i) {
      PSCTL_TRY(visit(Token{list.items()[i], {}}));
    }
    if (is_list) return {};
  }
  if (values.IsMissing(cell)) return {};
  for (size_t end = 0; !separator->empty() && (end = cell.find(*separator)) != kNowhere;) {
    PSCTL_TRY(visit(Token{Trim(cell.substr(0, end)), {}}));
    cell = Trim(cell.substr(end + separator->size()));
  }
  return visit(Token{cell, {}});
}

// A table row given as cells. Any lists are written inside a cell's text.
struct Cells {
  template <typename Visit>
  Status ForEach(size_t column, Separator separator, const CellValues& values, Visit visit) const {
    return ForEachInCell(At(column), separator, values, visit);
  }

  std::string_view Untrimmed(size_t column) const { return cells[positions[column]]; }
  [[gnu::always_inline]] std::string_view At(size_t column) const {
    return Trim(Untrimmed(column));
  }

  std::span<const std::string_view> cells;
  std::span<const size_t> positions;
};

struct Tokens {
  template <typename Visit>
  Status ForEach(size_t column, Separator /*separator*/, const CellValues& /*values*/,
                 Visit visit) const {
    for (const Token& token : tokens[column]) PSCTL_TRY(visit(token));
    return {};
  }

  std::span<const std::vector<Token>> tokens;
};

struct Fields {
  template <typename Visit>
  Status ForEach(size_t column, Separator separator, const CellValues& values, Visit visit) const {
    const Field& field = fields[column];
    if (field.is_cell) return ForEachInCell(field.tokens[0].text, separator, values, visit);
    for (const Token& token : field.tokens) PSCTL_TRY(visit(token));
    return {};
  }

  std::span<const Field> fields;
};

}  // namespace psctl::row_sources
