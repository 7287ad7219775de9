#include "engine/saved_model/selection.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"

namespace psctl {

Status Selection::Select(const psctl_rows& rows) {
  selected_.resize(rows.count);
  PSCTL_TRY(accessor_.Select(rows, PSCTL_EXPORT_BASE, selected_.data()));
  wanted_.assign(rows.count, 1);
  if (!min_score_) return {};
  std::vector<double> scores(rows.count);
  PSCTL_TRY(accessor_.Score(rows, scores.data()));
  for (size_t i = 0; i < rows.count; ++i) {
    if (scores[i] < *min_score_) wanted_[i] = 0;
  }
  return {};
}

Status Selection::Add(const psctl_rows& rows) {
  PSCTL_TRY(Select(rows));
  const size_t width = accessor_.layout().pull_width();
  pulled_.resize(rows.count * width);
  PSCTL_TRY(accessor_.Pull(rows, pulled_.data()));
  if (!AllFinite(pulled_)) return Diverged("the accessor pulls a value that is not finite");
  for (size_t i = 0; i < rows.count; ++i) {
    const std::span<const float> row(&pulled_[i * width], width);
    if (selected_[i] == 0) {
      lost_values_ |= std::any_of(row.begin(), row.end(), [](float x) { return x != 0; });
      continue;
    }
    entries_.push_back({rows.keys[i], values_.size(), wanted_[i]});
    AppendAll(row, &values_);
  }
  return {};
}

void Selection::Take(ShardRows* rows, std::vector<uint8_t>* wanted) {
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& a, const Entry& b) { return a.key < b.key; });
  rows->Reset(accessor_.layout().pull_width());
  wanted->clear();
  for (const Entry& entry : entries_) {
    rows->Add(entry.key, {&values_[entry.offset], rows->width});
    wanted->push_back(entry.wanted);
  }
  entries_.clear();
  values_.clear();
}

}  // namespace psctl
