#include "engine/train/early_stopping.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/base/path.h"

namespace psctl {
namespace {

std::string NameOfStopMetric(const Job& job) {
  const StopMetric metric = job.train.stop_metric;
  const std::string name = kStopMetricNames.at(static_cast<size_t>(metric));
  return RanksWithinUsers(metric) ? fmt::format("{}@{}", name, job.metrics.top_k) : name;
}

bool IsBetter(const Job& job, double value, double other) {
  const StopMetric metric = job.train.stop_metric;
  return metric == StopMetric::kAuc || RanksWithinUsers(metric) ? value > other : value < other;
}

// Identifies the rows that decide which model is best, so that a change to them is noticed.
uint64_t HashEvaluationRows(const Job& job, const Plan& plan) {
  const std::optional<DataSpec::Validation>& validation = job.data.validation;
  uint64_t hash =
      validation ? Hash(fmt::format("{} {}", validation->share, validation->from_end)) : 0;
  for (const DataFile& file : validation ? plan.train : plan.eval) {
    hash = Hash(BaseName(file.path), Mix(hash + file.bytes));
  }
  if (RanksWithinUsers(job.train.stop_metric) && job.metrics.user) {
    hash = Hash(job.texts[*job.metrics.user], hash);
  }
  return hash;
}

bool IsComparable(const Job& job, const Plan& plan, const proto::EarlyStopping& record) {
  return record.metric() == NameOfStopMetric(job) &&
         record.files() == HashEvaluationRows(job, plan);
}

proto::EarlyStopping NewRecord(const Job& job, const Plan& plan) {
  proto::EarlyStopping record;
  record.set_metric(NameOfStopMetric(job));
  record.set_files(HashEvaluationRows(job, plan));
  return record;
}

}  // namespace

std::optional<double> StopValue(const Job& job, const Report& report) {
  const GroupRanking ranking = report.ranking.value_or(GroupRanking());
  switch (job.train.stop_metric) {
    case StopMetric::kAuc:
      return report.scores.auc;
    case StopMetric::kLogloss:
      return report.scores.logloss;
    case StopMetric::kNe:
      return report.scores.ne;
    case StopMetric::kRmse:
      return report.scores.rmse;
    case StopMetric::kMae:
      return report.scores.mae;
    case StopMetric::kLoss:
      return report.scores.loss;
    case StopMetric::kNdcg:
      return ranking.ndcg;
    case StopMetric::kHitRate:
      return ranking.hit_rate;
  }
  return std::nullopt;
}

Result<proto::EarlyStopping> ResumeRecord(const Job& job, const Plan& plan,
                                          const proto::EarlyStopping& saved) {
  if (!job.train.patience) return proto::EarlyStopping();
  const proto::EarlyStopping record = NewRecord(job, plan);
  if (saved.best_pass() == 0) return record;
  if (IsComparable(job, plan, saved)) return saved;
  return InvalidArgument(
      "{}{} has changed since early stopping chose pass {}; score other files with psctl "
      "eval, train on without train.patience, or use --restart",
      saved.metric() != record.metric() ? "train.stop_metric"
      : job.data.validation             ? "data.validation or data.train"
                                        : job.data.eval.place,
      RanksWithinUsers(job.train.stop_metric) ? ", metrics.user or metrics.top_k" : "",
      saved.best_pass());
}

Result<bool> RecordEvaluation(const Job& job, const Report& report, proto::EarlyStopping* record) {
  const std::optional<double> value = StopValue(job, report);
  if (!value) {
    return BadData("train.{}: the {} of the evaluation rows is undefined; it needs {}",
                   job.train.patience ? "patience" : "plateau", NameOfStopMetric(job),
                   RanksWithinUsers(job.train.stop_metric) ? "a user whose labels differ"
                   : job.heads[0].IsNumeric()              ? "a row with a label and a weight"
                                                           : "both labels");
  }
  const bool best = record->best_pass() == 0 || IsBetter(job, *value, record->best_value());
  record->set_evaluated_pass(report.pass);
  record->set_misses(best ? 0 : record->misses() + 1);
  if (best) {
    record->set_best_pass(report.pass);
    record->set_best_value(*value);
  }
  return best;
}

bool HadBetterEpoch(const Job& job, const Plan& plan, const Report& report,
                    const proto::EarlyStopping& best) {
  const std::optional<double> value = StopValue(job, report);
  return best.best_pass() > 0 && best.best_pass() != report.pass && IsComparable(job, plan, best) &&
         value && IsBetter(job, best.best_value(), *value);
}

bool RecordEpoch(const Job& job, const Plan& plan, const Report& report,
                 proto::EarlyStopping* best) {
  const std::optional<double> value = StopValue(job, report);
  if (!value || HadBetterEpoch(job, plan, report, *best)) return false;
  *best = NewRecord(job, plan);
  best->set_best_pass(report.pass);
  best->set_best_value(*value);
  return true;
}

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest) {
  return job.train.patience && manifest.early_stopping().misses() >= *job.train.patience;
}

Result<bool> RecordPlateau(const Job& job, const Plan& plan, const Report& report,
                           proto::Plateau* record) {
  constexpr double kLeastScale = 1e-6;
  if (!job.train.plateau) return false;
  proto::EarlyStopping* best = record->mutable_best();
  if (!IsComparable(job, plan, *best)) *best = NewRecord(job, plan);
  PSCTL_TRY(RecordEvaluation(job, report, best).status());
  const double scale = record->scale() > 0 ? record->scale() : 1;
  if (best->misses() < job.train.plateau->patience || scale <= kLeastScale) return false;
  best->clear_misses();
  record->set_scale(std::max(scale * job.train.plateau->factor, kLeastScale));
  return true;
}

double PlateauScale(const Job& job, const proto::Manifest& manifest) {
  return job.train.plateau && manifest.plateau().scale() > 0 ? manifest.plateau().scale() : 1;
}

}  // namespace psctl
