// CSV and TSV.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/formats/cell_splitter.h"
#include "engine/formats/column_finder.h"
#include "engine/formats/text_row_reader.h"

namespace psctl {
namespace {

bool IsBlank(std::string_view text) { return Trim(text).empty(); }

// Files joined with cat also repeat their byte order mark.
std::string_view WithoutByteOrderMark(std::string_view line) {
  return line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// Whether no reading of `line` can leave a quoted cell open at its end. That is so if its quotes
// come in pairs, each of which opens a cell or follows the pair before it, and none may be escaped
// with a backslash.
bool ClosesItsQuotes(std::string_view line, std::string_view delimiter) {
  for (size_t open = line.find('"'); open != kNowhere;) {
    if (delimiter.size() > 1 || delimiter[0] == '\\') return false;
    if (open > 0 && line[open - 1] != delimiter[0] && line[open - 1] != '"') return false;
    const size_t close = line.find('"', open + 1);
    if (close == kNowhere || line[close - 1] == '\\') return false;
    open = line.find('"', close + 1);
  }
  return true;
}

class DelimitedReader final : public TextRowReader {
 public:
  DelimitedReader(LineReader lines, const RowBuilder& builder, Logger* logger)
      : TextRowReader(std::move(lines)),
        builder_(builder),
        data_(builder.job().data),
        wanted_(builder, this->lines().name()),
        logger_(logger),
        decimal_marks_(data_.canonical && !data_.decimal ? builder.columns().size() : 0) {}

  Status ReadHeader() {
    do {
      PSCTL_ASSIGN(const bool more, NextLine());
      if (!more) return {};
      // Without a header, a line of tabs may be a row whose cells are all empty.
    } while (lines().line().empty() || (data_.columns.empty() && IsBlank(lines().line())));
    PSCTL_ASSIGN(layout_, FindColumns(builder_.job(), wanted_, lines()));
    for (size_t i = 0; i < layout_.positions.size(); ++i) {
      if (layout_.positions[i] != ColumnLayout::kAbsent) continue;
      layout_.positions[i] = layout_.cell_count + added_cells_.size();
      added_cells_.push_back(wanted_.defaults[i]);
    }
    has_labels_ = builder_.reads_targets() || HasLabelColumn();
    if (layout_.has_header) {
      header_ = lines().line();
    } else {
      PutLineBack();
    }
    if (layout_.lacks_labels && logger_ != nullptr) {
      logger_->Info(
          fmt::format("{}: {} cells, so taking these as the job's columns without the label",
                      lines().Place(lines().number()), layout_.cell_count));
    }
    return {};
  }

 private:
  bool CanFork() const override { return true; }
  std::span<char> decimal_marks() override { return decimal_marks_; }

  std::unique_ptr<TextRowReader> Fork(LineReader excerpt) const override {
    auto fork = std::make_unique<DelimitedReader>(std::move(excerpt), builder_, nullptr);
    fork->layout_ = layout_;
    fork->header_ = header_;
    fork->has_labels_ = has_labels_;
    fork->added_cells_ = added_cells_;
    return fork;
  }

  bool IsWholeRow(std::string_view line) const override {
    const auto is_value = [this](char c) {
      return c != ' ' && c != '\t' && c != '"' && layout_.delimiter.find(c) == kNowhere;
    };
    return std::ranges::any_of(line, is_value) && WithoutByteOrderMark(line) != header_ &&
           ClosesItsQuotes(line, layout_.delimiter);
  }

  Result<bool> Read(Rows* rows) override {
    for (;;) {
      PSCTL_ASSIGN(const bool more, NextLine());
      if (!more) return false;
      if (lines().line().empty() || WithoutByteOrderMark(lines().line()) == header_) continue;
      const uint64_t number = lines().number();
      PSCTL_TRY(splitter_.Split(lines(), layout_.delimiter, layout_.cell_count));
      if (IsFiller()) continue;
      if (IsAnotherHeader()) {
        return BadData(
            "{}: a second header, with other columns or another order; give each part as "
            "a file of its own",
            lines().Place(number));
      }
      WarnOfSwallowedRows(number);
      if (rows == nullptr) return true;
      if (const Status status = AddRow(lines().number() > number, rows); !status.ok()) {
        return status.At(lines().Place(number));
      }
      return true;
    }
  }

  // REQUIRES: the reader is still on the line from which the layout was inferred.
  bool HasLabelColumn() {
    const Job& job = builder_.job();
    if (job.heads.empty()) return true;
    if (!layout_.has_header) return !layout_.lacks_labels;
    splitter_.SplitLine(lines().line(), layout_.delimiter);
    return std::ranges::any_of(splitter_.cells(), [&job](std::string_view name) {
      return EqualsIgnoringCase(Trim(name), job.targets[job.heads[0].target].column);
    });
  }

  // Whether to skip the record as blank. Spreadsheets save an empty row as just delimiters. But in
  // a file without labels, a real row whose values are all missing looks the same, and skipping it
  // would misalign every later score.
  bool IsFiller() const {
    const std::span<const std::string_view> cells = splitter_.cells();
    return (has_labels_ || cells.size() != layout_.cell_count) &&
           std::all_of(cells.begin(), cells.end(), IsBlank);
  }

  // Whether the record is a second header. Looking for one column's name first is cheap, and rules
  // out nearly every row.
  bool IsAnotherHeader() {
    const std::vector<std::string>& wanted = builder_.columns();
    const std::string_view name = Trim(wanted.back());
    const auto names_it = [name](std::string_view cell) {
      constexpr char kCaseBit = 0x20;
      if (cell.empty() || name.empty()) return false;
      const bool may_end_alike = (cell.back() | kCaseBit) == (name.back() | kCaseBit);
      return (may_end_alike || cell.back() == ' ') && EqualsIgnoringCase(Trim(cell), name);
    };
    return layout_.has_header && wanted.size() > 1 &&
           std::ranges::any_of(splitter_.cells(), names_it) &&
           AsHeader(WithoutByteOrderMark(lines().line()), wanted_, data_);
  }

  Status AddRow(bool spans_lines, Rows* rows) {
    const std::span<const std::string_view> cells = splitter_.cells();
    if (cells.size() != layout_.cell_count) {
      return BadRow("expected {} cells, as {} has, but found {}", layout_.cell_count,
                    layout_.has_header ? "the header" : "data.columns", cells.size());
    }
    // The ASCII shortcut sees only the last line, so the rare row that spans lines is always
    // checked.
    const bool may_be_other = data_.canonical && (spans_lines || !IsAscii(lines().line()));
    for (size_t i = 0; may_be_other && i < layout_.positions.size(); ++i) {
      if (layout_.positions[i] >= cells.size()) continue;
      PSCTL_TRY(CheckUtf8(wanted_.names[i], cells[layout_.positions[i]]));
    }
    if (added_cells_.empty()) return builder_.Add(cells, layout_.positions, rows, decimal_marks_);
    padded_cells_.assign(cells.begin(), cells.end());
    padded_cells_.insert(padded_cells_.end(), added_cells_.begin(), added_cells_.end());
    return builder_.Add(padded_cells_, layout_.positions, rows, decimal_marks_);
  }

  // Two stray quotes turn all the rows between them into one valid cell, so warn if that seems to
  // have happened.
  void WarnOfSwallowedRows(uint64_t first) {
    const size_t like_rows = splitter_.lines_like_rows();
    if (logger_ == nullptr || like_rows < 2 || like_rows + 1 < lines().number() - first) return;
    std::exchange(logger_, nullptr)
        ->Warning(fmt::format("{}: a quoted cell runs to line {}, over lines that look like rows; "
                              "is the quote a stray one?",
                              lines().Place(first), lines().number()));
  }

  const RowBuilder& builder_;
  const DataSpec& data_;
  const WantedColumns wanted_;
  Logger* logger_;  // Set to null after the first warning.
  CellSplitter splitter_;
  ColumnLayout layout_;
  std::string header_;
  bool has_labels_ = true;
  std::vector<char> decimal_marks_;
  std::vector<std::string_view> added_cells_;  // For the columns that the file lacks.
  std::vector<std::string_view> padded_cells_;
};

}  // namespace

Result<std::unique_ptr<RowReader>> NewDelimitedReader(LineReader lines, const RowBuilder& builder,
                                                      Logger* logger) {
  auto reader = std::make_unique<DelimitedReader>(std::move(lines), builder, logger);
  PSCTL_TRY(reader->ReadHeader());
  return std::unique_ptr<RowReader>(std::move(reader));
}

}  // namespace psctl
