#include "engine/train/early_stopping.h"

#include "engine/base/hash.h"
#include "engine/base/path.h"

namespace psctl {
namespace {

const char* NameOf(EarlyStopping::Metric metric) {
  return metric == EarlyStopping::Metric::kAuc ? "auc" : "logloss";
}

}  // namespace

Result<proto::EarlyStopping> ResumeRecord(const Job& job, const std::vector<DataFile>& eval,
                                          const proto::EarlyStopping& saved) {
  proto::EarlyStopping record;
  if (!job.train.early_stopping) return record;
  record.set_metric(NameOf(job.train.early_stopping->metric));
  for (const DataFile& file : eval) {
    record.set_files(Hash(BaseName(file.path), Mix(record.files() + file.bytes)));
  }
  if (saved.best_pass() == 0) return record;
  if (saved.metric() == record.metric() && saved.files() == record.files()) return saved;
  return InvalidArgument(
      "{} has changed since early stopping chose pass {}; score other files with psctl "
      "predict, train on without train.patience, or use --restart",
      saved.metric() != record.metric() ? "train.stop_metric" : job.data.eval.place,
      saved.best_pass());
}

Result<bool> Judge(const EarlyStopping& rule, const Report& report, proto::EarlyStopping* record) {
  const bool auc = rule.metric == EarlyStopping::Metric::kAuc;
  const std::optional<double> value = auc ? report.scores.auc : report.scores.logloss;
  if (!value) {
    return BadData("train.patience: the {} of data.eval is undefined; it needs both labels",
                   NameOf(rule.metric));
  }
  const bool best = record->best_pass() == 0 ||
                    (auc ? *value > record->best_value() : *value < record->best_value());
  record->set_judged_pass(report.pass);
  record->set_misses(best ? 0 : record->misses() + 1);
  if (best) {
    record->set_best_pass(report.pass);
    record->set_best_value(*value);
  }
  return best;
}

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest) {
  return job.train.early_stopping &&
         manifest.early_stopping().misses() >= job.train.early_stopping->patience;
}

}  // namespace psctl
