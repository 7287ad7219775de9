#include "engine/migrate/row_scale.h"

#include <algorithm>
#include <cmath>

#include "engine/plugin/state_fields.h"

namespace psctl {
namespace {

// Layers that read the rows get the inverse factor. Beyond this limit, they could not keep
// training.
constexpr float kMaxRowFactor = 64;

bool ShowsItsWeights(const TableSpec& table) {
  const auto floating = [&table](const char* name) {
    const RowField* field = table.accessor->layout().Find(name);
    return field != nullptr && field->is_floating();
  };
  return floating("weight") && (table.dim == 0 || floating("vector")) &&
         StateFields::Of(*table.accessor).has_value();
}

Status MultiplyField(const RowField* field, float factor, const psctl_rows& rows) {
  for (size_t row = 0; field != nullptr && row < rows.count; ++row) {
    void* part = field->in_tail() ? rows.tails[row] : rows.heads[row];
    for (size_t i = 0; part != nullptr && i < field->count; ++i) {
      const double value =
          std::visit([](auto x) { return static_cast<double>(x); }, ReadField(*field, part, i));
      if (!WriteField(*field, part, i, value * factor)) {
        return Failed("the field \"{}\" cannot hold {}", field->name, value * factor);
      }
    }
  }
  return {};
}

}  // namespace

std::optional<RowScale> RowScale::For(const Job& job, float scale) {
  // NetTransfer can undo the factors only in nets whose first layers are linear in the rows.
  const auto is_among = [](const Phase& phase, std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, phase.model.type) > 0;
  };
  bool pairs = false;
  for (const Phase& phase : job.phases) {
    if (!is_among(phase, {"lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2"})) return std::nullopt;
    pairs |= is_among(phase, {"fm", "deepfm"});
  }
  const bool moderate = std::abs(scale) >= 1 / kMaxRowFactor && std::abs(scale) <= kMaxRowFactor;
  if (!moderate || (pairs && scale < 0) || !std::ranges::all_of(job.tables, ShowsItsWeights)) {
    return std::nullopt;
  }
  return RowScale{scale, pairs ? std::sqrt(scale) : 1};
}

Status RowScale::Apply(SparseTable* table) const {
  const std::optional<StateFields> fields = StateFields::Of(table->accessor());
  if (!changes_rows() || !fields) return {};
  std::vector<float> fresh(fields->width());
  fields->Init(fresh.data());
  TableSweep sweep = table->BeginRewrite([&](const psctl_rows& rows, uint8_t* /*keep*/) {
    for (size_t i = 0; i < rows.count; ++i) fields->Write(rows, i, fresh.data());
    PSCTL_TRY(MultiplyField(table->layout().Find("weight"), scalar, rows));
    return MultiplyField(table->layout().Find("vector"), vector, rows);
  });
  return sweep.Complete();
}

}  // namespace psctl
