#include "engine/formats/block_reader.h"

#include <algorithm>

#include "engine/formats/text_row_reader.h"

namespace psctl {
namespace {

// A block with more text is completed by one thread, so that very long lines are not all in memory.
constexpr uint64_t kMaxExcerptBytes = 16 << 20;

bool EndsReading(const Status& status) {
  return !status.ok() && status.code() != Status::Code::kBadRow;
}

}  // namespace

struct BlockReader::Slot {
  struct CutRow {
    uint64_t stored_bytes;
    bool wanted;
  };

  explicit Slot(const Job& job) : block(job) {}

  RowBlock block;
  bool is_cut = false;    // Whether the members below describe the block.
  bool is_short = false;  // Whether it has reached kMaxExcerptBytes, and lacks some of its rows.
  std::unique_ptr<TextRowReader> fork;
  uint64_t first_row = 0;
  std::vector<CutRow> cut_rows;
  std::vector<RowBlock::Event> cut_events;  // Their rows_before count cut_rows.
};

bool RowBlock::HasFailure() const {
  return std::ranges::any_of(events, [](const Event& event) { return !event.failure.ok(); });
}

BlockReader::BlockReader(RowReader& reader, const Job& job, Options options)
    : reader_(reader),
      text_(dynamic_cast<TextRowReader*>(&reader)),
      job_(job),
      options_(options),
      tasks_{options.threads},
      slots_(tasks_.slots()) {}

BlockReader::~BlockReader() = default;

void BlockReader::TakeLog(size_t rows_before, std::vector<RowBlock::Event>* events) const {
  if (options_.log == nullptr || options_.log->empty()) return;
  for (HeldLog::Line& line : options_.log->Take()) {
    events->push_back({rows_before, {}, std::move(line)});
  }
}

void BlockReader::NoteEnd(RowBlock* block) const {
  block->end = {reader_.mark(), reader_.stored_bytes_read()};
  block->place = reader_.Place();
}

// Stops at a bad row, so that it is reported without waiting for more input.
void BlockReader::ParseHere(size_t count, RowBlock* block) {
  for (; count > 0; --count) {
    const size_t rows_before = block->rows.count;
    auto more = reader_.Next(&block->rows);
    TakeLog(rows_before, &block->events);
    if (!more.ok() || !*more) {
      if (!more.ok()) block->events.push_back({rows_before, more.status()});
      block->is_last = more.status().code() != Status::Code::kBadRow;
      break;
    }
    if (options_.keeps_positions) {
      block->positions.push_back({reader_.mark(), reader_.stored_bytes_read()});
    }
  }
  NoteEnd(block);
}

Result<bool> BlockReader::SkipRow() {
  auto more = text_->NextLine();
  if (!more.ok() || !*more || text_->IsWholeRow(text_->lines().line())) return more;
  text_->PutLineBack();
  return reader_.Read(nullptr);
}

void BlockReader::Cut(Slot& slot) {
  LineReader& lines = text_->lines();
  if (slot.fork == nullptr) slot.fork = text_->Fork(lines.NewExcerpt());
  slot.first_row = reader_.rows_read_;
  slot.cut_rows.clear();
  slot.cut_events.clear();
  lines.BeginExcerpt(&slot.fork->lines());
  while (slot.cut_rows.size() < RowBlock::kRows) {
    slot.is_short = lines.excerpt_bytes() > kMaxExcerptBytes;
    if (slot.is_short) break;
    auto more = SkipRow();
    TakeLog(slot.cut_rows.size(), &slot.cut_events);
    // The fork will find a bad row for itself.
    slot.block.is_last = more.ok() ? !*more : EndsReading(more.status());
    if (slot.block.is_last) {
      if (!more.ok()) slot.cut_events.push_back({slot.cut_rows.size(), more.status()});
      break;
    }
    slot.cut_rows.push_back({options_.keeps_positions ? lines.stored_bytes_read() : 0,
                             !reader_.wanted_ || reader_.wanted_(reader_.rows_read_)});
    ++reader_.rows_read_;
  }
  lines.EndExcerpt();
  NoteEnd(&slot.block);
}

// `decimal_marks` are those of the rows before the block, or empty if they are not known yet.
void BlockReader::ParseCut(Slot& slot, std::span<const char> decimal_marks) const {
  RowBlock& block = slot.block;
  block.rows.Clear();
  block.positions.clear();
  block.events.clear();
  RowReader& fork = *slot.fork;
  slot.fork->lines().Rewind();
  std::ranges::fill(slot.fork->decimal_marks(), 0);
  std::ranges::copy(decimal_marks, slot.fork->decimal_marks().begin());
  auto event = slot.cut_events.begin();
  for (size_t i = 0;; ++i) {
    for (; event != slot.cut_events.end() && event->rows_before == i; ++event) {
      block.events.push_back({block.rows.count, event->failure, event->line});
    }
    if (i == slot.cut_rows.size()) return;
    const auto [stored_bytes, wanted] = slot.cut_rows[i];
    auto more = fork.Read(wanted ? &block.rows : nullptr);
    if (more.ok()) {
      PSCTL_CHECK(*more);
      if (!wanted || !options_.keeps_positions) continue;
      block.positions.push_back({{fork.line_mark(), slot.first_row + i + 1}, stored_bytes});
      continue;
    }
    const bool ends = EndsReading(more.status());
    if (wanted || ends) block.events.push_back({block.rows.count, more.status()});
    if (!ends) continue;
    block.is_last = true;
    return;
  }
}

// Returns false, and changes nothing, if the block has another mark in a column than earlier rows.
bool BlockReader::MergeDecimalMarks(const Slot& slot) {
  const std::span<char> known = text_->decimal_marks();
  const std::span<const char> found = slot.fork->decimal_marks();
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i] != 0 && found[i] != 0 && known[i] != found[i]) return false;
  }
  for (size_t i = 0; i < known.size(); ++i) known[i] = known[i] != 0 ? known[i] : found[i];
  return true;
}

