#include "engine/input/pass_reader.h"

#include <algorithm>

#include "engine/base/packing.h"
#include "engine/formats/unchanged_file.h"

namespace psctl {

PassLimit TrainingPassLimit(const Job& job, uint64_t rows_so_far) {
  constexpr size_t kMaxBytes = size_t{512} << 20;
  constexpr uint64_t kFirstLaggingRows = 256;
  constexpr uint64_t kLaggingShare = 16;
  if (job.train.pass_rows) return {*job.train.pass_rows};

  // Larger passes shuffle better. Without shuffling, a large pass only delays the first batch.
  const size_t most = job.train.shuffle ? 1'000'000 : 100'000;
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    if (!job.LagsBehindTable(phase)) continue;
    // The length of the input is unknown. Keeping each pass a small fraction of the rows so far
    // keeps the table that the net learns from close to the final table, wherever the input ends.
    return {std::clamp(rows_so_far / kLaggingShare, kFirstLaggingRows, most), kMaxBytes};
  }
  return {most, kMaxBytes};
}

PassReader::PassReader(ReaderEnv env, const Job& job, std::vector<DataFile> inputs, Options options)
    : env_(std::move(env)),
      job_(job),
      builder_(job, options.purpose),
      inputs_(std::move(inputs)),
      epochs_(options.epochs),
      wanted_(std::move(options.wanted)),
      threads_(options.threads) {
  PSCTL_CHECK(!inputs_.empty());
  for (const DataFile& input : inputs_) {
    // Files of unknown size get equal weight.
    const auto bytes = static_cast<double>(std::max<uint64_t>(input.bytes, 1));
    bytes_before_.push_back(bytes_before_.back() + bytes);
  }
  env_.cancelled = [this, outer = env_.cancelled] { return abandoned_ || (outer && outer()); };
  env_.cancels_reads = threads_ > 1;
}

Result<std::unique_ptr<RowReader>> PassReader::Open(uint64_t epoch, size_t file) const {
  ReaderEnv env = env_;
  if (threads_ > 1 && env.logger != nullptr) env.logger = &held_log_;
  if (epoch > 0) env.logger = nullptr;  // The first epoch logged the warnings.
  const DataFile& input = inputs_[file];
  if (env.status != nullptr) {
    env.status->Set(ReaderStatus::State::kReading, "reading " + input.path);
  }
  if (input.modified != 0) {
    PSCTL_ASSIGN(const FileInfo now, env.files.Stat(input.path));
    const FileInfo listed = {FileInfo::Kind::kFile, input.bytes, input.modified};
    if (now.exists()) PSCTL_TRY(CheckUnchanged(input.path, listed, now));
  }
  auto opened = RowReader::Open(env, input.path, builder_);
  // A bad first line cannot be skipped as a bad row can.
  if (opened.status().code() == Status::Code::kBadRow) {
    return BadData("{}", opened.status().message());
  }
  PSCTL_ASSIGN(auto reader, std::move(opened));
  if (wanted_) reader->Select([this, file](uint64_t row) { return wanted_(file, row); });
  return reader;
}

Status PassReader::Resume(const DataPosition& position) {
  PSCTL_CHECK(position.file < inputs_.size());
  epoch_ = position.epoch;
  file_ = position.file;
  bad_rows_ = position.bad_rows;
  reader_.reset();
  PSCTL_ASSIGN(reader_, Open(epoch_, file_));
  return reader_->Resume(position.mark);
}

Result<std::unique_ptr<RowReader>> PassReader::OpenOwnPart(
    Cursor* next, std::unique_ptr<RowReader> reader) const {
  if (group_ == nullptr) {
    if (next->part > 0) {
      reader.reset();
      *next = StartOfNextFile(*next);
    }
    if (reader == nullptr && next->epoch < epochs_) {
      PSCTL_ASSIGN(reader, Open(next->epoch, next->file));
    }
    ++next->part;
    return reader;
  }
  // If a full cycle through the files finds no part for this trainer, no epoch has one.
  for (size_t passed = 0; next->epoch < epochs_ && passed <= inputs_.size(); ++passed) {
    if (env_.cancelled()) return Stopped("stopped");
    while (ReaderOf(next->file, next->part) != group_->rank()) ++next->part;
    bool may_have_it = reader != nullptr || next->part == 0;
    if (!may_have_it) {
      PSCTL_ASSIGN(may_have_it, MayHaveParts(env_, job_.data, inputs_[next->file].path));
    }
    if (may_have_it && reader == nullptr) {
      PSCTL_ASSIGN(reader, Open(next->epoch, next->file));
    }
    if (may_have_it && next->part < reader->CountParts()) {
      reader->ReadOnlyPart(next->part++);
      return reader;
    }
    reader.reset();
    *next = StartOfNextFile(*next);
  }
  return std::unique_ptr<RowReader>();
}

void PassReader::ShareWith(Group& group) {
  if (group.size() == 1) return;
  group_ = &group;
  if (reader_ != nullptr) part_ = reader_->part();
  StartReadingAhead();
}

void PassReader::StartReadingAhead() {
  // A trainer must be far enough ahead to go on parsing while the others' parts have their turns.
  constexpr size_t kBytesAheadInCluster = size_t{256} << 20;
  constexpr size_t kBytesAheadAlone = size_t{8} << 20;
  const size_t max_bytes = group_ != nullptr ? kBytesAheadInCluster : kBytesAheadAlone;
  auto next_part = [this,
                    next = Cursor{epoch_, file_, part_}](std::unique_ptr<RowReader> last) mutable {
    // The first call takes the reader that Resume left.
    return OpenOwnPart(&next, last != nullptr ? std::move(last) : std::move(reader_));
  };
  ahead_ = std::make_unique<ReadAhead>(
      job_, next_part, ReadAhead::Options{threads_, max_bytes, &held_log_, env_.logger});
}

