#include "engine/formats/typed_rows.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {
namespace {

Status Unreadable(const TypedColumn& column, const std::vector<TypedColumn>& all) {
  const auto is_field = [&](const TypedColumn& other) {
    return other.readable && other.name.starts_with(column.name + ".");
  };
  const auto field = std::ranges::find_if(all, is_field);
  return BadData("column {} has the type {}, which psctl cannot use{}", Quote(column.name),
                 Printable(column.type),
                 field != all.end() ? "; name its fields, such as " + Quote(field->name) : "");
}

}  // namespace

Status TypedRows::FindColumns(const std::vector<TypedColumn>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const TypedColumn& column : all) names.push_back(column.name);
  PSCTL_ASSIGN(const std::vector<size_t> positions, MatchColumns(names, wanted_));
  for (const size_t position : positions) {
    const bool absent = position == ColumnLayout::kAbsent;
    if (!absent && !all[position].readable) return Unreadable(all[position], all);
    sources_.push_back(absent ? position : read_columns_.size());
    if (!absent) read_columns_.push_back(position);
  }
  return {};
}

void TypedRows::SetBatch(std::span<const ColumnValues> batch, size_t count) {
  defaults_.resize(sources_.size());
  columns_.clear();
  for (size_t column = 0; column < sources_.size(); ++column) {
    if (sources_[column] != ColumnLayout::kAbsent) {
      columns_.push_back(&batch[sources_[column]]);
      continue;
    }
    defaults_[column].items = {std::string_view(wanted_.defaults[column])};
    defaults_[column].indexes.resize(count);
    columns_.push_back(&defaults_[column]);
  }
  features_.SetBatch(columns_, count);
}

Status TypedRows::Add(size_t row, Rows* rows) {
  if (features_.Add(row, rows)) return {};
  fields_.Clear();
  for (size_t column = 0; column < columns_.size(); ++column) {
    const ColumnValues& values = *columns_[column];
    if (values.list_ends.empty()) {
      PSCTL_TRY(fields_.SetCell(column, values.At(row)));
      continue;
    }
    const size_t begin = row > 0 ? values.list_ends[row - 1] : 0;
    PSCTL_TRY(fields_.SetList(
        column, std::span(values.items).subspan(begin, values.list_ends[row] - begin)));
  }
  return fields_.AddRow(rows);
}

}  // namespace psctl
