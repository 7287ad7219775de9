#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/line_reader.h"

namespace psctl {

// Splits CSV and TSV records into cells. Quoting follows RFC 4180, but Spark's \" escape is
// accepted in a record that parses only that way. A quote inside an unquoted cell is ordinary text.
// TSV writers rarely quote, so a TSV cell counts as quoted only if its quote is properly closed on
// the same line, or if the line alone has too few cells.
class CellSplitter {
 public:
  // Splits the reader's current line, and reads further lines while a quoted cell is open.
  Status Split(LineReader& lines, std::string_view delimiter, size_t expected_cells);

  // How many continuation lines of the last Split had the expected number of cells on their own.
  // Such lines suggest that a stray quote has merged several rows.
  size_t lines_like_rows() const { return lines_like_rows_; }

  // Splits a single line. An unclosed quote extends to the end of the line.
  void SplitLine(std::string_view line, std::string_view delimiter);

  // Whether `text` has valid quoting so far, and ends inside a quoted cell.
  bool EndsInQuotes(std::string_view text, std::string_view delimiter);

  // Valid until the next split, and until the line reader moves.
  std::span<const std::string_view> cells() const { return std::span(cells_).first(count_); }

 private:
  struct Dialect {
    std::string_view delimiter;
    bool quotes_are_rare = false;
    char escape = '"';  // The character that escapes a quote inside a quoted cell.
  };

  void SplitPlain(std::string_view line, char delimiter);

  // Adds a line's cells to text_. `open` says whether it begins inside quotes, and is updated.
  // Returns false if text follows a closing quote.
  bool Unquote(std::string_view line, const Dialect& dialect, bool* open);

  // The result of a trial parse, ordered from worst to best.
  enum class Outcome { kBad, kOpen, kFits };
  // Reports the outcome of continuing the record with `text`, without changing the splitter's
  // state.
  Outcome Try(std::string_view text, char ending, const Dialect& dialect, size_t expected_cells,
              bool open);

  // Returns the escape character, a quote or a backslash, with which to parse the current line.
  Result<char> ChooseEscape(LineReader& lines, std::string_view delimiter, size_t expected_cells,
                            bool open);

  std::vector<std::string_view> cells_;  // Only the first count_ are in use.
  size_t count_ = 0;
  size_t ended_cells_ = 0;  // The number of complete cells in text_.
  size_t lines_like_rows_ = 0;
  std::string text_;  // The unquoted cells, separated by NUL, which no line contains.
};

}  // namespace psctl
