#include "engine/train/pass_labels.h"

#include <algorithm>
#include <cmath>

#include "engine/base/packing.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Without a shuffle, the order within a pass matters too, so it is checked in this many segments.
constexpr size_t kSegments = 8;

constexpr uint64_t kMinRowsToCheck = 100;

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

}  // namespace

void PassLabels::Count::Add(const Count& other) {
  rows += other.rows;
  positives += other.positives;
  weight += other.weight;
  positive_weight += other.positive_weight;
}

Result<PassLabels> PassLabels::Of(const Job& job, const Pass& pass, Group& group) {
  const size_t heads = job.heads.size();
  const size_t segments = job.train.shuffle ? 1 : kSegments;
  std::vector<Count> own(segments * heads);
  for (size_t number = 0; number < pass.size(); ++number) {
    const auto [rows, row, unused] = pass.ByNumber(number);
    const size_t segment = segments > 1 ? pass.InputPosition(number) * segments / pass.total() : 0;
    const double weight = ExampleWeight(job, rows, row);
    for (size_t head = 0; head < heads; ++head) {
      const bool positive = IsPositive(job, head, rows, row);
      own[segment * heads + head].Add({1, positive ? 1U : 0U, weight, positive ? weight : 0});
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

std::vector<float> PassLabels::BaseLogits() const {
  std::vector<float> logits;
  for (size_t head = 0; head < job_->heads.size(); ++head) {
    const Count count = Total(head);
    const std::optional<size_t> given = job_->heads[head].given;
    const double among = given ? Total(*given).positive_weight : count.weight;
    // Smoothing with half a row of each label keeps the odds finite.
    const double half = count.weight > 0 ? count.weight / static_cast<double>(2 * count.rows) : 1;
    logits.push_back(static_cast<float>(std::log(
        (count.positive_weight + half) / (std::max(among - count.positive_weight, 0.0) + half))));
  }
  return logits;
}

Status PassLabels::AddTo(proto::Manifest* manifest) const {
  const size_t heads = job_->heads.size();
  for (size_t head = 0; head < heads; ++head) {
    proto::LabelHistory& history = *HistoryOf(job_->heads[head], manifest);
    const double rows_in_input = static_cast<double>(manifest->examples() + Total(head).rows) /
                                 (progress_ * static_cast<double>(job_->train.epochs));
    const auto check = [&]() -> Status {
      if (!ChecksLabels(*job_) || !IsSorted(history, rows_in_input)) return {};
      return BadData(
          "{}: the rows seem to be sorted by label {}: {} in a row are all {}, so the model would "
          "unlearn the others. Shuffle the files, {}; {}",
          job_->data.train.place, Quote(job_->heads[head].name), history.streak(),
          history.streak_is_positive() ? "positive" : "negative",
          job_->train.shuffle ? "or raise train.pass_rows until one pass holds them all"
                              : "or leave train.shuffle on",
          kWayPastCheck);
    };
    for (size_t i = head; i < counts_.size(); i += heads) {
      const Count& count = counts_[i];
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
  }
  return {};
}

Status CheckLabelsTeach(const Job& job, const proto::Manifest& manifest) {
  // A run that began under an earlier release has no label history for its first rows.
  const auto& labels = manifest.labels();
  if (!ChecksLabels(job) || labels.empty() || labels[0].rows() < manifest.examples()) return {};
  const auto varies = [](const proto::LabelHistory& history) {
    return history.positives() > 0 && history.positives() < history.rows();
  };
  if (labels[0].rows() > 0 && labels[0].weight() == 0) {
    return BadData(
        "{}: every row has the weight 0, so none can teach anything; check data.weight, {}",
        job.data.train.place, kWayPastCheck);
  }
  if (labels[0].rows() < kMinRowsToCheck || std::ranges::any_of(labels, varies)) return {};
  return BadData(
      "{}: label {} is {} in all of {} rows, so none can teach anything; check the column and the "
      "setting `positive`, {}",
      job.data.train.place, Quote(labels[0].head()),
      labels[0].positives() > 0 ? "positive" : "negative", labels[0].rows(), kWayPastCheck);
}

}  // namespace psctl
