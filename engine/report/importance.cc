#include "engine/report/importance.h"

#include <algorithm>
#include <cmath>

#include "engine/metrics/moments.h"
#include "engine/model/loss.h"
#include "engine/model/task_metrics.h"

namespace psctl {
namespace {

// Each column costs several passes over rows that have all columns, so the work grows with their
// square.
constexpr size_t kMaxShuffledColumns = 1000;

size_t DefaultImportanceRows(size_t columns) {
  constexpr size_t kRowsForAllColumns = 400'000;
  return std::clamp<size_t>(kRowsForAllColumns / columns, 1000, RowSample::kDefaultRows);
}

// One head's results in one pass over the rows.
struct HeadLosses {
  std::vector<double> by_row;  // 0 for a row without the label.
  Scores scores;
};

Result<std::vector<HeadLosses>> MeasureLosses(const Model& model, const RowSample& sample,
                                              size_t rows,
                                              const std::optional<RowSample::Shuffle>& shuffle) {
  const Job& job = model.job();
  std::vector<HeadLosses> losses(job.heads.size(), {std::vector<double>(rows), {}});
  std::vector<TaskMetrics> metrics(job.heads.size());
  PSCTL_TRY(sample.Score(model, rows, shuffle, [&](size_t first, const Scorer& scorer) {
    const Rows& batch = scorer.step().batch;
    for (size_t row = 0; row < batch.count; ++row) {
      const float* logits = &scorer.logits()[row * job.heads.size()];
      for (size_t head = 0; head < job.heads.size(); ++head) {
        const std::optional<double> label = LabelOf(job, head, batch, row);
        if (!label) continue;
        const Head& spec = job.heads[head];
        const double score = ScoreOf(job, head, logits);
        const double loss = metrics[head].Add(spec, score, *label, ExampleWeight(job, batch, row));
        losses[head].by_row[first + row] =
            spec.IsNumeric() ? NumericLoss(spec, score, *label) : loss;
      }
    }
  }));
  for (size_t head = 0; head < losses.size(); ++head) {
    losses[head].scores = metrics[head].Compute(job.heads[head]);
  }
  return losses;
}

// The standard error comes from how the increase varies between rows. So it covers the choice of
// rows as well as that of the shuffles, which the spread between shuffles would not.
ColumnImportance CompareLosses(const Job& job, size_t head, const Rows& rows,
                               const HeadLosses& before,
                               const std::vector<std::vector<HeadLosses>>& shuffles) {
  std::vector<std::pair<double, double>> increases;  // With their weights.
  Moments moments;
  for (size_t row = 0; row < before.by_row.size(); ++row) {
    if (!LabelOf(job, head, rows, row)) continue;
    double sum = 0;
    for (const auto& after : shuffles) sum += after[head].by_row[row] - before.by_row[row];
    increases.emplace_back(sum / kShufflesPerColumn, ExampleWeight(job, rows, row));
    moments.Add(increases.back().first, increases.back().second);
  }
  ColumnImportance result;
  result.loss_increase = moments.mean;
  double variance = 0;
  for (const auto& [increase, weight] : increases) {
    variance += std::pow((increase - moments.mean) * weight / moments.weight, 2);
  }
  result.standard_error = std::sqrt(variance);
  if (const std::optional<double> auc = before.scores.auc) {
    double sum = 0;
    for (const auto& after : shuffles) sum += *auc - after[head].scores.auc.value_or(*auc);
    result.auc_drop = sum / kShufflesPerColumn;
  }
  return result;
}

}  // namespace

Result<std::vector<Importance>> MeasureImportance(const ReaderEnv& env, const Model& model,
                                                  const RowSample& sample,
                                                  const SampleOptions& options) {
  const Job& job = model.job();
  const std::vector<std::string>& columns = sample.columns();
  if (columns.size() > kMaxShuffledColumns) {
    return Failed("importance is measured for at most {} columns, and the model has {}",
                  kMaxShuffledColumns, columns.size());
  }
  const size_t rows =
      std::min(sample.size(), options.rows.value_or(DefaultImportanceRows(columns.size())));
  PSCTL_ASSIGN(const auto before, MeasureLosses(model, sample, rows, std::nullopt));
  std::vector<Importance> heads(job.heads.size());
  for (size_t column = 0; column < columns.size(); ++column) {
    std::vector<std::vector<HeadLosses>> shuffles(kShufflesPerColumn);
    for (size_t i = 0; i < shuffles.size(); ++i) {
      if (env.cancelled && env.cancelled()) return Stopped("stopped");
      model.NoticeChangedFiles(env.files);
      const std::vector<uint32_t> donors = Pass::Shuffling{options.seed, i + 1}.Order(rows);
      PSCTL_ASSIGN(shuffles[i], MeasureLosses(model, sample, rows, {{column, donors}}));
    }
    for (size_t head = 0; head < heads.size(); ++head) {
      if (!before[head].scores.mae) continue;  // No row has both a label and a weight.
      heads[head].columns.push_back(
          CompareLosses(job, head, sample.rows(), before[head], shuffles));
      heads[head].columns.back().column = columns[column];
    }
  }
  for (size_t head = 0; head < heads.size(); ++head) {
    heads[head].rows = before[head].scores.examples;
    std::ranges::stable_sort(heads[head].columns, std::greater(), &ColumnImportance::loss_increase);
  }
  return heads;
}

Result<std::vector<Importance>> MeasureImportance(const ReaderEnv& env, const Model& model,
                                                  std::vector<DataFile> files,
                                                  const SampleOptions& options) {
  PSCTL_ASSIGN(const RowSample sample,
               RowSample::Draw(env, model.job(), {std::move(files)},
                               options.rows.value_or(RowSample::kDefaultRows), options.seed));
  return MeasureImportance(env, model, sample, options);
}

}  // namespace psctl
