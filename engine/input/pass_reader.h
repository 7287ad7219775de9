#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "engine/features/row_builder.h"
#include "engine/formats/file_list.h"
#include "engine/formats/row_reader.h"
#include "engine/input/pass_source.h"
#include "engine/input/read_ahead.h"

namespace psctl {

// The size of a job's next training pass, once `rows_so_far` have been trained.
PassLimit TrainingPassLimit(const Job& job, uint64_t rows_so_far);

// Files and their rows are numbered from 0.
using RowFilter = std::function<bool(size_t file, uint64_t row)>;

// Divides a list of files into passes. A pass may span files, but not epochs.
class PassReader final : public PassSource {
 public:
  struct Options {
    uint64_t epochs = 1;
    Purpose purpose = Purpose::kTraining;
    RowFilter wanted = nullptr;  // If it is set, only these rows are read.

    // How many threads parse. With more than one, they read ahead in the background. The passes,
    // their positions and the messages are the same for any number.
    size_t threads = 1;
  };

  // What `env` refers to, and `job`, must outlive the reader.
  PassReader(ReaderEnv env, const Job& job, std::vector<DataFile> inputs, Options options);
  PassReader(ReaderEnv env, const Job& job, std::vector<DataFile> inputs)
      : PassReader(std::move(env), job, std::move(inputs), Options()) {}

  ~PassReader() override { abandoned_ = true; }

  // Continues from where an earlier reader's pass ended. REQUIRES: Read has not been called.
  Status Resume(const DataPosition& position);

  // Like Pass::progress, for the position where reading starts.
  // REQUIRES: neither ShareWith nor Read has been called.
  double progress() const {
    return Progress(reader_ != nullptr ? reader_->stored_bytes_read() : 0);
  }

  void Abandon() override { abandoned_ = true; }
  const std::function<bool()>& cancelled() const override { return env_.cancelled; }
  void ShareWith(Group& group) override;

  // Skips up to data.max_bad_rows bad rows per epoch.
  Status Read(PassLimit limit, Pass* pass) override;

  // Whether Read has reached the end of the last epoch.
  bool ended() const { return epoch_ == epochs_; }

  // The position among the inputs of the file that is being read, or at which a Read has failed.
  size_t file() const { return file_; }

 private:
  // What one part of a file adds to a pass. The trainer that reads the part broadcasts this.
  struct PartSummary {
    uint64_t rows = 0;
    uint64_t bytes = 0;
    uint64_t skipped = 0;
    uint64_t fills_pass = 0;
    uint64_t in_last_part = 1;
    RowMark mark;
    uint64_t stored_bytes_read = 0;
  };

  struct Cursor {
    uint64_t epoch;
    size_t file;
    size_t part;
  };

  size_t ReaderOf(size_t file, size_t part) const { return (file + part) % group_->size(); }
  Cursor StartOfNextFile(Cursor at) const {
    return at.file + 1 < inputs_.size() ? Cursor{at.epoch, at.file + 1, 0}
                                        : Cursor{at.epoch + 1, 0, 0};
  }
  Result<std::unique_ptr<RowReader>> Open(uint64_t epoch, size_t file) const;

  void StartReadingAhead();

  // Moves `next` past this trainer's next part, and returns a reader for that part, or null if
  // there is none. `reader` is null, or an open reader of the file at `next`. If the files are not
  // shared, each is one part.
  Result<std::unique_ptr<RowReader>> OpenOwnPart(Cursor* next,
                                                 std::unique_ptr<RowReader> reader) const;

  // Adds rows of the current file, up to `left`, the remainder of the pass's limit.
  Result<PartSummary> Take(PassLimit left, Pass* pass);
  Result<PartSummary> Fill(PassLimit left, Pass* pass);
  Status SkipBadRow(const Status& fault, uint64_t bad_rows) const;
  double Progress(uint64_t bytes_of_file) const;

  std::atomic<bool> abandoned_ = false;
  ReaderEnv env_;
  const Job& job_;
  const RowBuilder builder_;
  const std::vector<DataFile> inputs_;
  std::vector<double> bytes_before_ = {0};  // The offset of each input, then the total size.
  const uint64_t epochs_;
  const RowFilter wanted_;
  const size_t threads_;
  mutable HeldLog held_log_;  // The readers' messages, if several threads parse.
  uint64_t epoch_ = 0;
  size_t file_ = 0;
  size_t part_ = 0;                    // The part of file_, if the files are shared.
  uint64_t bad_rows_ = 0;              // In this epoch.
  std::unique_ptr<RowReader> reader_;  // The open reader of file_, unless there is ahead_.
  Group* group_ = nullptr;
  std::unique_ptr<ReadAhead> ahead_;
};

}  // namespace psctl
