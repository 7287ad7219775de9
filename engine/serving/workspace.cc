#include "engine/serving/workspace.h"

namespace psctl {
namespace {

// A workspace is not reused if its JSON parser or its rows have grown beyond this size.
constexpr size_t kMaxKeptBytes = 1 << 20;

}  // namespace

Status Workspace::AddRow(const SharedPart* part) {
  const DataSpec& data = model.job().data;
  const auto is_shared = [part](size_t i) { return part != nullptr && part->columns[i]; };
  for (size_t i = 0; part != nullptr && i < fields.columns().size(); ++i) {
    if (fields.IsGiven(i) && is_shared(i)) {
      return fields.Fault(i, "it is in shared too; give it in only one of the two places");
    }
  }
  for (size_t i = 0; data.IsTable() && i < fields.columns().size(); ++i) {
    if (fields.IsGiven(i) || is_shared(i) || data.optional_columns.contains(fields.columns()[i])) {
      continue;
    }
    return fields.Fault(i, fmt::format("it is missing{}; if it has no value, send null or \"\"",
                                       part != nullptr ? " here and in shared" : ""));
  }
  PSCTL_TRY(part != nullptr ? fields.AddCandidate(*part, &batch) : fields.AddRow(&batch));
  if (batch.keys.size() <= kMaxValues) return {};
  return BadData("the rows up to here have more than the limit of {} ids in a request", kMaxValues);
}

Result<Model::Scored> Workspace::Score() {
  Rows& slice = scorer_->batch();
  if (batch.count <= Scorer::kBatchRows && batch.keys.size() <= Scorer::kSliceKeys) {
    std::swap(batch, slice);
    auto scored = model.Score(*scorer_);
    std::swap(batch, slice);
    return scored;
  }
  std::shared_ptr<const Model::Version> version;
  predictions_.clear();
  for (size_t row = 0; row < batch.count;) {
    slice.Clear();
    while (row < batch.count && slice.count < Scorer::kBatchRows &&
           slice.keys.size() < Scorer::kSliceKeys) {
      slice.AddRow(batch, row++);
    }
    PSCTL_ASSIGN(const Model::Scored scored, model.Score(*scorer_));
    if (version != nullptr && version != scored.version) {
      // A delta went live between two slices, so start again.
      predictions_.clear();
      row = 0;
    } else {
      predictions_.insert(predictions_.end(), scored.predictions.begin(), scored.predictions.end());
    }
    version = scored.version;
  }
  return Model::Scored{predictions_, version};
}

IdCounts Workspace::TakeIdCounts() {
  IdCounts counts = scorer_->TakeIdCounts();
  AddIdCounts(ranker_.TakeIdCounts(), &counts);
  return counts;
}

bool Workspace::IsLarge() const {
  return parser.capacity() > kMaxKeptBytes || batch.bytes() > kMaxKeptBytes;
}

}  // namespace psctl
