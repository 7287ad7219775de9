#include "engine/data/row_reader.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/data/cell_splitter.h"
#include "engine/data/column_finder.h"

namespace psctl {
namespace {

bool IsBlank(std::string_view text) { return Trim(text).empty(); }

// CSV and TSV.
class DelimitedReader final : public RowReader {
 public:
  DelimitedReader(LineReader lines, const RowBuilder& builder)
      : lines_(std::move(lines)), builder_(builder) {}

  Status ReadHeader(const Job& job) {
    do {
      PSCTL_ASSIGN(const bool more, lines_.Next());
      if (!more) return {};
      // Without a header, a line of tabs may be a row whose cells are all empty.
    } while (lines_.line().empty() || (job.data.columns.empty() && IsBlank(lines_.line())));
    PSCTL_ASSIGN(layout_, FindColumns(job, builder_.columns(), lines_));
    line_is_unread_ = !layout_.has_header;
    if (layout_.has_header) header_ = lines_.line();
    return {};
  }

  Result<bool> Next(Rows* rows) override {
    for (;;) {
      if (!std::exchange(line_is_unread_, false)) {
        PSCTL_ASSIGN(const bool more, lines_.Next());
        if (!more) return false;
      }
      // Files joined with cat repeat their header.
      if (lines_.line().empty() || lines_.line() == header_) continue;
      const uint64_t number = lines_.number();
      PSCTL_TRY(splitter_.Split(lines_, layout_.delimiter));
      if (IsFiller()) continue;
      const Status status = AddRow(rows);
      if (!status.ok()) return status.At(lines_.Place(number));
      return true;
    }
  }

  LineMark mark() const override { return lines_.mark(); }

  uint64_t stored_bytes_read() const override { return lines_.stored_bytes_read(); }

  Status Resume(const LineMark& mark) override {
    if (mark.number < lines_.number()) return {};
    line_is_unread_ = false;
    return lines_.MoveTo(mark);
  }

 private:
  // Spreadsheets save empty rows as delimiters alone. When scoring, such a row is a real one, with
  // no values, and dropping it would shift every later score.
  bool IsFiller() const {
    const std::vector<std::string_view>& cells = splitter_.cells();
    return (builder_.purpose() == Purpose::kTraining || cells.size() != layout_.cell_count) &&
           std::all_of(cells.begin(), cells.end(), IsBlank);
  }

  Status AddRow(Rows* rows) const {
    const std::vector<std::string_view>& cells = splitter_.cells();
    if (cells.size() != layout_.cell_count) {
      return BadData("expected {} cells, as {} has, but found {}", layout_.cell_count,
                     layout_.has_header ? "the header" : "data.columns", cells.size());
    }
    return builder_.Add(cells, layout_.positions, rows);
  }

  LineReader lines_;
  const RowBuilder& builder_;
  CellSplitter splitter_;
  ColumnLayout layout_;
  std::string header_;
  bool line_is_unread_ = false;
};

}  // namespace

Result<std::unique_ptr<RowReader>> RowReader::Open(FileSystem& files, const std::string& path,
                                                   const Job& job, const RowBuilder& builder) {
  PSCTL_ASSIGN(LineReader lines, LineReader::Open(files, path));
  auto reader = std::make_unique<DelimitedReader>(std::move(lines), builder);
  PSCTL_TRY(reader->ReadHeader(job));
  return std::unique_ptr<RowReader>(std::move(reader));
}

}  // namespace psctl
