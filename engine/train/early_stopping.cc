#include "engine/train/early_stopping.h"

#include "engine/base/hash.h"
#include "engine/base/path.h"

namespace psctl {
namespace {

const char* NameOf(EarlyStopping::Metric metric) {
  return metric == EarlyStopping::Metric::kAuc ? "auc" : "logloss";
}

// Identifies the rows that decide which model is best, so that a change to them is noticed.
uint64_t HashEvaluationRows(const Job& job, const Plan& plan) {
  const std::optional<DataSpec::Validation>& validation = job.data.validation;
  uint64_t hash =
      validation ? Hash(fmt::format("{} {}", validation->share, validation->from_end)) : 0;
  for (const DataFile& file : validation ? plan.train : plan.eval) {
    hash = Hash(BaseName(file.path), Mix(hash + file.bytes));
  }
  return hash;
}

}  // namespace

Result<proto::EarlyStopping> ResumeRecord(const Job& job, const Plan& plan,
                                          const proto::EarlyStopping& saved) {
  proto::EarlyStopping record;
  if (!job.train.early_stopping) return record;
  record.set_metric(NameOf(job.train.early_stopping->metric));
  record.set_files(HashEvaluationRows(job, plan));
  if (saved.best_pass() == 0) return record;
  if (saved.metric() == record.metric() && saved.files() == record.files()) return saved;
  return InvalidArgument(
      "{} has changed since early stopping chose pass {}; score other files with psctl "
      "eval, train on without train.patience, or use --restart",
      saved.metric() != record.metric() ? "train.stop_metric"
      : job.data.validation             ? "data.validation or data.train"
                                        : job.data.eval.place,
      saved.best_pass());
}

Result<bool> RecordEvaluation(const EarlyStopping& rule, const Report& report,
                              proto::EarlyStopping* record) {
  const bool auc = rule.metric == EarlyStopping::Metric::kAuc;
  const std::optional<double> value = auc ? report.scores.auc : report.scores.logloss;
  if (!value) {
    return BadData(
        "train.patience: the {} of the evaluation rows is undefined; it needs both labels",
        NameOf(rule.metric));
  }
  const bool best = record->best_pass() == 0 ||
                    (auc ? *value > record->best_value() : *value < record->best_value());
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
  return best.best_pass() > 0 && best.best_pass() != report.pass &&
         best.files() == HashEvaluationRows(job, plan) &&
         report.scores.auc.value_or(1) < best.best_value();
}

bool RecordEpoch(const Job& job, const Plan& plan, const Report& report,
                 proto::EarlyStopping* best) {
  if (!report.scores.auc || HadBetterEpoch(job, plan, report, *best)) return false;
  best->set_metric(NameOf(EarlyStopping::Metric::kAuc));
  best->set_files(HashEvaluationRows(job, plan));
  best->set_best_pass(report.pass);
  best->set_best_value(*report.scores.auc);
  return true;
}

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest) {
  return job.train.early_stopping &&
         manifest.early_stopping().misses() >= job.train.early_stopping->patience;
}

}  // namespace psctl
