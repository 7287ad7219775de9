#include "engine/formats/cell_splitter.h"

#include <algorithm>
#include <bit>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/simd.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Returns the position of the quote that closes a cell, or kNowhere. Quotes that are escaped with
// `escape` are skipped.
size_t ClosingQuote(std::string_view inside, char escape) {
  if (escape == '"') {
    size_t at = inside.find('"');
    while (at != kNowhere && inside.substr(at + 1).starts_with('"')) at = inside.find('"', at + 2);
    return at;
  }
  size_t at = inside.find_first_of("\"\\");
  while (at != kNowhere && inside[at] != '"') at = inside.find_first_of("\"\\", at + 2);
  return at;
}

// Skips spaces around a quoted cell, except for a space that starts the delimiter.
std::string_view SkipSpaces(std::string_view text, std::string_view delimiter) {
  while (text.starts_with(' ') && !text.starts_with(delimiter)) text.remove_prefix(1);
  return text;
}

bool EndsCell(std::string_view rest, std::string_view delimiter) {
  rest = SkipSpaces(rest, delimiter);
  return rest.empty() || rest.starts_with(delimiter);
}

// Programs that write tabs, Hive's ^A or a longer delimiter hardly ever quote.
bool RarelyQuotes(std::string_view delimiter) {
  return delimiter == "\t" || delimiter == "\x01" || delimiter.size() > 1;
}

size_t CountPlainCells(std::string_view line, std::string_view delimiter) {
  if (delimiter.size() == 1) return std::ranges::count(line, delimiter[0]) + 1;
  size_t cells = 1;
  for (size_t at = 0; (at = line.find(delimiter, at)) != kNowhere; at += delimiter.size()) ++cells;
  return cells;
}

constexpr size_t kLookAheadBytes = 64 << 10;

}  // namespace

// How many cells end in a block is unpredictable, so they are written several at a time. Those that
// are too many are empty, and are overwritten or ignored.
PSCTL_VECTORIZED void CellSplitter::SplitPlain(std::string_view line, char delimiter) {
  constexpr size_t kCellsAtOnce = 4;
  size_t count = 0;
  size_t start = 0;
  for (size_t first = 0; first <= line.size(); first += kPieceScanBytes) {
    std::string_view* cell = AtLeast(count + kPieceScanBytes, &cells_) + count;
    uint64_t ends = FindPieceEnds(line, first, delimiter);
    if (ends == 0) continue;
    count += std::popcount(ends);
    const uint64_t last = std::bit_floor(ends);
    while (ends != 0) {
      for (size_t i = 0; i < kCellsAtOnce; ++i, ends &= ends - 1) {
        const size_t end = first + std::countr_zero(ends | last);
        const size_t begin = std::min(start, end);
        *cell++ = {line.data() + begin, end - begin};
        start = end + 1;
      }
    }
  }
  count_ = count;
}

bool CellSplitter::Unquote(std::string_view line, const Dialect& dialect, bool* open) {
  const std::string_view delimiter = dialect.delimiter;
  const auto opens_quote = [&](std::string_view cell) {
    if (!cell.starts_with('"')) return false;
    if (!dialect.quotes_are_rare) return true;
    const size_t close = ClosingQuote(cell.substr(1), dialect.escape);
    return close != kNowhere && EndsCell(cell.substr(close + 2), delimiter);
  };
  for (;;) {
    if (!*open && opens_quote(SkipSpaces(line, delimiter))) {
      line = SkipSpaces(line, delimiter).substr(1);
      *open = true;
    }
    if (*open) {
      const size_t close = ClosingQuote(line, dialect.escape);
      const std::string_view inside = line.substr(0, close);
      for (size_t i = 0; i < inside.size(); ++i) {
        const bool escapes = inside[i] == dialect.escape && i + 1 < inside.size() &&
                             (inside[i + 1] == '"' || inside[i + 1] == dialect.escape);
        text_ += inside[escapes ? ++i : i];
      }
      if (close == kNowhere) return true;
      *open = false;
      line = SkipSpaces(line.substr(close + 1), delimiter);
      if (!EndsCell(line, delimiter)) return false;
    }
    const size_t end = line.find(delimiter);
    text_ += line.substr(0, end);
    if (end == kNowhere) return true;
    text_ += '\0';
    ++ended_cells_;
    line.remove_prefix(end + delimiter.size());
  }
}

