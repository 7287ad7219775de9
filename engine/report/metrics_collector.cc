#include "engine/report/metrics_collector.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/stored_files.h"
#include "engine/model/loss.h"

namespace psctl {
namespace {

constexpr size_t kDumpChunkBytes = 1 << 20;

std::string DumpHeader(const Job& job) {
  std::string header = CsvCell(job.data.row_id ? job.texts[*job.data.row_id] : "row");
  for (const Head& head : job.heads) {
    header += fmt::format(",{},{}", CsvCell(head.name + "_label"), CsvCell(head.name + "_score"));
  }
  for (const size_t field : job.dump.fields) header += "," + CsvCell(job.texts[field]);
  return header + "\n";
}

}  // namespace

Status MetricsCollector::CheckSlices(const Job& job, size_t slicing, size_t values) {
  constexpr size_t kMaxSlices = 10'000;
  if (values <= kMaxSlices) return {};
  return Failed("metrics.slice_by: column {} has more than the limit of {} values",
                Quote(job.texts[job.metrics.slices[slicing]]), kMaxSlices);
}

MetricsCollector::MetricsCollector(FileSystem& files, const Job& job, Group& group,
                                   std::string dump_path, uint64_t rows_before)
    : files_(files),
      job_(job),
      group_(group),
      dump_path_(std::move(dump_path)),
      needs_rows_(!dump_path_.empty() || job.metrics.user || !job.metrics.slices.empty()),
      digits_(PredictionDigits(job)),
      row_number_(rows_before),
      metrics_(job.heads.size()),
      users_(job.heads.size()),
      slicings_(job.metrics.slices.size(), {{}, users_}) {}

void MetricsCollector::Begin(const Pass& pass) {
  pass_ = &pass;
  skipped_ += pass.skipped();
  if (needs_rows_) logits_.resize(pass.size() * job_.heads.size());
}

void MetricsCollector::Keep(size_t first_row, std::span<const float> logits) {
  const size_t heads = job_.heads.size();
  for (size_t row = 0; needs_rows_ && row < logits.size() / heads; ++row) {
    std::copy_n(&logits[row * heads], heads, &logits_[pass_->At(first_row + row).number * heads]);
  }
}

void MetricsCollector::AddIds(const IdCounts& ids) {
  const MutexLock lock(ids_mutex_);
  AddIdCounts(ids, &ids_);
}

void MetricsCollector::PackInto(std::string* out) {
  const MutexLock lock(ids_mutex_);
  Pack(out, logits_, ids_);
}

Status MetricsCollector::UnpackFrom(std::string_view* in) {
  const MutexLock lock(ids_mutex_);
  const size_t logits = logits_.size();
  PSCTL_TRY(Unpack(in, &logits_, &ids_));
  return logits_.size() == logits ? Status() : Corruption("the scores kept for a cut are damaged");
}

Status MetricsCollector::GatherIds() {
  std::string own;
  {
    const MutexLock lock(ids_mutex_);
    Pack(&own, std::exchange(ids_, {}));
  }
  PSCTL_ASSIGN(const Group::Messages messages, group_.Gather(std::move(own)));
  for (std::string_view rest : messages) {
    IdCounts ids;
    PSCTL_TRY(Unpack(&rest, &ids));
    AddIds(ids);
  }
  return {};
}

Status MetricsCollector::AddToGroups(const Rows& rows, size_t row, const float* logits) {
  const auto add = [&](uint64_t group, std::vector<GroupedExamples>* heads) {
    for (size_t head = 0; head < heads->size(); ++head) {
      const std::optional<double> label = LabelOf(job_, head, rows, row);
      if (!label) continue;
      (*heads)[head].Add(
          {group, ScoreOf(job_, head, logits), *label, ExampleWeight(job_, rows, row)});
    }
  };
  if (job_.metrics.user) {
    // Rows without a user are skipped, not grouped as one user.
    const std::string_view user = rows.Text(row, *job_.metrics.user);
    if (!user.empty()) add(Hash(user), &users_);
  }
  for (size_t i = 0; i < slicings_.size(); ++i) {
    auto& numbers = slicings_[i].numbers;
    const std::string_view value = rows.Text(row, job_.metrics.slices[i]);
    auto found = numbers.find(value);
    if (found == numbers.end()) found = numbers.emplace(value, numbers.size()).first;
    PSCTL_TRY(CheckSlices(job_, i, numbers.size()));
    add(found->second, &slicings_[i].heads);
  }
  return {};
}

void MetricsCollector::Dump(const Rows& rows, size_t row, const float* logits) {
  const std::string id = job_.data.row_id ? std::string(rows.Text(row, *job_.data.row_id))
                                          : std::to_string(row_number_);
  if (Hash(id) % job_.dump.one_in != 0) return;
  dump_text_ += CsvCell(id);
  for (size_t head = 0; head < job_.heads.size(); ++head) {
    const std::optional<double> label = LabelOf(job_, head, rows, row);
    dump_text_ += fmt::format(",{},{:.{}g}", label ? fmt::format("{}", *label) : "",
                              PredictionOf(job_, head, logits), digits_);
  }
  for (const size_t field : job_.dump.fields) dump_text_ += "," + CsvCell(rows.Text(row, field));
  dump_text_ += '\n';
}

Status MetricsCollector::WriteDump() {
  if (dump_path_.empty()) return {};
  if (dump_ == nullptr) {
    PSCTL_TRY(MakeDirectories(files_, DirName(dump_path_)));
    PSCTL_ASSIGN(dump_, files_.OpenOutput(UnfinishedPath(dump_path_), FileSystem::Mode::kReplace));
    PSCTL_TRY(dump_->Append(DumpHeader(job_)));
  }
  return dump_->Append(std::exchange(dump_text_, {}));
}

Status MetricsCollector::Take(const Rows& rows, size_t row, const float* logits) {
  ++row_number_;
  PSCTL_TRY(AddToGroups(rows, row, logits));
  if (!dump_path_.empty()) Dump(rows, row, logits);
  return dump_text_.size() >= kDumpChunkBytes ? WriteDump() : Status();
}

Status MetricsCollector::GatherRows(const Pass& pass) {
  Rows labels(job_);
  std::vector<uint32_t> positions;
  for (size_t number = 0; number < pass.size(); ++number) {
    labels.AddLabels(pass.ByNumber(number).rows, pass.ByNumber(number).row);
    positions.push_back(static_cast<uint32_t>(pass.InputPosition(number)));
  }
  std::string own;
  Pack(&own, positions, logits_);
  labels.PackInto(&own);
  PSCTL_ASSIGN(const Group::Messages messages, group_.Gather(std::move(own)));
  if (messages.empty()) return {};

  std::vector<Rows> rows(messages.size(), Rows(job_));
  std::vector<std::vector<float>> logits(messages.size());
  std::vector<std::pair<uint32_t, uint32_t>> places(
      pass.total());  // Each row's trainer and number.
  for (uint32_t from = 0; from < messages.size(); ++from) {
    std::string_view rest = messages[from];
    PSCTL_TRY(Unpack(&rest, &positions, &logits[from]));
    PSCTL_TRY(rows[from].UnpackFrom(&rest));
    for (uint32_t row = 0; row < positions.size(); ++row) places.at(positions[row]) = {from, row};
  }
  for (const auto& [from, row] : places) {
    PSCTL_TRY(Take(rows[from], row, &logits[from].at(row * job_.heads.size())));
  }
  return {};
}

Status MetricsCollector::End(const Pass& pass) {
  if (!needs_rows_) return {};
  if (group_.size() > 1) {
    PSCTL_TRY(GatherRows(pass));
    return group_.rank() == 0 ? WriteDump() : Status();
  }
  for (size_t number = 0; number < pass.size(); ++number) {
    const Pass::Place place = pass.ByNumber(number);
    PSCTL_TRY(Take(place.rows, place.row, &logits_[number * job_.heads.size()]));
  }
  return WriteDump();
}

Result<std::vector<Report>> MetricsCollector::Finish(const Report& common) {
  PSCTL_TRY(GatherMetrics(group_, &metrics_));
  PSCTL_TRY(GatherIds());
  if (group_.rank() > 0) return std::vector<Report>();
  if (dump_ != nullptr) {
    PSCTL_TRY(dump_->Sync());
    PSCTL_TRY(CommitFile(files_, dump_path_));
  }
  const MutexLock lock(ids_mutex_);
  std::vector<Report> reports(job_.heads.size(), common);
  for (size_t head = 0; head < reports.size(); ++head) {
    Report& report = reports[head];
    const Head& spec = job_.heads[head];
    report.head = spec.name;
    report.scores = metrics_[head].all.Compute(spec);
    report.ids = ids_;
    for (size_t slot = 0; report.event != Report::Event::kTrain && slot < ids_.size(); ++slot) {
      if (ids_[slot].ids == 0 || !ReportsUnknownIds(job_.slots[slot])) continue;
      report.unknown_shares.emplace_back(job_.slots[slot].name, ids_[slot].share());
    }
    if (job_.data.max_bad_rows > 0) report.skipped = skipped_;
    if (spec.given) report.conditional = metrics_[head].conditional.Compute(spec);
    if (job_.metrics.user) {
      if (!spec.IsNumeric()) report.users = users_[head].ComputeAuc();
      report.ranking = users_[head].ComputeRanking(job_.metrics.top_k);
    }
    for (size_t i = 0; i < slicings_.size(); ++i) {
      std::vector<Scores> by_number(slicings_[i].numbers.size(), TaskMetrics().Compute(spec));
      slicings_[i].heads[head].ForEachGroup([&](std::span<const GroupedExamples::Example> slice) {
        TaskMetrics metrics;
        for (const auto& each : slice) metrics.Add(spec, each.score, each.label, each.weight);
        by_number[slice[0].group] = metrics.Compute(spec);
      });
      Report::Slices& slices = report.slices.emplace_back();
      slices.column = job_.texts[job_.metrics.slices[i]];
      for (const auto& [value, number] : slicings_[i].numbers) {
        slices.by_value[value] = by_number[number];
      }
    }
  }
  return reports;
}

}  // namespace psctl
