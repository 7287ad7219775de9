#include "engine/input/data_profile.h"

#include <algorithm>
#include <bit>

#include "engine/base/hash.h"
#include "engine/base/packing.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr size_t kFeatureSample = 1 << 15;
constexpr size_t kTableSample = 1 << 18;

}  // namespace

void DistinctCounter::Add(uint64_t value) {
  const uint64_t hash = Mix(value);
  if (std::countr_zero(hash) < level_ || sample_.Find(hash) != KeyNumbering::kAbsent) return;
  while (sample_.size() == room_) {
    if (room_ == capacity_) ++level_;
    room_ = std::min(capacity_, 4 * room_ + 16);
    const std::vector kept(sample_.keys().begin(), sample_.keys().end());
    sample_.Reset(room_);
    for (const uint64_t old : kept) {
      if (std::countr_zero(old) >= level_) sample_.Add(old);
    }
  }
  if (std::countr_zero(hash) >= level_) sample_.Add(hash);
}

std::optional<bool> DistinctCounter::Contains(uint64_t value) const {
  const uint64_t hash = Mix(value);
  if (std::countr_zero(hash) < level_) return std::nullopt;
  return room_ > 0 && sample_.Find(hash) != KeyNumbering::kAbsent;
}

bool DistinctCounter::IsApartFrom(const DistinctCounter& other) const {
  constexpr size_t kLeastEvidence = 10;
  size_t absent = 0;
  for (const uint64_t hash : sample_.keys()) {
    if (std::countr_zero(hash) < other.level_) continue;
    if (other.room_ == 0 || other.sample_.Find(hash) != KeyNumbering::kAbsent) return false;
    ++absent;
  }
  return absent >= kLeastEvidence;
}

Status EmptyLabelColumn(const Job& job, size_t head, uint64_t rows) {
  return BadData("column {}: the label is missing in all of {} rows; check the column and its name",
                 Quote(job.targets[job.heads[head].target].column), rows);
}

void DataProfile::Labels::Merge(const Labels& other) {
  cells += other.cells;
  rows += other.rows;
  sum += other.sum;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
}

DataProfile::DataProfile(const Job& job, Detail detail)
    : job_(job),
      detail_(detail),
      labels_(job.heads.size()),
      keys_(job.tables.size(), DistinctCounter(kTableSample)) {
  const DistinctCounter counter(kFeatureSample);
  for (const DenseFeature& feature : job.dense) {
    features_.push_back({feature.column, true, 0, 0, counter});
  }
  for (const Slot& slot : job.slots) {
    if (slot.sources[0].buckets == IdSource::Buckets::kFitted) break;
    features_.push_back({slot.name, false, 0, 0, counter});
  }
}

void DataProfile::Add(const Pass& pass, size_t max_rows) {
  skipped_ += pass.skipped();
  for (size_t i = 0; i < std::min(pass.size(), max_rows); ++i) {
    AddRow(pass.At(i).rows, pass.At(i).row);
  }
}

Result<DataProfile> DataProfile::OfAll(Group& group) const {
  std::string own;
  Pack(&own, rows_);
  for (const Labels& labels : labels_) Pack(&own, labels);
  for (const Feature& feature : features_) Pack(&own, feature.rows);
  PSCTL_ASSIGN(const Group::Messages messages, group.AllGather(own));
  DataProfile all(job_, Detail::kCoverage);
  all.skipped_ = skipped_;
  for (std::string_view rest : messages) {
    const auto add = [&rest](uint64_t* sum) {
      uint64_t more = 0;
      Status status = Unpack(&rest, &more);
      *sum += more;
      return status;
    };
    PSCTL_TRY(add(&all.rows_));
    for (Labels& labels : all.labels_) {
      Labels more;
      PSCTL_TRY(Unpack(&rest, &more));
      labels.Merge(more);
    }
    for (Feature& feature : all.features_) PSCTL_TRY(add(&feature.rows));
  }
  return all;
}

