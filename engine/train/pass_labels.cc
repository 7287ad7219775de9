#include "engine/train/pass_labels.h"

#include <algorithm>
#include <cmath>

#include "engine/base/packing.h"
#include "engine/base/text.h"
#include "engine/input/data_profile.h"
#include "engine/model/loss.h"
#include "engine/model/objective.h"

namespace psctl {
namespace {

// Without a shuffle, the order within a pass matters too, so it is checked in this many segments.
constexpr size_t kSegments = 8;

constexpr uint64_t kMinRowsToCheck = 100;

// A label may be rare, so an empty column is an error only after this many rows, or an epoch.
constexpr uint64_t kRowsToFindLabel = 20'000;

constexpr const char* kWayPastCheck = "or to train all the same, set train.check_labels = false";

// An online job relies on the gate instead, and must survive an hour of bad data.
bool ChecksLabels(const Job& job) {
  return job.train.check_labels && !job.online && !(job.publish && job.publish->gate.uses_history);
}

// Logs in time order have bursts, as when one user likes a hundred items. A streak counts only if
// it is very unlikely at the label rate of the other rows, and long enough to undo what the model
// learnt from them.
bool IsSorted(const proto::LabelHistory& history, double rows_in_input) {
  constexpr double kLeastMissing = 50;
  constexpr double kLongStreak = 100'000;
  const auto streak = static_cast<double>(history.streak());
  const uint64_t others = history.rows() - history.streak();
  const uint64_t opposite =
      history.streak_is_positive() ? history.rows() - history.positives() : history.positives();
  return others >= kMinRowsToCheck && streak >= std::min(rows_in_input / 10, kLongStreak) &&
         streak * static_cast<double>(opposite) >= kLeastMissing * static_cast<double>(others);
}

proto::LabelHistory* HistoryOf(const Head& head, proto::Manifest* manifest) {
  for (proto::LabelHistory& history : *manifest->mutable_labels()) {
    if (history.head() == head.name) return &history;
  }
  proto::LabelHistory* added = manifest->add_labels();
  added->set_head(head.name);
  return added;
}

// Names the labels that a history counts as positive, or the others.
std::string NameOfSide(const Head& head, bool positive) {
  if (head.task == Head::Task::kBinary) return positive ? "positive" : "negative";
  return fmt::format("{} {:.6g}", positive ? "above" : "at most",
                     head.IsNumeric() ? head.scale().center : 0.5);
}

// Returns the number whose mean gives a head's base output.
double TermOfMean(const Head& head, double label) {
  if (head.link() == Head::Link::kIdentity) return -NumericGradient(head, 0, label);
  return head.link() == Head::Link::kLog ? label / head.scale().center : label;
}

// The gate cannot notice a column that has always been empty, so online jobs need this check too.
Status CheckHasLabel(const Job& job, size_t head, const proto::LabelHistory& history,
                     uint64_t least_rows) {
  const uint64_t rows = history.rows() + history.unlabelled();
  if (!job.train.check_labels || rows < least_rows || history.empty_cells() < rows) return {};
  return BadData("{}: {}, {}", job.data.train.place, EmptyLabelColumn(job, head, rows).message(),
                 kWayPastCheck);
}

}  // namespace

void PassLabels::Count::Add(const Count& other) {
  rows += other.rows;
  positives += other.positives;
  weight += other.weight;
  sum += other.sum;
  unlabelled += other.unlabelled;
  empty_cells += other.empty_cells;
}

Result<PassLabels> PassLabels::Of(const Job& job, const Pass& pass, Group& group) {
  const size_t heads = job.heads.size();
  const size_t segments = job.train.shuffle ? 1 : kSegments;
  std::vector<Count> own(segments * heads);
  for (size_t number = 0; number < pass.size(); ++number) {
    const auto [rows, row, unused] = pass.ByNumber(number);
    const size_t segment = segments > 1 ? pass.InputPosition(number) * segments / pass.total() : 0;
    for (size_t head = 0; head < heads; ++head) {
      const Head& spec = job.heads[head];
      Count& count = own[segment * heads + head];
      count.empty_cells += HasLabelCell(job, head, rows, row) ? 0 : 1;
      const std::optional<double> label = TrainingLabelOf(job, head, rows, row);
      if (!label) {
        ++count.unlabelled;
        continue;
      }
      const bool numeric = spec.IsNumeric();
      const double weight = numeric && spec.weight > 0
                                ? LossWeight(job, head, rows, row) / spec.weight
                                : ExampleWeight(job, rows, row);
      const bool positive = *label > (numeric ? spec.scale().center : 0.5);
      count.Add({1, positive ? 1U : 0U, weight, weight * TermOfMean(spec, *label)});
    }
  }
  std::string message;
  Pack(&message, own);
  PSCTL_ASSIGN(const Group::Messages messages, group.AllGather(message));
  PassLabels labels(job, pass.progress());
  labels.counts_.resize(own.size());
  for (std::string_view rest : messages) {
    PSCTL_TRY(Unpack(&rest, &own));
    for (size_t i = 0; i < own.size(); ++i) labels.counts_.at(i).Add(own[i]);
  }
  return labels;
}

PassLabels::Count PassLabels::Total(size_t head) const {
  Count total;
  for (size_t i = head; i < counts_.size(); i += job_->heads.size()) total.Add(counts_[i]);
  return total;
}

std::vector<float> PassLabels::BaseOutputs() const {
  std::vector<float> outputs;
  for (size_t head = 0; head < job_->heads.size(); ++head) {
    const Head& spec = job_->heads[head];
    const Count count = Total(head);
    // Smoothing with half a row of each label keeps the odds finite. A numeric head gets one row at
    // its center.
    const double half = count.weight > 0 ? count.weight / static_cast<double>(2 * count.rows) : 1;
    double output = 0;
    if (spec.link() == Head::Link::kIdentity) {
      output = count.sum / (count.weight + 2 * half);
    } else if (spec.link() == Head::Link::kLog) {
      output = std::log((count.sum + 2 * half) / (count.weight + 2 * half)) / LinkSlope(spec);
    } else {
      const double among = spec.given ? Total(*spec.given).sum : count.weight;
      output = std::log((count.sum + half) / (std::max(among - count.sum, 0.0) + half));
    }
    outputs.push_back(static_cast<float>(output));
  }
  return outputs;
}

Status PassLabels::AddTo(proto::Manifest* manifest) const {
  const size_t heads = job_->heads.size();
  for (size_t head = 0; head < heads; ++head) {
    proto::LabelHistory& history = *HistoryOf(job_->heads[head], manifest);
    const double rows_in_input =
        static_cast<double>(manifest->examples() -
                            std::min(manifest->examples(), history.unlabelled()) +
                            Total(head).rows) /
        (progress_ * static_cast<double>(job_->train.epochs));
    const auto check = [&]() -> Status {
      if (!ChecksLabels(*job_) || !IsSorted(history, rows_in_input)) return {};
      return BadData(
          "{}: the rows seem to be sorted by label {}: {} in a row are all {}, so the model would "
          "unlearn the others. Shuffle the files, {}; {}",
          job_->data.train.place, Quote(job_->heads[head].name), history.streak(),
          NameOfSide(job_->heads[head], history.streak_is_positive()),
          job_->train.shuffle ? "or raise train.pass_rows until one pass holds them all"
                              : "or leave train.shuffle on",
          kWayPastCheck);
    };
    for (size_t i = head; i < counts_.size(); i += heads) {
      const Count& count = counts_[i];
      history.set_unlabelled(history.unlabelled() + count.unlabelled);
      history.set_empty_cells(history.empty_cells() + count.empty_cells);
      if (count.rows == 0) continue;
      history.set_rows(history.rows() + count.rows);
      history.set_positives(history.positives() + count.positives);
      history.set_weight(history.weight() + count.weight);
      if (count.positives != (history.streak_is_positive() ? count.rows : 0)) {
        // The streak ends here, and the new rows may reveal that it was abnormal.
        PSCTL_TRY(check());
        history.set_streak(0);
        history.set_streak_is_positive(count.positives > 0);
      }
      if (count.positives % count.rows == 0) history.set_streak(history.streak() + count.rows);
      PSCTL_TRY(check());
    }
    PSCTL_TRY(CheckHasLabel(*job_, head, history, kRowsToFindLabel));
  }
  return {};
}

Status CheckLabelsTeach(const Job& job, const proto::Manifest& manifest) {
  // The manifest may also have the histories of heads that a migration dropped.
  std::vector<proto::LabelHistory> labels;
  for (size_t head = 0; head < job.heads.size(); ++head) {
    const auto found =
        std::find_if(manifest.labels().begin(), manifest.labels().end(),
                     [&](const auto& each) { return each.head() == job.heads[head].name; });
    if (found == manifest.labels().end()) return {};
    PSCTL_TRY(CheckHasLabel(job, head, *found, 1));
    labels.push_back(*found);
  }
  // A run that began under an earlier release has no label history for its first rows.
  if (!ChecksLabels(job) || labels[0].rows() + labels[0].unlabelled() < manifest.examples()) {
    return {};
  }
  // Soft labels may vary and all be small, so their history cannot show that they are constant.
  bool varies = false;
  for (size_t head = 0; head < labels.size(); ++head) {
    const proto::LabelHistory& history = labels[head];
    varies = varies || job.heads[head].task == Head::Task::kSoft ||
             (history.positives() > 0 && history.positives() < history.rows());
  }
  if (labels[0].rows() > 0 && labels[0].weight() == 0) {
    return BadData(
        "{}: every row has the weight 0, so none can teach anything; check data.weight, {}",
        job.data.train.place, kWayPastCheck);
  }
  if (labels[0].rows() < kMinRowsToCheck || varies) return {};
  if (job.heads[0].IsNumeric()) {
    return BadData(
        "{}: label {} is the same in all of {} rows, so none can teach anything; check the column, "
        "{}",
        job.data.train.place, Quote(labels[0].head()), labels[0].rows(), kWayPastCheck);
  }
  return BadData(
      "{}: label {} is {} in all of {} rows, so none can teach anything; check the column and the "
      "setting `positive`, {}",
      job.data.train.place, Quote(labels[0].head()),
      labels[0].positives() > 0 ? "positive" : "negative", labels[0].rows(), kWayPastCheck);
}

}  // namespace psctl
