#include "engine/publish/gate.h"

#include <algorithm>
#include <cmath>

#include "engine/base/text.h"

namespace psctl {
namespace {

// A fault must be this many standard deviations from the mean, so that noise never causes one. It
// must also be large in absolute terms, because in a big pass even a small change is significant.
constexpr double kFaultDeviations = 6;
constexpr double kFaultOddsRatio = 1.5;
constexpr double kFaultSpreads = 0.25;  // For the mean of a numeric label.
constexpr double kLeastCoverageOfUsual = 0.5;
constexpr double kLeastKnownOfUsual = 1.0 / 3;
constexpr double kFaultExcessLoss = 0.05;

// A healthy model that is surprised by a pass, and then learns it, stays below this excess loss.
constexpr double kRuinedExcessLoss = 0.25;

// A pass with only positives is a fault on weaker evidence: either threshold is enough.
constexpr double kAllPositiveDeviations = 4;
constexpr double kAllPositiveMissingNegatives = 64;

// A label rate this many deviations from the mean explains a high loss by itself. The check of the
// label rate then decides whether the pass is faulty.
constexpr double kRateExplainsLossDeviations = 3;

// A migrated model has caught up once its loss is within this many standard errors of the usual.
constexpr double kCaughtUpErrors = 2;

constexpr std::string_view kKnownPrefix = "known ";

// How many passes the history remembers. Two days are enough to show the daily cycle.
double MemoryOf(const Job& job) {
  constexpr int64_t kLeastPasses = 96;
  const int64_t two_days = job.online ? 2 * kDayMinutes / job.online->pass_minutes : 0;
  return static_cast<double>(std::max(kLeastPasses, two_days));
}

double Ratio(PassProfile::Share share) {
  return static_cast<double>(share.part) / static_cast<double>(share.whole);
}

double LossOfConstant(double constant, double rate) {
  constexpr double kLeast = 1e-6;
  constant = std::clamp(constant, kLeast, 1 - kLeast);
  return -rate * std::log(constant) - (1 - rate) * std::log1p(-constant);
}

// A label is expected to vary by its spread, even in a pass where it happens not to.
Observation ObserveMean(const Moments& labels) {
  return {labels.mean, std::max(labels.variance(), 1.0) / labels.weight,
          Observation::WeightOf(static_cast<uint64_t>(labels.weight))};
}

Observation ObserveLabels(const Job& job, const PassProfile& profile, size_t head) {
  return job.heads[head].IsNumeric() ? ObserveMean(profile.labels[head])
                                     : Observation::OfShare(profile.Positives(head));
}

// Compares a model's loss with that of a constant: the usual rate, or a numeric label's center.
struct LossComparison {
  // Returns nullopt if there is nothing to compare. A numeric head does not use `usual_rate`.
  static std::optional<LossComparison> Of(const Scores& scores, double usual_rate) {
    const auto rows = static_cast<double>(scores.examples);
    if (scores.loss && scores.baseline) {
      // With the larger loss as the unit, an outlier that inflates both cannot make a fault.
      const double unit = std::max(*scores.loss, scores.baseline->loss);
      if (unit <= 0) return std::nullopt;
      return {{*scores.loss, scores.baseline->loss, unit, rows, scores.baseline->variance}};
    }
    if (!scores.logloss || usual_rate <= 0 || usual_rate >= 1) return std::nullopt;
    return {{*scores.logloss, LossOfConstant(usual_rate, scores.actual_mean.value_or(0)),
             LossOfConstant(usual_rate, usual_rate), rows, std::nullopt}};
  }

  // The loss above the constant's, in units of the constant's usual loss. It is negative for a
  // useful model.
  double excess() const { return (loss - constant_loss) / unit; }

  Observation Observe(double usual_excess) const {
    if (variance) return {excess(), *variance / (unit * unit * rows)};
    // A row's difference in loss is a log likelihood ratio, whose variance is about twice its mean.
    return {excess(), 2 * (std::abs(excess()) + std::abs(usual_excess)) / (unit * rows)};
  }

  // Whether the model is worse than the constant by more than sampling noise explains.
  bool IsClearlyWorse() const {
    return excess() >= std::max(kFaultExcessLoss, kFaultDeviations * std::sqrt(Observe(0).noise));
  }

