#include "engine/report/evaluate_model.h"

#include "engine/base/clock.h"
#include "engine/base/ordered_tasks.h"
#include "engine/input/data_profile.h"
#include "engine/input/pass_reader.h"
#include "engine/report/metrics_collector.h"

namespace psctl {
namespace {

constexpr PassLimit kRowsAtATime = {20'000, size_t{64} << 20};

// There is a thread for each of `scorers`, which are made when they are first needed.
Status ScorePass(const Model& model, const Pass& pass, std::span<std::unique_ptr<Scorer>> scorers,
                 MetricsCollector* collector) {
  collector->Begin(pass);
  OrderedTasks tasks = {scorers.size(), 1};
  std::vector<size_t> first_rows(scorers.size());
  size_t next_row = 0;
  tasks.begin = [&](OrderedTasks::Task task) -> Result<bool> {
    first_rows[task.thread] = std::exchange(next_row, next_row + Scorer::kBatchRows);
    return next_row < pass.size();
  };
  tasks.work = [&](OrderedTasks::Task task) -> Status {
    std::unique_ptr<Scorer>& scorer = scorers[task.thread];
    if (scorer == nullptr) scorer = model.NewScorer();
    PSCTL_TRY(pass.Gather(first_rows[task.thread], Scorer::kBatchRows, &scorer->batch()));
    return model.Score(*scorer).status();
  };
  // The batches are measured in order, because sums of floating-point numbers depend on it.
  tasks.finish = [&](OrderedTasks::Task task) {
    Scorer& scorer = *scorers[task.thread];
    Measure(model.job(), scorer.batch(), scorer.outputs(), scorer.logits(), collector->metrics());
    collector->Keep(first_rows[task.thread], scorer.logits());
    collector->AddIds(scorer.TakeIdCounts());
    return Status();
  };
  PSCTL_TRY(tasks.Run());
  return collector->End(pass);
}

}  // namespace

Result<std::vector<Report>> EvaluateModel(const ReaderEnv& env, const Model& model,
                                          const std::vector<std::string>& patterns,
                                          size_t threads) {
  const Job& job = model.job();
  const SystemClock clock;
  const double started = clock.Now();
  PSCTL_ASSIGN(std::vector<DataFile> files, ListFiles(env.files, patterns));
  PassReader reader(env, job, std::move(files), {.threads = threads});
  GroupOfOne alone;
  MetricsCollector collector(env.files, job, alone, "", 0);
  DataProfile data_profile(job, DataProfile::Detail::kCoverage);
  std::vector<std::unique_ptr<Scorer>> scorers(threads);
  for (Pass pass(job); !reader.ended();) {
    const Status read = reader.Read(kRowsAtATime, &pass);
    if (read.code() == Status::Code::kBadRow) {
      return BadRow("{}; to skip such rows, add --set data.max_bad_rows=N", read.message());
    }
    PSCTL_TRY(read);
    data_profile.Add(pass);
    model.NoticeChangedFiles(env.files);
    PSCTL_TRY(ScorePass(model, pass, scorers, &collector));
  }
  if (data_profile.rows() == 0) return data_profile.CheckNotEmpty().At(patterns[0]);
  PSCTL_TRY(data_profile.CheckHasLabels().At(patterns[0]));

  Report common;
  common.event = Report::Event::kEval;
  common.phase = job.phases[0].name;
  common.pass = model.version()->manifest.passes();
  common.seconds = clock.Now() - started;
  PSCTL_ASSIGN(std::vector<Report> reports, collector.Finish(common));
  for (const std::string& warning : data_profile.Warnings()) env.logger->Warning(warning);
  const auto unknown = WarnOfUnknownIds(job, reports[0].ids, model.UnknownIdsInTraining());
  if (unknown) env.logger->Warning(*unknown);
  return reports;
}

std::string SliceBySetting(const std::vector<std::string>& columns) {
  Value list = Value::Array({});
  for (const std::string& column : columns) list.items.push_back(Value::String(column));
  return "metrics.slice_by=" + FormatValue(list);
}

}  // namespace psctl