void DataProfile::AddRow(const Rows& rows, size_t row) {
  ++rows_;
  for (size_t head = 0; head < labels_.size(); ++head) {
    labels_[head].cells += HasLabelCell(job_, head, rows, row) ? 1 : 0;
    if (const std::optional<double> label = TrainingLabelOf(job_, head, rows, row)) {
      labels_[head].Merge({0, 1, *label, *label, *label});
    }
  }
  const bool distinct = detail_ == Detail::kDistinct;
  Feature* feature = features_.data();
  const float* number = rows.dense.data() + row * rows.dense_width;
  for (const DenseFeature& spec : job_.dense) {
    bool has_value = std::any_of(number, number + spec.width, [](float x) { return x != 0; });
    for (size_t i = 0; distinct && i < spec.width; ++i) {
      const double read = rows.numbers[number - rows.dense.data() + i];
      if (std::isnan(read)) continue;
      has_value = has_value || !job_.data.HasValues();
      feature->distinct.Add(std::bit_cast<uint64_t>(read));
      feature->min = std::min(feature->min, read);
      feature->max = std::max(feature->max, read);
    }
    feature->rows += has_value ? 1 : 0;
    number += spec.width;
    ++feature;
  }
  for (size_t slot = 0; feature != features_.data() + features_.size(); ++slot, ++feature) {
    const std::span<const uint64_t> keys = rows.Keys(row, slot);
    feature->rows += keys.empty() ? 0 : 1;
    feature->values += keys.size();
    for (size_t i = 0; distinct && i < keys.size(); ++i) {
      feature->distinct.Add(keys[i]);
      keys_[job_.slots[slot].table].Add(keys[i]);
    }
  }
}

Status DataProfile::CheckNotEmpty() const {
  const auto seen = [](const Feature& feature) { return feature.rows > 0; };
  if (rows_ == 0) {
    return BadData("the files hold no rows{}",
                   skipped_ > 0 ? fmt::format(" but {} bad ones", skipped_) : "");
  }
  if (std::any_of(features_.begin(), features_.end(), seen)) return {};
  return BadData(
      "no feature has a value in the first {} rows; check data.format, and the names of "
      "columns such as {}",
      rows_, Quote(features_[0].name));
}

Status DataProfile::CheckHasLabels() const {
  for (size_t head = 0; job_.train.check_labels && head < labels_.size(); ++head) {
    if (labels_[head].cells == 0) return EmptyLabelColumn(job_, head, rows_);
  }
  return {};
}

std::vector<std::string> DataProfile::Warnings() const {
  constexpr size_t kMaxNamed = 8;
  constexpr uint64_t kMinRowsToCheckLabels = 100;
  std::vector<std::string> warnings;
  std::vector<std::string> empty;
  for (const Feature& feature : features_) {
    if (feature.rows == 0) empty.push_back(Quote(feature.name));
  }
  if (const size_t count = empty.size(); count > 0) {
    empty.resize(std::min(count, kMaxNamed));
    warnings.push_back(
        fmt::format("no value in {} rows for {}{}", rows_, Join(empty, ", "),
                    count > kMaxNamed ? fmt::format(" and {} more", count - kMaxNamed) : ""));
  }
  for (size_t head = 0; head < labels_.size(); ++head) {
    const Labels& labels = labels_[head];
    const Head& spec = job_.heads[head];
    if (labels.cells == 0) {
      warnings.push_back(
          fmt::format("label {} is missing in all of {} rows", Quote(spec.name), rows_));
    } else if (labels.rows >= kMinRowsToCheckLabels && labels.min == labels.max) {
      const std::string value = spec.task != Head::Task::kBinary ? fmt::format("{}", labels.min)
                                : labels.min > 0                 ? "positive"
                                                                 : "negative";
      warnings.push_back(
          fmt::format("label {} is {} in all of {} rows", Quote(spec.name), value, labels.rows));
    } else if (spec.given && spec.task == Head::Task::kBinary) {
      const Labels& given = labels_[*spec.given];
      const double negatives = static_cast<double>(labels.rows) - labels.sum;
      if (labels.sum < kMinRowsToCheckLabels ||
          negatives > static_cast<double>(given.rows) - given.sum) {
        continue;
      }
      warnings.push_back(fmt::format(
          "label {} is never negative where {} is positive; if a blank means 0 there, save it as 0",
          Quote(spec.name), Quote(job_.heads[*spec.given].name)));
    }
  }
  for (size_t slot = 0; slot < job_.slots.size() && detail_ == Detail::kDistinct; ++slot) {
    const std::optional<size_t> target = job_.slots[slot].target;
    const auto ids_of = [this](size_t index) -> const DistinctCounter& {
      return features_[job_.dense.size() + index].distinct;
    };
    if (!target || !ids_of(slot).IsApartFrom(ids_of(*target))) continue;
    warnings.push_back(fmt::format("list {} shares no ids with its target {}",
                                   Quote(job_.slots[slot].name), Quote(job_.slots[*target].name)));
  }
  return warnings;
}

}  // namespace psctl