double PassReader::Progress(uint64_t bytes_of_file) const {
  const double done =
      bytes_before_[file_] + static_cast<double>(std::min(bytes_of_file, inputs_[file_].bytes));
  return (static_cast<double>(epoch_) + done / bytes_before_.back()) / static_cast<double>(epochs_);
}

// `bad_rows` includes the row that caused `fault`.
Status PassReader::SkipBadRow(const Status& fault, uint64_t bad_rows) const {
  constexpr uint64_t kMaxShown = 10;
  const uint64_t most = job_.data.max_bad_rows;
  if (fault.code() != Status::Code::kBadRow || most == 0) return fault;
  if (bad_rows > most) {
    return BadData("{}; and that is one more bad row than the {} of data.max_bad_rows",
                   fault.message(), most);
  }
  if (bad_rows <= kMaxShown && env_.logger != nullptr && epoch_ == 0) {
    env_.logger->Warning(
        fmt::format("{}; skipped{}", fault.message(),
                    bad_rows == kMaxShown ? ", and any more will only be counted" : ""));
  }
  return {};
}

Result<PassReader::PartSummary> PassReader::Fill(PassLimit left, Pass* pass) {
  constexpr uint64_t kRowsPerNote = 256;
  if (ahead_ == nullptr && threads_ > 1) StartReadingAhead();
  if (ahead_ == nullptr && reader_ == nullptr) {
    PSCTL_ASSIGN(reader_, Open(epoch_, file_));
  }
  PartSummary summary;
  for (uint64_t next_note = 0; summary.fills_pass == 0;) {
    if (env_.cancelled()) return Stopped("stopped");
    if (env_.status != nullptr && summary.rows >= next_note) {
      env_.status->NoteProgress();
      next_note = summary.rows + kRowsPerNote;
    }
    Rows* chunk = pass->Tail();
    const size_t rows_before = chunk->count;
    const size_t bytes_before = chunk->bytes();
    const PassLimit room = {std::min(left.rows - summary.rows, Pass::kChunkRows - rows_before),
                            left.bytes - summary.bytes};
    auto more =
        ahead_ != nullptr ? ahead_->Next(chunk, room, env_.cancelled) : reader_->Next(chunk);
    if (!more.ok()) {
      PSCTL_TRY(SkipBadRow(more.status(), bad_rows_ + ++summary.skipped));
      continue;
    }
    if (!*more) break;
    for (size_t row = rows_before; row < chunk->count; ++row) pass->Count();
    summary.rows += chunk->count - rows_before;
    summary.bytes += chunk->bytes() - bytes_before;
    summary.fills_pass = summary.rows == left.rows || summary.bytes >= left.bytes ? 1 : 0;
  }
  summary.mark = ahead_ != nullptr ? ahead_->mark() : reader_->mark();
  summary.stored_bytes_read =
      ahead_ != nullptr ? ahead_->stored_bytes_read() : reader_->stored_bytes_read();
  if (group_ != nullptr) summary.in_last_part = ahead_->in_last_part() ? 1 : 0;
  if (summary.fills_pass == 0 && ahead_ == nullptr) reader_.reset();
  return summary;
}

Result<PassReader::PartSummary> PassReader::Take(PassLimit left, Pass* pass) {
  if (group_ == nullptr) return Fill(left, pass);
  std::string message;
  const size_t reader = ReaderOf(file_, part_);
  if (reader == group_->rank()) {
    auto own = Fill(left, pass);
    if (own.status().code() == Status::Code::kStopped) return own;
    Pack(&message, own.ok() ? *own : PartSummary(), own.status().code(), own.status().message());
  }
  PSCTL_ASSIGN(message, group_->Broadcast(reader, message, env_.cancelled));
  std::string_view rest = message;
  PartSummary summary;
  Status::Code code = Status::Code::kOk;
  std::string cause;
  PSCTL_TRY(Unpack(&rest, &summary, &code, &cause));
  PSCTL_TRY(Status(code, cause));
  pass->ranges_.push_back({reader, summary.rows});
  return summary;
}

Status PassReader::Read(PassLimit limit, Pass* pass) {
  pass->Clear();
  // If two epochs end without a row between them, the files have no rows at all.
  for (int epochs_ended = 0; epoch_ < epochs_ && epochs_ended < 2;) {
    PSCTL_ASSIGN(const PartSummary summary, Take(limit, pass));
    if (env_.status != nullptr) env_.status->NoteProgress();
    const bool full = summary.fills_pass != 0;
    bad_rows_ += summary.skipped;
    pass->skipped_ += summary.skipped;
    pass->total_ += summary.rows;
    if (summary.rows > 0) {
      pass->end_ = {epoch_, file_, summary.mark, bad_rows_};
      pass->progress_ = Progress(full || summary.in_last_part == 0 ? summary.stored_bytes_read
                                                                   : inputs_[file_].bytes);
    }
    if (full) break;
    limit = {limit.rows - summary.rows, limit.bytes - summary.bytes};
    part_ = summary.in_last_part != 0 ? 0 : part_ + 1;
    if (part_ > 0 || ++file_ < inputs_.size()) continue;
    file_ = 0;
    bad_rows_ = 0;
    ++epoch_;
    ++epochs_ended;
    if (pass->total() > 0) break;
  }
  return {};
}

}  // namespace psctl
