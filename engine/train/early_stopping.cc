#include "engine/train/early_stopping.h"

namespace psctl {
namespace {

const char* NameOf(EarlyStopping::Metric metric) {
  return metric == EarlyStopping::Metric::kAuc ? "auc" : "logloss";
}

}  // namespace

void AdoptRecord(const Job& job, const proto::Manifest& saved, proto::Manifest* manifest) {
  const std::optional<EarlyStopping>& rule = job.train.early_stopping;
  if (rule && saved.early_stopping().metric() == NameOf(rule->metric)) {
    *manifest->mutable_early_stopping() = saved.early_stopping();
  }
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
  record->set_metric(NameOf(rule.metric));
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
