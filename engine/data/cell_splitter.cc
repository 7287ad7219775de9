#include "engine/data/cell_splitter.h"

#include <algorithm>
#include <array>
#include <bit>

#include "engine/base/bytes.h"
#include "engine/base/simd.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// The position of the quote that closes a cell, in which "" is a quote; or kNowhere.
size_t ClosingQuote(std::string_view inside) {
  size_t at = inside.find('"');
  while (at != kNowhere && inside.substr(at + 1).starts_with('"')) at = inside.find('"', at + 2);
  return at;
}

std::string_view SkipSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

bool EndsCell(std::string_view rest, char delimiter) {
  rest = SkipSpaces(rest);
  return rest.empty() || rest.front() == delimiter;
}

bool OpensQuote(std::string_view cell, char delimiter, bool quotes_are_rare) {
  if (!cell.starts_with('"')) return false;
  if (!quotes_are_rare) return true;
  const size_t close = ClosingQuote(cell.substr(1));
  return close != kNowhere && EndsCell(cell.substr(close + 2), delimiter);
}

constexpr size_t kScanBytes = 64;

// A bit for each of the first kScanBytes, which is set where a cell ends.
uint64_t FindEnds(std::string_view text, char delimiter) {
  std::array<char, kScanBytes> last;
  const char* block = text.data();
  if (text.size() < kScanBytes) {
    // Bytes past the end must not be delimiters, and a NUL may be one.
    last.fill(static_cast<char>(~delimiter));
    last[text.copy(last.data(), kScanBytes - 1)] = delimiter;
    block = last.data();
  }
  uint64_t ends = 0;
  for (size_t i = 0; i < kScanBytes; i += 16) {
    ends |= uint64_t{MatchBytes(block + i, delimiter)} << i;
  }
  return ends;
}

}  // namespace

void CellSplitter::SplitPlain(std::string_view line, char delimiter) {
  size_t count = 0;
  size_t start = 0;
  for (size_t first = 0; first <= line.size(); first += kScanBytes) {
    std::string_view* cells = AtLeast(count + kScanBytes, &cells_);
    for (uint64_t ends = FindEnds(line.substr(first), delimiter); ends != 0; ends &= ends - 1) {
      const size_t end = first + std::countr_zero(ends);
      cells[count++] = {line.data() + start, end - start};
      start = end + 1;
    }
  }
  count_ = count;
}

bool CellSplitter::Unquote(std::string_view line, char delimiter, bool quotes_are_rare,
                           bool* open) {
  for (;;) {
    if (!*open && OpensQuote(SkipSpaces(line), delimiter, quotes_are_rare)) {
      line = SkipSpaces(line).substr(1);
      *open = true;
    }
    if (*open) {
      const size_t close = ClosingQuote(line);
      for (size_t i = 0; i < std::min(close, line.size()); i += line[i] == '"' ? 2 : 1) {
        text_ += line[i];
      }
      if (close == kNowhere) return true;
      *open = false;
      line = SkipSpaces(line.substr(close + 1));
      if (!EndsCell(line, delimiter)) return false;
    }
    const size_t end = line.find(delimiter);
    text_ += line.substr(0, end);
    if (end == kNowhere) return true;
    text_ += '\0';
    line.remove_prefix(end + 1);
  }
}

void CellSplitter::SplitLine(std::string_view line, char delimiter) {
  bool open = false;
  text_.clear();
  Unquote(line, delimiter, delimiter == '\t', &open);
  SplitPlain(text_, '\0');
}

Status CellSplitter::Split(LineReader& lines, char delimiter, size_t expected_cells) {
  lines_like_rows_ = 0;
  if (lines.line().find('"') == kNowhere) {
    SplitPlain(lines.line(), delimiter);
    return {};
  }
  const uint64_t first = lines.number();
  const auto plain_cells = [&] {
    return static_cast<size_t>(std::count(lines.line().begin(), lines.line().end(), delimiter)) + 1;
  };
  const bool quotes_are_rare = delimiter == '\t' && plain_cells() >= expected_cells;
  text_.clear();
  for (bool open = false;;) {
    if (!Unquote(lines.line(), delimiter, quotes_are_rare, &open)) {
      // Skipping this would also skip, uncounted, whatever rows the quote has swallowed.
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
