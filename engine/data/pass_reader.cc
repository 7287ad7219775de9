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

PassReader::PassReader(ReaderWorld world, const Job& job, std::vector<DataFile> inputs,
                       uint64_t epochs)
    : world_(std::move(world)),
      job_(job),
      builder_(job, Purpose::kTraining),
      inputs_(std::move(inputs)),
      epochs_(epochs) {
  PSCTL_CHECK(!inputs_.empty());
  world_.cancelled = [this, outer = world_.cancelled] { return abandoned_ || (outer && outer()); };
}

Status PassReader::Open() {
  if (reader_ != nullptr) return {};
  if (epoch_ > 0) world_.logger = nullptr;  // It has all been said.
  PSCTL_ASSIGN(reader_, RowReader::Open(world_, inputs_[file_].path, builder_));
  return {};
}

Status PassReader::Resume(const DataPosition& position) {
  PSCTL_CHECK(position.file < inputs_.size());
  epoch_ = position.epoch;
  file_ = position.file;
  bad_rows_ = position.bad_rows;
  reader_.reset();
  PSCTL_TRY(Open());
  return reader_->Resume(position.line);
}

double PassReader::Progress(uint64_t bytes_of_file) const {
  // Files of unknown size count alike.
  double done = static_cast<double>(std::min(bytes_of_file, inputs_[file_].bytes));
  double total = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto size = static_cast<double>(std::max<uint64_t>(inputs_[i].bytes, 1));
    if (i < file_) done += size;
    total += size;
  }
  return (static_cast<double>(epoch_) + done / total) / static_cast<double>(epochs_);
}

Status PassReader::SkipBadRow(const Status& fault, Pass* pass) {
  constexpr uint64_t kMaxShown = 10;
  const uint64_t most = job_.data.max_bad_rows;
  if (fault.code() != Status::Code::kBadRow || most == 0) return fault;
  if (++bad_rows_ > most) {
    return BadData("{}; and that is one more bad row than the {} of data.max_bad_rows",
                   fault.message(), most);
  }
  ++pass->skipped_;
  if (bad_rows_ <= kMaxShown && world_.logger != nullptr) {
    world_.logger->Warning(
        fmt::format("{}; skipped{}", fault.message(),
                    bad_rows_ == kMaxShown ? ", and any more will only be counted" : ""));
  }
  return {};
}

Result<bool> PassReader::Fill(PassLimit limit, Pass* pass) {
  const size_t before = pass->size_;
  bool full = false;
  while (!full) {
    if (world_.cancelled()) return Stopped("stopped");
    Rows* chunk = pass->Tail();
    auto more = reader_->Next(chunk);
    if (!more.ok()) {
      PSCTL_TRY(SkipBadRow(more.status(), pass));
      continue;
    }
    if (!*more) break;
    const size_t bytes = pass->full_chunk_bytes_ + chunk->bytes();
    if (chunk->count == Pass::kChunkRows) pass->full_chunk_bytes_ = bytes;
    full = ++pass->size_ == limit.rows || bytes >= limit.bytes;
  }
  if (pass->size_ > before) {
    pass->end_ = {epoch_, file_, reader_->mark(), bad_rows_};
    pass->progress_ = Progress(full ? reader_->stored_bytes_read() : inputs_[file_].bytes);
  }
  return full;
}

Status PassReader::Read(PassLimit limit, Pass* pass) {
  pass->Clear();
  // Two ends of an epoch without a row between them: the files hold no rows at all.
  for (int epochs_ended = 0; epoch_ < epochs_ && epochs_ended < 2;) {
    PSCTL_TRY(Open());
    PSCTL_ASSIGN(const bool full, Fill(limit, pass));
    if (full) break;
    reader_.reset();
    if (++file_ < inputs_.size()) continue;
    file_ = 0;
    bad_rows_ = 0;
    ++epoch_;
    ++epochs_ended;
    if (pass->size() > 0) break;
  }
  return {};
}

}  // namespace psctl
