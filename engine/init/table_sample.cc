#include "engine/init/table_sample.h"

#include <unordered_map>

#include "engine/base/hash.h"

namespace psctl {
namespace {

// These limits bound the time and memory of `psctl init`, however large the input is.
constexpr size_t kFilesToSample = 32;
constexpr uint64_t kRowsToSee = 2'000'000;
constexpr size_t kMaxSampledRows = 200'000;
constexpr size_t kMaxSampledBytes = size_t{256} << 20;

}  // namespace

void TableSample::Keep(const std::function<bool(size_t row)>& keep) {
  Rows kept(job_);
  for (size_t row = 0; row < rows_.count; ++row) {
    if (keep(row)) kept.AddWholeRow(rows_, row);
  }
  rows_ = std::move(kept);
}

Status TableSample::ReadFile(const ReaderEnv& env, const DataFile& file, uint64_t max_rows) {
  const RowBuilder builder(job_, Purpose::kScoringWithIds);
  PSCTL_ASSIGN(const auto reader, RowReader::Open(env, file.path, builder));
  // Sample at random, since rows may be periodic, such as one click followed by nine non-clicks.
  reader->Select([this](uint64_t row) { return Mix(rows_seen_ + row) % one_in_ == 0; });
  bool more = true;
  while (more && reader->mark().rows < max_rows) {
    auto read = reader->Next(&rows_);
    if (read.status().code() == Status::Code::kBadRow && ++bad_rows_ <= job_.data.max_bad_rows) {
      continue;
    }
    PSCTL_ASSIGN(more, std::move(read));
    if (rows_.count <= kMaxSampledRows && rows_.bytes() <= kMaxSampledBytes) continue;
    one_in_ *= 2;
    Keep([this](size_t row) { return Mix(Mix(one_in_) + row) % 2 == 0; });
  }
  saw_all_ = saw_all_ && !more;
  rows_seen_ += reader->mark().rows;
  bytes_seen_ += static_cast<double>(more ? reader->stored_bytes_read() : file.bytes);
  return {};
}

Result<TableSample> TableSample::Read(const ReaderEnv& env, const DataSpec& data,
                                      const std::vector<DataFile>& files,
                                      const std::vector<std::string>& columns) {
  Job job;
  job.data = data;
  job.texts = columns;
  TableSample sample(std::move(job));
  double bytes = 0;
  for (const DataFile& file : files) bytes += static_cast<double>(file.bytes);

  // If the files are small, read further rounds, each taking the files between the previous
  // round's.
  const size_t stride = (files.size() + kFilesToSample - 1) / kFilesToSample;
  size_t files_read = 0;
  for (size_t first = 0; first < stride && sample.rows_seen_ < kMaxSampledRows; ++first) {
    for (size_t i = first; i < files.size(); i += stride, ++files_read) {
      PSCTL_TRY(
          sample.ReadFile(env, files[i], kRowsToSee / std::min(files.size(), kFilesToSample)));
    }
  }
  sample.saw_all_ = sample.saw_all_ && files_read == files.size();
  const double by_files = static_cast<double>(files.size()) / static_cast<double>(files_read);
  const bool knows_sizes = bytes > 0 && sample.bytes_seen_ > 0 && data.command.empty();
  sample.rows_in_input_ = static_cast<double>(sample.rows_seen_) *
                          (knows_sizes && !sample.saw_all_ ? bytes / sample.bytes_seen_ : by_files);
  return sample;
}

size_t TableSample::DropRowsWithout(size_t column) {
  const size_t before = size();
  Keep([&](size_t row) { return !rows_.Text(row, column).empty(); });
  return before - size();
}

SampledColumn TableSample::Column(size_t column, const CellValues& values) const {
  SampledColumn sampled;
  sampled.name = job_.texts[column];
  std::unordered_map<std::string_view, uint32_t> codes;
  for (size_t row = 0; row < size(); ++row) {
    const std::string_view cell = rows_.Text(row, column);
    if (values.IsMissing(cell) || cell == "[]") {
      sampled.codes.push_back(SampledColumn::kNoValue);
      continue;
    }
    const auto [entry, is_new] = codes.emplace(cell, codes.size());
    if (is_new) {
      sampled.values.push_back(cell);
      sampled.counts.push_back(0);
    }
    sampled.codes.push_back(entry->second);
    ++sampled.counts[entry->second];
    ++sampled.filled;
  }
  return sampled;
}

}  // namespace psctl
