#include "engine/html_report/sample_analysis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/html_report/slicing.h"
#include "engine/input/data_profile.h"
#include "engine/metrics/moments.h"
#include "engine/model/loss.h"
#include "engine/model/task_metrics.h"

namespace psctl {
namespace {

struct SampleScores {
  std::vector<float> logits;          // [rows][heads]
  IdCounts ids;                       // By slot.
  std::vector<uint32_t> has_new_ids;  // For each row, 1 if the model lacks one of its ids.
};

Result<SampleScores> ScoreSample(const Model& model, const RowSample& sample) {
  const Job& job = model.job();
  SampleScores scores;
  scores.has_new_ids.resize(sample.size());
  const auto keep = [&](size_t first, const Scorer& scorer) {
    scores.logits.insert(scores.logits.end(), scorer.logits().begin(), scorer.logits().end());
    const Step& step = scorer.step();
    CountUnknownIds(job, step, &scores.ids);
    for (size_t table = 0; table < job.tables.size(); ++table) {
      const size_t width = job.tables[table].pull_width();
      step.ForEachUse(table, 0, step.batch.count, [&](const Step::Use& use) {
        const float* row = &step.tables[table].rows[use.number * width];
        if (ReportsUnknownIds(job.slots[use.slot]) &&
            std::all_of(row, row + width, [](float x) { return x == 0; })) {
          scores.has_new_ids[first + use.row] = 1;
        }
      });
    }
  };
  PSCTL_TRY(sample.Score(model, sample.size(), std::nullopt, keep));
  return scores;
}

// Measures one head on parts of the sample.
class HeadAnalysis {
 public:
  HeadAnalysis(const Job& job, size_t head, const Rows& rows, std::span<const float> logits)
      : job_(job), head_(head), rows_(rows), logits_(logits) {
    for (size_t row = 0; row < rows.count; ++row) {
      if (LabelOf(job, head, rows, row)) labelled_.push_back(row);
    }
  }

  PageData Overall() const { return Measure(labelled_); }

  // Groups of equally many rows, by ascending prediction.
  PageData Calibration() const {
    constexpr double kMaxGroups = 20;
    std::vector<size_t> order = labelled_;
    std::erase_if(order, [this](size_t row) { return ExampleWeight(job_, rows_, row) == 0; });
    std::ranges::stable_sort(order, {}, [this](size_t row) { return Prediction(row); });
    // More rows go partly to more groups, and partly to making each group's mean more certain.
    const auto count =
        static_cast<size_t>(std::clamp(std::sqrt(order.size()) / 5, 1.0, kMaxGroups));
    PageData groups = PageData::array();
    for (size_t i = 0; i < count && !order.empty(); ++i) {
      const size_t begin = i * order.size() / count;
      const size_t end = (i + 1) * order.size() / count;
      Moments predictions;
      Moments labels;
      double squared_weights = 0;
      for (const size_t row : std::span(order).subspan(begin, end - begin)) {
        const double weight = ExampleWeight(job_, rows_, row);
        predictions.Add(Prediction(row), weight);
        labels.Add(LabelOf(job_, head_, rows_, row).value_or(0), weight);
        squared_weights += weight * weight;
      }
      groups.push_back({{"rows", end - begin},
                        {"predicted", predictions.mean},
                        {"actual", labels.mean},
                        {"error", std::sqrt(labels.variance() * squared_weights) / labels.weight}});
    }
    return groups;
  }

  PageData Slices(const Slicing& slicing) const {
    std::vector<std::vector<size_t>> members(slicing.labels.size());
    for (const size_t row : labelled_) members[slicing.of_row[row]].push_back(row);
    PageData slices = PageData::array();
    for (size_t i = 0; i < members.size(); ++i) {
      if (members[i].empty()) continue;
      slices.push_back({{"label", slicing.labels[i]}, {"scores", Measure(members[i])}});
    }
    return {{"column", slicing.column}, {"slices", slices}};
  }

 private:
  const float* LogitsOf(size_t row) const { return &logits_[row * job_.heads.size()]; }
  double Prediction(size_t row) const { return PredictionOf(job_, head_, LogitsOf(row)); }

  PageData Measure(const std::vector<size_t>& members) const {
    TaskMetrics metrics;
    for (const size_t row : members) metrics.AddRow(job_, head_, rows_, row, LogitsOf(row));
    const Scores scores = metrics.Compute(job_.heads[head_]);
    PageData data = {{"examples", scores.examples}};
    for (const auto& [name, value] :
         {std::pair("auc", scores.auc), std::pair("logloss", scores.logloss),
          std::pair("ne", scores.ne), std::pair("loss", scores.loss),
          std::pair("rmse", scores.rmse), std::pair("mae", scores.mae), std::pair("r2", scores.r2),
          std::pair("copc", scores.copc), std::pair("actual", scores.actual_mean),
          std::pair("predicted", scores.predicted_mean)}) {
      if (value) data[name] = *value;
    }
    return data;
  }

