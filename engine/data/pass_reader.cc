#include "engine/data/pass_reader.h"

#include <algorithm>

namespace psctl {

PassLimit TrainingPassLimit(const Job& job, uint64_t rows_so_far) {
  constexpr size_t kMaxBytes = size_t{512} << 20;
  constexpr uint64_t kFirstLaggingRows = 256;
  constexpr uint64_t kLaggingShare = 16;
  if (job.train.pass_rows) return {*job.train.pass_rows};

  // A shuffle gains from size. Without one, a large pass only delays the first batch.
  const size_t most = job.train.shuffle ? 1'000'000 : 100'000;
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    if (!job.LagsBehindTable(phase)) continue;
    // The length of the input is unknown, but this keeps the table that a net learns from close to
    // the final one wherever the input ends.
    return {std::clamp(rows_so_far / kLaggingShare, kFirstLaggingRows, most), kMaxBytes};
  }
  return {most, kMaxBytes};
}

PassReader::PassReader(FileSystem& files, const Job& job, Purpose purpose,
                       std::vector<DataFile> inputs, uint64_t epochs)
    : files_(files),
      job_(job),
      builder_(job, purpose),
      inputs_(std::move(inputs)),
      epochs_(epochs) {
  PSCTL_CHECK(!inputs_.empty());
}

Status PassReader::Open() {
  if (reader_ != nullptr) return {};
  PSCTL_ASSIGN(reader_, RowReader::Open(files_, inputs_[file_].path, job_, builder_));
  return {};
}

Status PassReader::Resume(const DataPosition& position) {
  PSCTL_CHECK(position.file < inputs_.size());
  epoch_ = position.epoch;
  file_ = position.file;
  reader_.reset();
  PSCTL_TRY(Open());
  return reader_->Resume(position.line);
}

double PassReader::Progress(uint64_t bytes_of_file) const {
  uint64_t done = bytes_of_file;
  uint64_t total = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (i < file_) done += inputs_[i].bytes;
    total += inputs_[i].bytes;
  }
  const double of_epoch = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0;
  return (static_cast<double>(epoch_) + std::min(of_epoch, 1.0)) / static_cast<double>(epochs_);
}

Result<bool> PassReader::Fill(PassLimit limit, Pass* pass, const std::function<bool()>& cancelled) {
  const size_t before = pass->size_;
  bool full = false;
  while (!full) {
    if (cancelled && cancelled()) return Stopped("stopped");
    Rows* chunk = pass->Tail();
    PSCTL_ASSIGN(const bool more, reader_->Next(chunk));
    if (!more) break;
    const size_t bytes = pass->full_chunk_bytes_ + chunk->bytes();
    if (chunk->count == Pass::kChunkRows) pass->full_chunk_bytes_ = bytes;
    full = ++pass->size_ == limit.rows || bytes >= limit.bytes;
  }
  if (pass->size_ > before) {
    pass->end_ = {epoch_, file_, reader_->mark()};
    pass->progress_ = Progress(full ? reader_->stored_bytes_read() : inputs_[file_].bytes);
  }
  return full;
}

Status PassReader::Read(PassLimit limit, Pass* pass, const std::function<bool()>& cancelled) {
  pass->Clear();
  // Two ends of an epoch without a row between them: the files hold no rows at all.
  for (int epochs_ended = 0; epoch_ < epochs_ && epochs_ended < 2;) {
    PSCTL_TRY(Open());
    PSCTL_ASSIGN(const bool full, Fill(limit, pass, cancelled));
    if (full) break;
    reader_.reset();
    if (++file_ < inputs_.size()) continue;
    file_ = 0;
    ++epoch_;
    ++epochs_ended;
    if (pass->size() > 0) break;
  }
  return {};
}

}  // namespace psctl
