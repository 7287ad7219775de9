#include "engine/formats/column_finder.h"

#include <algorithm>
#include <unordered_map>

#include "engine/base/text.h"
#include "engine/formats/cell_splitter.h"
#include "engine/formats/file_list.h"

namespace psctl {
namespace {

constexpr size_t kMaxLinesAboveHeader = 20;

constexpr size_t kMaxCells = 65'535;

using Names = std::vector<std::string>;

Names CellsOfLine(std::string_view line, std::string_view delimiter) {
  CellSplitter splitter;
  splitter.SplitLine(line, delimiter);
  Names cells;
  for (const std::string_view cell : splitter.cells()) {
    cells.emplace_back(Trim(cell));
    if (cells.size() > kMaxCells) break;  // Enough to detect that the limit is exceeded.
  }
  return cells;
}

constexpr const char* kNotUtf8Hint = " (the line is not UTF-8; set data.encoding)";

// Returns a hint to append to an error message if the line seems to be in a different format than
// the job says, and otherwise "".
std::string LineHint(std::string_view line, const DataSpec& data) {
  const DataSpec::Format format = data.format;
  if (!IsUtf8(line)) return kNotUtf8Hint;
  const auto count = [line](char c) { return std::count(line.begin(), line.end(), c); };
  const auto commas = count(',') + count(';');
  if (format == DataSpec::Format::kCsv && count('\t') > commas) {
    return " (the line has tabs, but data.format is \"csv\")";
  }
  if (format == DataSpec::Format::kTsv && commas > count('\t')) {
    return " (the line has commas or semicolons, but data.format is \"tsv\")";
  }
  const auto is_in_line = [line](const std::string& text) { return line.find(text) != kNowhere; };
  if (std::ranges::any_of(Delimiters(data), is_in_line)) return "";
  return " (the line has no known delimiter; name the text between cells in data.delimiter)";
}

struct Match {
  ColumnLayout layout;
  size_t found = 0;
  Status fault;  // About the first column that is absent or ambiguous.
};

// An exact name wins over one that differs in letter case.
Match MatchNames(const Names& names, const WantedColumns& wanted, const std::string& delimiter) {
  std::unordered_map<std::string, std::vector<size_t>> by_name;
  for (size_t i = 0; i < names.size(); ++i) by_name[Lowercase(Trim(names[i]))].push_back(i);
  Match match = {{delimiter, names.size(), {}, false, false}, 0, {}};
  for (const std::string& name : wanted.names) {
    std::vector<size_t> found = by_name[Lowercase(Trim(name))];
    const auto inexact = [&](size_t i) { return names[i] != name; };
    if (!std::all_of(found.begin(), found.end(), inexact)) std::erase_if(found, inexact);
    if (!found.empty()) ++match.found;
    if (found.size() == 1) {
      match.layout.positions.push_back(found[0]);
    } else if (found.empty() && wanted.optional.contains(name)) {
      match.layout.positions.push_back(ColumnLayout::kAbsent);
    } else if (match.fault.ok()) {
      match.fault = found.empty()
                        ? BadData("no column is named {}; {}", Quote(name), Suggest(name, names))
                        : BadData("columns {} and {} are both named {}", found[0] + 1, found[1] + 1,
                                  Quote(name));
    }
  }
  return match;
}

// Tries the line as a header, with each delimiter that the format allows.
Match MatchHeader(std::string_view line, const WantedColumns& wanted, const DataSpec& data) {
  std::optional<Match> best;
  for (const std::string& delimiter : Delimiters(data)) {
    const Names names = CellsOfLine(line, delimiter);
    Match match = MatchNames(names, wanted, delimiter);
    if (!match.fault.ok()) {
      Match bare = MatchNames(WithoutTableNames(names), wanted, delimiter);
      if (bare.found > match.found) match = std::move(bare);
    }
    if (!best || std::pair(match.found, match.layout.cell_count) >
                     std::pair(best->found, best->layout.cell_count)) {
      best = std::move(match);
    }
  }
  best->layout.has_header = true;
  return *best;
}

Result<ColumnLayout> SearchHeader(const DataSpec& data, const WantedColumns& wanted,
                                  LineReader& lines) {
  size_t most_found = 0;
  Status fault = BadData(
      "{}: no header names the job's columns, such as {}{}; for a file without "
      "a header, list them in data.columns",
      lines.Place(lines.number()), Quote(wanted.names[0]), LineHint(lines.line(), data));
  for (size_t tried = 0; tried <= kMaxLinesAboveHeader; ++tried) {
    PSCTL_ASSIGN(const std::string record, PeekWholeRecord(data, lines));
    const Match match = MatchHeader(record, wanted, data);
    if (match.layout.cell_count > kMaxCells) {
      return BadData("{}: more than the limit of {} columns", lines.Place(lines.number()),
                     kMaxCells);
    }
    if (match.fault.ok() && (match.found > 0 || tried == 0)) {
      for (auto breaks = std::ranges::count(record, '\n'); breaks > 0; --breaks) {
        PSCTL_TRY(lines.Next().status());
      }
      return match.layout;
    }
    if (match.found > most_found) {
      most_found = match.found;
      fault = BadData("{}: {}{}", lines.Place(lines.number()), match.fault.message(),
                      IsUtf8(lines.line()) ? "" : kNotUtf8Hint);
    }
    PSCTL_ASSIGN(const bool more, lines.Next());
    if (!more) break;
  }
  return fault;
}

Result<ColumnLayout> UseListedColumns(const Job& job, const WantedColumns& wanted,
                                      LineReader& lines) {
  const DataSpec& data = job.data;
  Names unlabelled = data.columns;
  for (const Target& target : job.targets) {
    if (std::ranges::count(wanted.names, target.column) == 0) {
      std::erase(unlabelled, target.column);
    }
  }
  Names required = data.columns;
  std::erase_if(required, [&](const auto& name) { return wanted.optional.contains(name); });
  // A quoted cell may continue on the next line. So if no delimiter gives an expected cell count,
  // choose the most likely delimiter, and let a bad row be rejected when it is read.
  std::string likeliest = Delimiters(data)[0];
  size_t most_cells = 1;
  const Names* names = &data.columns;
  for (const std::string& delimiter : Delimiters(data)) {
    const size_t cells = CellsOfLine(lines.line(), delimiter).size();
    const bool fits =
        cells == data.columns.size() || cells == unlabelled.size() || cells == required.size();
    if (fits || cells > most_cells) likeliest = delimiter;
    most_cells = std::max(most_cells, cells);
    if (!fits) continue;
    if (cells != data.columns.size()) names = cells == unlabelled.size() ? &unlabelled : &required;
    break;
  }
  const std::string hint = LineHint(lines.line(), data);
  if (most_cells == 1 && names->size() > 1 && !hint.empty()) {
    return BadData("{}: expected {} cells, found 1{}", lines.Place(lines.number()),
                   data.columns.size(), hint);
  }
  Match match = MatchNames(*names, wanted, likeliest);
  PSCTL_TRY(match.fault.At("data.columns"));
  match.layout.has_header = data.header.value_or(false);
  match.layout.lacks_labels = names == &unlabelled;
  // Some writers put a delimiter after the last cell too.
  if (most_cells == data.columns.size() + 1 && lines.line().ends_with(likeliest)) {
    ++match.layout.cell_count;
  }
  return match.layout;
}

}  // namespace

Names Delimiters(const DataSpec& data) {
  Names delimiters = {"\t", ",", ";", "|", "\x01"};
  if (data.format == DataSpec::Format::kCsv) delimiters = {",", ";"};
  if (data.format == DataSpec::Format::kTsv) delimiters = {"\t"};
  if (!data.delimiter.empty()) delimiters.insert(delimiters.begin(), data.delimiter);
  return delimiters;
}

Result<std::string> PeekWholeRecord(const DataSpec& data, LineReader& lines) {
  constexpr size_t kMostBytes = 64 << 10;
  CellSplitter splitter;
  const auto leaves_open = [&](const std::string& delimiter) {
    return splitter.EndsInQuotes(lines.line(), delimiter);
  };
  const auto has_odd_quotes = [](std::string_view line) {
    return std::ranges::count(line, '"') % 2 == 1;
  };
  std::string record(lines.line());
  if (!has_odd_quotes(record) || std::ranges::none_of(Delimiters(data), leaves_open)) return record;
  PSCTL_ASSIGN(const std::string_view ahead, lines.Peek(kMostBytes));
  for (const std::string_view line : Split(ahead, lines.ending())) {
    record.append("\n").append(line.substr(0, line.find_last_not_of('\r') + 1));
    if (has_odd_quotes(line)) return record;
  }
  return std::string(lines.line());
}

Names WithoutTableNames(const Names& names) {
  Names bare;
  for (const std::string& name : names) {
    const size_t dot = name.find('.');
    if (dot == kNowhere) return names;
    bare.push_back(name.substr(dot + 1));
  }
  return bare;
}

WantedColumns::WantedColumns(const RowBuilder& builder, std::string_view path)
    : names(builder.columns()),
      optional(builder.job().data.optional_columns),
      defaults(names.size()) {
  for (const auto& [key, value] : PartitionValues(path)) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (!EqualsIgnoringCase(names[i], key)) continue;
      optional.insert(names[i]);
      defaults[i] = value;
    }
  }
}

Result<std::vector<size_t>> MatchColumns(const Names& names, const WantedColumns& wanted) {
  if (names.empty()) return BadData("it has no columns");
  Match match = MatchNames(names, wanted, "");
  PSCTL_TRY(match.fault);
  return std::move(match.layout.positions);
}

std::optional<ColumnLayout> AsHeader(std::string_view line, const WantedColumns& wanted,
                                     const DataSpec& data) {
  const Match match = MatchHeader(line, wanted, data);
  return match.fault.ok() && match.found > 0 ? std::optional(match.layout) : std::nullopt;
}

Result<ColumnLayout> FindColumns(const Job& job, const WantedColumns& wanted, LineReader& lines) {
  if (job.data.columns.empty()) return SearchHeader(job.data, wanted, lines);
  if (!job.data.header) {
    if (auto layout = AsHeader(lines.line(), wanted, job.data)) return *layout;
  }
  return UseListedColumns(job, wanted, lines);
}

}  // namespace psctl