CellSplitter::Outcome CellSplitter::Try(std::string_view text, char ending, const Dialect& dialect,
                                        size_t expected_cells, bool open) {
  const size_t text_bytes = text_.size();
  const size_t ended_cells = ended_cells_;
  bool parsed = true;
  do {
    std::string_view line = text.substr(0, text.find(ending));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    while (line.ends_with('\r')) line.remove_suffix(1);
    parsed = Unquote(line, dialect, &open);
  } while (parsed && open && !text.empty());
  const bool fits = std::exchange(ended_cells_, ended_cells) + 1 == expected_cells;
  text_.resize(text_bytes);
  if (parsed && open) return Outcome::kOpen;
  return parsed && fits ? Outcome::kFits : Outcome::kBad;
}

// The choice depends on no earlier record, so that it is the same after a resume.
Result<char> CellSplitter::ChooseEscape(LineReader& lines, std::string_view delimiter,
                                        size_t expected_cells, bool open) {
  if (lines.line().find("\\\"") == kNowhere) return '"';
  const auto outcome = [&](std::string_view text, char escape) {
    return Try(text, lines.ending(), {delimiter, false, escape}, expected_cells, open);
  };
  const Outcome standard = outcome(lines.line(), '"');
  if (outcome(lines.line(), '\\') <= standard) return '"';
  if (standard == Outcome::kBad) return '\\';
  // With Spark's escape the record ends on this line, but under RFC 4180 a quoted cell is still
  // open. Look ahead to see which reading fits.
  PSCTL_ASSIGN(const std::string_view ahead, lines.Peek(kLookAheadBytes));
  const size_t ended_cells = ended_cells_;
  const size_t text_bytes = text_.size();
  Unquote(lines.line(), {delimiter}, &open);
  const Outcome rest = outcome(ahead, '"');
  ended_cells_ = ended_cells;
  text_.resize(text_bytes);
  return rest == Outcome::kFits ? '"' : '\\';
}

void CellSplitter::SplitLine(std::string_view line, std::string_view delimiter) {
  bool open = false;
  text_.clear();
  const bool rare = RarelyQuotes(delimiter);
  if (!Unquote(line, {delimiter, rare}, &open) || open) {
    text_.clear();
    open = false;
    Unquote(line, {delimiter, rare, line.find("\\\"") != kNowhere ? '\\' : '"'}, &open);
  }
  SplitPlain(text_, '\0');
}

bool CellSplitter::EndsInQuotes(std::string_view text, std::string_view delimiter) {
  bool open = false;
  text_.clear();
  return Unquote(text, {delimiter}, &open) && open;
}

Status CellSplitter::Split(LineReader& lines, std::string_view delimiter, size_t expected_cells) {
  lines_like_rows_ = 0;
  if (delimiter.size() == 1 && lines.line().find('"') == kNowhere) {
    SplitPlain(lines.line(), delimiter[0]);
    return {};
  }
  const uint64_t first = lines.number();
  const auto plain_cells = [&] { return CountPlainCells(lines.line(), delimiter); };
  Dialect dialect = {delimiter, RarelyQuotes(delimiter) && plain_cells() >= expected_cells};
  text_.clear();
  ended_cells_ = 0;
  for (bool open = false;;) {
    PSCTL_ASSIGN(dialect.escape, ChooseEscape(lines, delimiter, expected_cells, open));
    if (!Unquote(lines.line(), dialect, &open)) {
      // A record that spans lines is not a skippable bad row: skipping it would silently drop any
      // rows inside the stray quote.
      return {lines.number() == first ? Status::Code::kBadRow : Status::Code::kBadData,
              lines.Place(first) +
                  ": text follows the closing quote of a cell; inside quotes, write \" as \"\""};
    }
    if (!open) break;
    text_ += '\n';
    auto more = lines.Next();
    if (more.status().code() == Status::Code::kBadRow) {
      return BadData("{}", more.status().message());
    }
    PSCTL_TRY(more.status());
    if (!*more || text_.size() > LineReader::kMaxLineBytes) {
      return BadData("{}: a quoted cell is not closed{}", lines.Place(first),
                     *more ? " within " + HumanBytes(LineReader::kMaxLineBytes) : "");
    }
    if (plain_cells() == expected_cells) ++lines_like_rows_;
  }
  SplitPlain(text_, '\0');
  return {};
}

}  // namespace psctl
