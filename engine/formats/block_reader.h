// Parses one file on several threads, with the same rows, positions and messages as on one.
#pragma once

#include "engine/base/ordered_tasks.h"
#include "engine/formats/row_reader.h"

namespace psctl {

class TextRowReader;

// Keeps a reader's messages until the rows before them have been used. Unlike other loggers, it is
// only for the thread that is using the reader.
class HeldLog final : public Logger {
 public:
  struct Line {
    void WriteTo(Logger& logger) const { warns ? logger.Warning(text) : logger.Info(text); }

    bool warns;
    std::string text;
  };

  void Info(std::string_view line) override { lines_.push_back({false, std::string(line)}); }
  void Warning(std::string_view line) override { lines_.push_back({true, std::string(line)}); }
  bool interactive() const override { return false; }
  void ShowStatus(std::string_view /*line*/) override {}

  bool empty() const { return lines_.empty(); }
  std::vector<Line> Take() { return std::exchange(lines_, {}); }

 private:
  std::vector<Line> lines_;
};

// Consecutive rows of a file, and all else that a RowReader would have told of them.
struct RowBlock {
  // A block is made from this many rows, counting those that are bad or not selected. It may have
  // fewer if it is the last, or ends with a failure.
  static constexpr size_t kRows = 512;

  struct Position {
    RowMark mark;
    uint64_t stored_bytes = 0;
  };

  // A line for the log, or else a failure of RowReader::Next. Only kBadRow is followed by more.
  struct Event {
    size_t rows_before;
    Status failure;
    HeldLog::Line line = {};
  };

  explicit RowBlock(const Job& job) : rows(job) {}

  bool HasFailure() const;

  Rows rows;
  std::vector<Position> positions;  // The reader's, after each row, if they were asked for.
  std::vector<Event> events;

  bool is_last = false;  // Whether nothing more can be read.
  Position end;          // The reader's position after the block.
  std::string place;     // RowReader::Place after the block.
};

// Reads a RowReader's rows as blocks. One thread at a time finds where the next block's rows end,
// which is quick, and copies their text. It then parses them while the others go on. Parquet, and
// the first rows of a text file, are parsed by one thread at a time.
class BlockReader {
 public:
  struct Options {
    size_t threads = 1;  // Counting the caller's.
    bool keeps_positions = false;
    HeldLog* log = nullptr;  // The reader's logger, if its lines are to become events.
  };

  using Task = OrderedTasks::Task;

  // `reader` and `job` must outlive this. Nothing else may use the reader meanwhile.
  BlockReader(RowReader& reader, const Job& job, Options options);
  ~BlockReader();

  size_t slots() const { return tasks_.slots(); }

  // Reads to the end, or to the first failure other than kBadRow, which is an event of the last
  // block. `work` and `finish` are steps as in OrderedTasks. `work` may be null, and is not called
  // for a block with a failure. A block may still gain one afterwards, which `finish` then sees.
  // `finish` may swap the block for another. Returns its first failure, if any.
  Status Read(const std::function<void(Task, RowBlock&)>& work,
              const std::function<Status(Task, RowBlock&)>& finish);

 private:
  struct Slot;

  bool Begin(Slot& slot);
  void ParseHere(size_t count, RowBlock* block);
  void Cut(Slot& slot);
  Result<bool> SkipRow();
  void NoteEnd(RowBlock* block) const;
  void TakeLog(size_t rows_before, std::vector<RowBlock::Event>* events) const;
  void ParseCut(Slot& slot, std::span<const char> decimal_marks) const;
  bool MergeDecimalMarks(const Slot& slot);

  RowReader& reader_;
  TextRowReader* const text_;  // The same reader, or null if it is not one of text.
  const Job& job_;
  const Options options_;
  OrderedTasks tasks_;
  std::vector<std::unique_ptr<Slot>> slots_;
  bool begun_ = false;
};

}  // namespace psctl