  const Job& job_;
  const size_t head_;
  const Rows& rows_;
  const std::span<const float> logits_;
  std::vector<size_t> labelled_;
};

const char* KindOfSlot(const Slot& slot) {
  if (slot.sequence) return "sequence";
  if (slot.sources.size() > 1) return "cross";
  return slot.sources[0].time_part ? "time" : "sparse";
}

PageData DescribeCoverage(const Job& job, const RowSample& sample, const IdCounts& ids) {
  const Rows& rows = sample.rows();
  const auto share = [&rows](size_t count) {
    return static_cast<double>(count) / static_cast<double>(rows.count);
  };
  // In formats like libsvm, a number that is left out is read as 0.
  const auto is_given = [&job](double x) { return job.data.HasValues() ? x != 0 : !std::isnan(x); };
  PageData features = PageData::array();
  size_t offset = 0;
  for (size_t i = 0; i < job.dense.size(); offset += job.dense[i++].width) {
    size_t covered = 0;
    for (size_t row = 0; row < rows.count; ++row) {
      const double* numbers = &rows.numbers[row * rows.dense_width + offset];
      covered += std::any_of(numbers, numbers + job.dense[i].width, is_given) ? 1 : 0;
    }
    features.push_back({{"name", job.dense[i].column},
                        {"kind", "dense"},
                        {"column", sample.columns()[sample.ColumnOfDense(i)]},
                        {"coverage", share(covered)}});
  }
  for (size_t slot = 0; slot < job.slots.size() && ReportsUnknownIds(job.slots[slot]); ++slot) {
    size_t covered = 0;
    DistinctCounter distinct(size_t{1} << 18);
    for (size_t row = 0; row < rows.count; ++row) {
      covered += sample.Keys(row, slot).empty() ? 0 : 1;
      for (const uint64_t key : sample.Keys(row, slot)) distinct.Add(key);
    }
    const std::optional<size_t> column = sample.ColumnOfSlot(slot);
    features.push_back({{"name", job.slots[slot].name},
                        {"kind", KindOfSlot(job.slots[slot])},
                        {"column", column ? PageData(sample.columns()[*column]) : nullptr},
                        {"coverage", share(covered)},
                        {"distinct", distinct.count()},
                        {"ids_in_row", ids[slot].ids / static_cast<double>(rows.count)},
                        {"unknown", ids[slot].share()}});
  }
  return features;
}

PageData DescribeImportance(const Importance& importance) {
  PageData columns = PageData::array();
  for (const ColumnImportance& each : importance.columns) {
    columns.push_back({{"column", each.column},
                       {"increase", each.loss_increase},
                       {"error", each.standard_error},
                       {"auc_drop", NumberOrNull(each.auc_drop)}});
  }
  return columns;
}

}  // namespace

Result<PageData> AnalyzeSample(const ReaderEnv& env, const Model& model, const Job& job,
                               const RowSample& sample, const SampleOptions& options) {
  PSCTL_ASSIGN(const SampleScores scores, ScoreSample(model, sample));
  PageData data = {{"features", DescribeCoverage(job, sample, scores.ids)}};
  auto importance = MeasureImportance(env, model, sample, options);
  if (importance.status().code() == Status::Code::kStopped) return importance.status();
  if (!importance.ok()) {
    env.logger->Warning(importance.status().message());
    data["importance_problem"] = importance.status().message();
  }
  std::vector<Slicing> slicings = SliceRows(job, sample);
  slicings.push_back({"(unknown ids)", {"all ids known", "some unknown"}, scores.has_new_ids});
  for (size_t head = 0; head < job.heads.size(); ++head) {
    const HeadAnalysis analysis(job, head, sample.rows(), scores.logits);
    const Importance of_head = importance.ok() ? (*importance)[head] : Importance();
    PageData own = {{"name", job.heads[head].name},
                    {"scores", analysis.Overall()},
                    {"calibration", analysis.Calibration()},
                    {"importance", DescribeImportance(of_head)},
                    {"importance_rows", of_head.rows}};
    for (const Slicing& slicing : slicings) own["slicings"].push_back(analysis.Slices(slicing));
    data["heads"].push_back(std::move(own));
  }
  return data;
}

}  // namespace psctl