// Returns whether the next block may begin at once.
bool BlockReader::Begin(Slot& slot) {
  RowBlock& block = slot.block;
  block.is_last = slot.is_short = false;
  // The first block takes any line that has been put back, and spares a small file the forks.
  slot.is_cut =
      std::exchange(begun_, true) && options_.threads > 1 && text_ != nullptr && text_->CanFork();
  if (slot.is_cut) {
    Cut(slot);
  } else {
    block.rows.Clear();
    block.positions.clear();
    block.events.clear();
    ParseHere(RowBlock::kRows, &block);
  }
  return !block.is_last && !slot.is_short;
}

Status BlockReader::Read(const std::function<void(Task, RowBlock&)>& work,
                         const std::function<Status(Task, RowBlock&)>& finish) {
  const auto work_on = [&](Task task, RowBlock& block) {
    if (work && !block.HasFailure()) work(task, block);
  };
  tasks_.begin = [this](Task task) -> Result<bool> {
    if (slots_[task.slot] == nullptr) slots_[task.slot] = std::make_unique<Slot>(job_);
    return Begin(*slots_[task.slot]);
  };
  tasks_.work = [&](Task task) {
    Slot& slot = *slots_[task.slot];
    if (slot.is_cut) ParseCut(slot, {});
    if (!slot.is_short) work_on(task, slot.block);
    return Status();
  };
  bool ended = false;
  tasks_.finish = [&](Task task) -> Status {
    Slot& slot = *slots_[task.slot];
    // Parsing again finds the row at which the marks first differ, and fails there.
    if (slot.is_cut && !MergeDecimalMarks(slot)) ParseCut(slot, text_->decimal_marks());
    if (slot.is_short) {
      // No block has begun since this one, and all others have finished.
      if (!slot.block.is_last) ParseHere(RowBlock::kRows - slot.cut_rows.size(), &slot.block);
      work_on(task, slot.block);
    }
    const bool is_last = slot.block.is_last;
    PSCTL_TRY(finish(task, slot.block));
    ended = is_last;
    // If a fork has failed for good, later blocks may have begun, and must not finish.
    return ended ? Stopped("the last block has been read") : Status();
  };
  Status status;
  while (status.ok()) status = tasks_.Run();
  return ended ? Status() : status;
}

}  // namespace psctl
