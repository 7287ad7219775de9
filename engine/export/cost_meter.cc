#include "engine/export/cost_meter.h"

#include "engine/inference/scorer.h"
#include "engine/input/pass_reader.h"
#include "engine/model/task_metrics.h"

namespace psctl {
namespace {

constexpr PassLimit kExamples = {100'000, size_t{64} << 20};

}  // namespace

Result<std::unique_ptr<CostMeter>> CostMeter::Open(const ReaderEnv& env, const ModelSource& source,
                                                   const std::vector<std::string>& patterns) {
  const Job& job = source.job;
  std::unique_ptr<CostMeter> meter(new CostMeter(source));
  const Pass& examples = meter->examples_;
  PSCTL_ASSIGN(const std::vector<DataFile> inputs, ListFiles(env.files, patterns, job.data));
  PSCTL_TRY(PassReader(env, job, inputs).Read(kExamples, &meter->examples_));
  if (examples.size() == 0) return BadData("{}: the files hold no rows", patterns[0]);

  meter->tables_.resize(job.tables.size());
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const auto for_each_key = [&](auto visit) {
      for (size_t i = 0; i < examples.size(); ++i) {
        for (size_t slot = 0; slot < job.slots.size(); ++slot) {
          if (job.slots[slot].table != index) continue;
          for (const uint64_t key : examples.At(i).rows.Keys(examples.At(i).row, slot)) visit(key);
        }
      }
    };
    Table& table = meter->tables_[index];
    size_t most = 0;
    for_each_key([&most](uint64_t /*key*/) { ++most; });
    table.keys.Reset(most);
    for_each_key([&table](uint64_t key) { table.keys.Add(key); });
    table.exact.resize(table.keys.size() * job.tables[index].pull_width());
    table.reduced = table.exact;
  }
  return meter;
}

void CostMeter::KeepExact(size_t table, const ShardRows& rows) {
  for (size_t i = 0; i < rows.keys.size(); ++i) {
    const uint32_t number = tables_[table].keys.Find(rows.keys[i]);
    if (number == KeyNumbering::kAbsent) continue;
    std::copy_n(rows.Row(i).data(), rows.width, &tables_[table].exact[number * rows.width]);
  }
}

void CostMeter::KeepReduced(size_t table, const RowCodec& codec, const ShardRows& rows) {
  for (size_t i = 0; i < rows.keys.size(); ++i) {
    const uint32_t number = tables_[table].keys.Find(rows.keys[i]);
    if (number == KeyNumbering::kAbsent) continue;
    codec.DecodeRow(rows.Row(i).data(), &tables_[table].reduced[number * codec.pulled_width()]);
  }
}

Result<std::vector<std::optional<double>>> CostMeter::Score(std::vector<float> Table::*rows) const {
  const Job& job = source_.job;
  Scorer scorer(job, source_.phase, source_.graph);
  std::vector<TaskMetrics> metrics(job.heads.size());
  for (size_t first = 0; first < examples_.size(); first += Scorer::kBatchRows) {
    PSCTL_TRY(examples_.Gather(first, Scorer::kBatchRows, &scorer.batch()));
    std::vector<TableStep>& parts = scorer.NumberKeys();
    for (size_t i = 0; i < parts.size(); ++i) {
      const size_t width = job.tables[i].pull_width();
      float* out = parts[i].rows.data();
      for (const uint64_t key : parts[i].keys()) {
        out = std::copy_n(&(tables_[i].*rows)[tables_[i].keys.Find(key) * width], width, out);
      }
    }
    PSCTL_TRY(scorer.Score(source_.net).status());
    for (size_t i = 0; i < scorer.logits().size(); ++i) {
      const size_t row = i / metrics.size();
      const size_t head = i % metrics.size();
      metrics[head].AddRow(job, head, scorer.batch(), row, &scorer.logits()[i - head]);
    }
  }
  std::vector<std::optional<double>> by_head(metrics.size());
  for (size_t head = 0; head < metrics.size(); ++head) {
    const Scores scores = metrics[head].Compute(job.heads[head]);
    by_head[head] = scores.numeric ? scores.rmse : scores.auc;
  }
  return by_head;
}

Status CostMeter::Measure(Reduction* reduction) const {
  PSCTL_ASSIGN(const auto before, Score(&Table::exact));
  PSCTL_ASSIGN(const auto after, Score(&Table::reduced));
  reduction->rows_scored = examples_.size();
  for (size_t head = 0; head < before.size(); ++head) {
    const Head& spec = source_.job.heads[head];
    reduction->heads.push_back({spec.name, spec.IsNumeric(), before[head], after[head]});
  }
  return {};
}

}  // namespace psctl