  std::string Describe(const Head& head) const {
    if (head.IsNumeric()) {
      return fmt::format("a loss of {:.4g} for {}, where a constant has {:.4g}", loss,
                         Quote(head.name), constant_loss);
    }
    return fmt::format("a log loss of {:.4f} for {}, where a constant has {:.4f}", loss,
                       Quote(head.name), constant_loss);
  }

  double loss;
  double constant_loss;
  double unit;
  double rows;
  std::optional<double> variance;  // As in Baseline, if it has been measured.
};

void CheckBound(const char* name, std::optional<double> value, std::optional<double> bound,
                bool is_max, std::vector<std::string>* faults) {
  if (!bound || (value && (is_max ? *value <= *bound : *value >= *bound))) return;
  // An error is in the label's unit, and so may be of any size.
  const char* form = std::string_view(name) == "rmse" ? "{:.6g}, {}" : "{:.4f}, {}";
  faults->push_back(
      fmt::format("{} {} publish.{}_{} = {}", name,
                  value ? fmt::format(fmt::runtime(form), *value, is_max ? "above" : "below")
                        : "undefined, against",
                  is_max ? "max" : "min", name, *bound));
}

std::vector<std::string> CheckBounds(const GateSpec& gate, const Scores& scores) {
  std::vector<std::string> faults;
  if (scores.examples < gate.min_rows.value_or(0)) {
    faults.push_back(
        fmt::format("{} rows, below publish.min_rows = {}", scores.examples, *gate.min_rows));
  }
  if (scores.examples == 0) return faults;
  CheckBound("auc", scores.auc, gate.min_auc, false, &faults);
  CheckBound("copc", scores.copc, gate.min_copc, false, &faults);
  CheckBound("copc", scores.copc, gate.max_copc, true, &faults);
  CheckBound("rmse", scores.rmse, gate.max_rmse, true, &faults);
  return faults;
}

}  // namespace

Gate::Gate(const Job& job, proto::GateHistory* history)
    : job_(job), spec_(job.publish->gate), history_(history) {
  for (GateSeries& series : *history->mutable_series()) by_name_[series.name()] = &series;
}

size_t Gate::RowsToScreen(const Job& job) {
  return job.publish->gate.min_auc ? SIZE_MAX : kRowsToCheck;
}

void Gate::NoteMigration(const Job& job, proto::GateHistory* history) {
  // A feature may have kept its name and lost its rows.
  auto& series = *history->mutable_series();
  series.erase(
      std::remove_if(series.begin(), series.end(),
                     [](const auto& each) { return each.name().starts_with(kKnownPrefix); }),
      series.end());
  history->set_model_is_sound(false);
  history->set_catch_up_passes(job.publish ? job.publish->gate.accept_after_passes : 0);
}

GateSeries* Gate::SeriesOf(const std::string& name) {
  GateSeries*& series = by_name_[name];
  if (series == nullptr) {
    series = history_->add_series();
    series->set_name(name);
  }
  return series;
}

// A head that is migrated to another link starts new series.
GateSeries* Gate::SeriesOf(const char* measure, const Head& head) {
  if (!head.IsNumeric()) return SeriesOf(fmt::format("{} {}", measure, head.name));
  return SeriesOf(fmt::format("{} {} of {}, {}", measure, head.name,
                              job_.targets[head.target].column, head.link_name()));
}

Gate::Finding Gate::ScreenMean(const Head& head, const Moments& labels, bool labels_vary) {
  const Observation observation = ObserveMean(labels);
  Finding finding = {SeriesOf("label", head), observation};
  const LabelScale scale = head.scale();
  const double mean = scale.center + scale.spread * labels.mean;
  const double usual = scale.center + scale.spread * finding.series->mean();
  // A label that is mostly 0 has a spread far above its mean.
  const bool is_far = std::abs(mean - usual) >= kFaultSpreads * scale.spread ||
                      (head.link() == Head::Link::kLog &&
                       std::max(mean, usual) >= kFaultOddsRatio * std::min(mean, usual));
  if (!is_far || std::abs(Deviation(*finding.series, observation)) < kFaultDeviations) {
    return finding;
  }
  finding.fault = fmt::format("a mean for label {} that is {} the usual {:.6g}", Quote(head.name),
                              mean > usual ? "far above" : "far below", usual);
  finding.may_last = labels_vary;
  return finding;
}

Gate::Finding Gate::ScreenRate(const Head& head, PassProfile::Share share) {
  const std::string& name = head.name;
  const Observation observation = Observation::OfShare(share);
  Finding finding = {SeriesOf("label", head), observation};
  const double rate = Ratio(share);
  const double usual = UsualShare(*finding.series);
  const double deviation = Deviation(*finding.series, observation);
  const double odds = rate * (1 - usual);
  const double usual_odds = usual * (1 - rate);
  const bool is_far = std::abs(deviation) >= kFaultDeviations &&
                      std::max(odds, usual_odds) >= kFaultOddsRatio * std::min(odds, usual_odds);
  const bool is_all_positive =
      share.part == share.whole &&
      (deviation >= kAllPositiveDeviations ||
       (1 - usual) * static_cast<double>(share.whole) >= kAllPositiveMissingNegatives);
  if (!is_far && !is_all_positive) return finding;
  finding.fault = fmt::format("a rate of {:.3g} for label {}", rate, Quote(name));
  if (finding.series->count() > 0) finding.fault += fmt::format(", where {:.3g} is usual", usual);
  finding.may_last = share.part > 0 && share.part < share.whole;
  return finding;
}

// Only a drop is a fault. A feature that gains values does not invalidate what the model has
// learnt.
std::optional<Gate::Finding> Gate::ScreenShare(const std::string& series, PassProfile::Share share,
                                               double least_of_usual, const std::string& what) {
  if (share.whole == 0) return std::nullopt;
  const Observation observation = Observation::OfShare(share);
  Finding finding = {SeriesOf(series), observation};
  const double usual = UsualShare(*finding.series);
  if (Deviation(*finding.series, observation) <= -kFaultDeviations &&
      Ratio(share) < least_of_usual * usual) {
    finding.fault =
        fmt::format("{:.0f}% of {}, where {:.0f}% is usual", 100 * Ratio(share), what, 100 * usual);
  }
  return finding;
}

void Gate::ScreenLabels(const PassProfile& profile, std::vector<Finding>* findings) {
  for (size_t i = 0; i < job_.heads.size(); ++i) {
    const Head& head = job_.heads[i];
    if (profile.labels[i].weight > 0) {
      // R^2 is undefined if every label is the same.
      findings->push_back(
          head.IsNumeric() ? ScreenMean(head, profile.labels[i], profile.scores[i].r2.has_value())
                           : ScreenRate(head, profile.Positives(i)));
    }
    if (!job_.targets[head.target].may_be_missing) continue;
    std::optional<Finding> finding =
        ScreenShare("labelled " + head.name, profile.labelled[i], kLeastCoverageOfUsual,
                    "rows with label " + Quote(head.name));
    if (finding) findings->push_back(std::move(*finding));
  }
}

void Gate::ScreenFeatures(const PassProfile& profile, std::vector<Finding>* findings) {
  // A column may be in several features.
  std::map<std::string, size_t> uses;
  const auto unique = [&uses](const std::string& name) {
    const size_t use = ++uses[name];
    return use == 1 ? name : fmt::format("{} #{}", name, use);
  };
  const auto add = [findings](std::optional<Finding> finding) {
    if (finding) findings->push_back(std::move(*finding));
  };
  for (size_t i = 0; i < job_.dense.size(); ++i) {
    const std::string& name = job_.dense[i].column;
    add(ScreenShare(unique("varying " + name), profile.varying[i], kLeastCoverageOfUsual,
                    fmt::format("rows differing from the one before in {}", Quote(name))));
  }
  for (size_t i = 0; i < job_.slots.size(); ++i) {
    const std::string& name = job_.slots[i].name;
    add(ScreenShare(unique("covered " + name), profile.covered[i], kLeastCoverageOfUsual,
                    "rows with a value for " + Quote(name)));
    const std::string series = unique(std::string(kKnownPrefix) + name);
    // An empty table knows no ids, which says nothing about the data.
    if (profile.known[i].part == 0 && SeriesOf(series)->count() == 0) continue;
    // A single new id in every row is normal for a feature such as a date or an hour.
    const double least = profile.has_several_new_ids[i] != 0 ? kLeastKnownOfUsual : 0;
    add(ScreenShare(series, profile.known[i], least,
                    fmt::format("the ids of {} known to the model", Quote(name))));
  }
}

// Bad scores count against the pass only if the model was healthy just before it.
void Gate::ScreenScores(const PassProfile& profile, std::vector<Finding>* findings) {
  bool caught_up = true;
  for (size_t head = 0; head < job_.heads.size(); ++head) {
    const Scores& scores = profile.scores[head];
    if (!scores.actual_mean) continue;
    const Head& spec = job_.heads[head];
    GateSeries* rate = SeriesOf("rate", spec);
    findings->push_back(
        {rate, Observation{*scores.actual_mean, 0, Observation::WeightOf(scores.examples)}});
    const std::optional<LossComparison> compared = LossComparison::Of(scores, rate->mean());
    if (!compared) continue;

    GateSeries* loss = SeriesOf("loss", spec);
    const LossComparison& comparison = *compared;
    Finding finding = {loss, comparison.Observe(loss->mean())};
    const double deviation = Deviation(*loss, *finding.observation);
    caught_up =
        caught_up && (loss->count() == 0 ||
                      comparison.excess() <=
                          loss->mean() + kCaughtUpErrors * std::sqrt(finding.observation->noise));
    if (!history_->model_is_sound()) continue;
    const double rate_deviation =
        Deviation(*SeriesOf("label", spec), ObserveLabels(job_, profile, head));
    // Early in training, the variance of the loss mostly reflects progress, and must not hide a
    // fault.
    const double least = comparison.IsClearlyWorse() ? kFaultDeviations / 2 : kFaultDeviations;
    if (deviation >= least && comparison.excess() >= kFaultExcessLoss &&
        std::abs(rate_deviation) < kRateExplainsLossDeviations) {
      finding.fault = comparison.Describe(spec);
    }
    findings->push_back(std::move(finding));
  }
  if (caught_up) history_->clear_catch_up_passes();

  if (!spec_.min_auc || !history_->model_is_sound() || profile.scores[0].examples == 0) return;
  std::vector<std::string> faults;
  CheckBound("auc", profile.scores[0].auc, spec_.min_auc, false, &faults);
  findings->push_back({SeriesOf("min_auc"), std::nullopt, Join(faults, "")});
}

Gate::Screening Gate::Screen(const PassProfile& profile, bool accepted) {
  std::vector<Finding> findings;
  ScreenLabels(profile, &findings);
  ScreenFeatures(profile, &findings);
  ScreenScores(profile, &findings);

  Screening screening;
  for (const Finding& finding : findings) {
    const uint64_t strikes = finding.fault.empty() ? 0 : finding.series->strikes() + 1;
    finding.series->set_strikes(strikes);
    if (strikes == 0) continue;
    screening.faults.push_back(finding.fault);
    const bool has_lasted = finding.may_last && strikes > spec_.accept_after_passes;
    screening.rejected = screening.rejected || (!has_lasted && !accepted);
  }
  if (screening.rejected) return screening;

  for (Finding& finding : findings) {
    finding.series->clear_strikes();
    if (!finding.observation) continue;
    // An accepted change gets enough weight that both the new and the old behaviour count as usual.
    constexpr double kWeightOfChange = 0.25;
    if (!finding.fault.empty()) {
      finding.observation->weight = std::max(1.0, kWeightOfChange * finding.series->count());
    }
    AddObservation(*finding.observation, MemoryOf(job_), finding.series);
  }
  return screening;
}

std::vector<std::string> Gate::CheckModel(const Scores& trained,
                                          const std::vector<Scores>& rescored) {
  std::vector<std::string> faults = CheckBounds(spec_, trained);
  if (rescored.empty()) return faults;
  for (size_t head = 0; head < rescored.size(); ++head) {
    const Head& spec = job_.heads[head];
    const double usual_rate = SeriesOf("rate", spec)->mean();
    const std::optional<LossComparison> seen = LossComparison::Of(rescored[head], usual_rate);
    if (!seen) continue;
    // A broken model may still fit the rows that it has just been trained on. The damage then shows
    // only in the training scores, which are computed before each row is learnt.
    const std::optional<LossComparison> unseen =
        head == 0 ? LossComparison::Of(trained, usual_rate) : std::nullopt;
    if (seen->IsClearlyWorse()) {
      faults.push_back(seen->Describe(spec) + ", once it was trained");
    } else if (unseen && unseen->IsClearlyWorse() && unseen->excess() >= kRuinedExcessLoss) {
      faults.push_back(unseen->Describe(spec) + ", while it was trained");
    }
  }
  if (const uint64_t left = history_->catch_up_passes(); left > 0) {
    history_->set_catch_up_passes(left - 1);
    faults.emplace_back("a migrated model that is not yet as good as the one before it");
  }
  history_->set_model_is_sound(faults.empty());
  return faults;
}

}  // namespace psctl
