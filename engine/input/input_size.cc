#include "engine/input/input_size.h"

#include "engine/formats/file_list.h"
#include "engine/input/time_split_folders.h"

namespace psctl {
namespace {

// Enough to get past the first blocks of a compressed file.
constexpr size_t kSizeSampleRows = 8192;
// Enough if the sample is needed only for the ids in a row.
constexpr size_t kIdSampleRows = 512;
constexpr size_t kSizeSampleIds = 1 << 22;

struct SizeSample {
  bool IsEnough() const { return rows >= wanted_rows || ids >= kSizeSampleIds; }

  uint64_t wanted_rows = kSizeSampleRows;
  uint64_t rows = 0;
  uint64_t ids = 0;
  uint64_t bytes = 0;
};

Status AddFirstRows(const ReaderEnv& env, const RowBuilder& builder, const DataFile& file,
                    SizeSample* sample) {
  PSCTL_ASSIGN(const auto reader, RowReader::Open(env, file.path, builder));
  if (sample->rows == 0) {
    sample->wanted_rows = reader->StatesRowCount() ? kIdSampleRows : kSizeSampleRows;
  }
  Rows row(builder.job());
  for (bool more = true; more && !sample->IsEnough(); row.Clear()) {
    const Result<bool> next = reader->Next(&row);
    if (next.status().code() != Status::Code::kBadRow) {
      PSCTL_ASSIGN(more, next);
    }
    sample->rows += more ? 1 : 0;
    sample->ids += row.keys.size();
  }
  sample->bytes += sample->IsEnough() ? reader->stored_bytes_read() : file.bytes;
  return {};
}

Result<InputSize> Estimate(const ReaderEnv& env, const Job& job, uint64_t least_rows) {
  PSCTL_ASSIGN(const std::vector<DataFile> files,
               job.online ? TimeSplitFolders(env.files, job).ListReadyFiles(1)
                          : ListFiles(env.files, job.data.train.patterns, job.data));
  uint64_t bytes = 0;
  for (const DataFile& file : files) {
    if (file.is_stream) return InputSize();
    bytes += file.bytes;
  }
  if (job.online) bytes *= job.online->pass_minutes / job.online->split_minutes;
  if (bytes < least_rows) return InputSize();
  const RowBuilder builder(job, Purpose::kProfiling);
  SizeSample sample;
  for (size_t i = 0; i < files.size() && !sample.IsEnough(); ++i) {
    PSCTL_TRY(AddFirstRows(env, builder, files[i], &sample));
  }
  if (sample.rows == 0 || sample.bytes == 0) return InputSize();
  const auto rows = static_cast<double>(sample.rows);
  return InputSize{rows * static_cast<double>(bytes) / static_cast<double>(sample.bytes),
                   static_cast<double>(sample.ids) / rows};
}

}  // namespace

Result<InputSize> EstimateInputSize(ReaderEnv env, const Job& job, uint64_t least_rows) {
  // What a command writes says nothing of how much of its file it has read.
  if (job.data.train.patterns.empty() || !job.data.command.empty()) return InputSize();
  env.logger = nullptr;
  Result<InputSize> size = Estimate(env, job, least_rows);
  const Status::Code code = size.status().code();
  // An online job outlasts a split that cannot be read.
  const bool may_recover = code == Status::Code::kIoError && !job.online;
  return size.ok() || may_recover || code == Status::Code::kStopped ? size : InputSize();
}

}  // namespace psctl
