#include "engine/init/table_columns.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/text.h"
#include "engine/formats/cell_splitter.h"
#include "engine/formats/column_finder.h"
#include "engine/formats/file_list.h"
#include "engine/formats/parquet_reader.h"
#include "engine/formats/text_row_reader.h"
#include "engine/formats/token_formats.h"

namespace psctl {
namespace {

using Names = std::vector<std::string>;

// Room for a header below the longest title that training allows.
constexpr size_t kFirstLines = 21;
constexpr size_t kMaxInitColumns = 10'000;

constexpr const char* kPaddleAdvice =
    "psctl init writes no job for PaddlePaddle's formats; begin with one in configs/formats";

bool IsNumber(std::string_view text) {
  double number = 0;
  return ParseNumber(text, '.', &number);
}

const std::string* FindName(const Names& names, std::string_view wanted) {
  auto found = std::ranges::find(names, wanted);
  if (found == names.end()) {
    found = std::ranges::find_if(
        names, [&](const auto& name) { return EqualsIgnoringCase(name, wanted); });
  }
  return found != names.end() ? &*found : nullptr;
}

// Splits the line with the delimiter that gives the most cells.
Names CellsOfAnyDelimiter(const DataSpec& data, std::string_view line) {
  Names most;
  CellSplitter splitter;
  for (const std::string& delimiter : Delimiters(data)) {
    splitter.SplitLine(line, delimiter);
    if (splitter.cells().size() <= most.size()) continue;
    most.clear();
    for (const std::string_view cell : splitter.cells()) most.emplace_back(Trim(cell));
    if (delimiter == data.delimiter && most.size() > 1) break;
  }
  return most;
}

// Whether the cells look like data rather than a header. 0, 1, 2... is the header that pandas
// writes for unnamed columns.
bool LooksLikeRow(const Names& cells) {
  bool counts_up = true;
  for (size_t i = 0; i < cells.size(); ++i) counts_up = counts_up && cells[i] == std::to_string(i);
  return !counts_up && std::ranges::any_of(cells, IsNumber);
}

std::optional<DataSpec::Format> FindTokenFormat(DataSpec data, const Names& lines) {
  using Format = DataSpec::Format;
  if (!data.IsTable()) return data.format;
  const Names columns = {"label", "features"};
  for (const Format format : {Format::kLibffm, Format::kLibsvm, Format::kVw}) {
    data.format = format;
    const auto has_label_and_features = [&](const std::string& line) {
      TokenSink sink(columns);
      auto is_row = ParseTokens(data, line, &sink);
      return is_row.ok() &&
             (!*is_row || (sink.CountFound() == 2 && IsNumber(sink.tokens()[0][0].text)));
    };
    if (std::ranges::all_of(lines, has_label_and_features)) return format;
  }
  return std::nullopt;
}

// Names the columns c1, c2 and so on. If the only label is neither such a name nor a position, it
// becomes the name of the first column.
Status MakeUpNames(size_t count, TableColumns* table) {
  for (size_t i = 1; i <= count; ++i) table->names.push_back(fmt::format("c{}", i));
  for (std::string& label : table->labels) {
    if (const std::optional<uint64_t> position = ParseUnsigned(label)) {
      if (*position > count) return InvalidArgument("--label: the rows have only {} cells", count);
      label = table->names[std::max<uint64_t>(*position, 1) - 1];
    } else if (FindName(table->names, label) == nullptr && table->labels.size() == 1) {
      table->names[0] = label;
    }
  }
  table->made_up_names = table->names;
  return {};
}

Status FindTextColumns(const DataSpec& data, LineReader& reader, TableColumns* table) {
  Names lines;
  while (lines.size() < kFirstLines) {
    PSCTL_ASSIGN(const bool more, reader.Next());
    if (!more) break;
    PSCTL_ASSIGN(std::string line, PeekWholeRecord(data, reader));
    if (!Trim(line).empty()) lines.push_back(std::move(line));
  }
  if (lines.empty()) return {};
  using Format = DataSpec::Format;
  if (data.format == Format::kSlotId || data.format == Format::kIdSlot ||
      data.format == Format::kMultiSlot) {
    return BadData("{}: {}", reader.name(), kPaddleAdvice);
  }
  if (!data.columns.empty()) {
    table->names = data.columns;
    return {};
  }
  const std::string& label = table->labels[0];
  for (const std::string& line : lines) {
    const Names cells = WithoutTableNames(CellsOfAnyDelimiter(data, line));
    if (FindName(cells, label) == nullptr || (IsNumber(label) && LooksLikeRow(cells))) continue;
    table->names = cells;
    return {};
  }
  if (const auto format = FindTokenFormat(data, lines)) {
    table->format = *format;
    table->labels = {"label"};
    table->names = {"label", "features"};
    return {};
  }
  table->names = CellsOfAnyDelimiter(data, lines[0]);
  if (table->names.size() == 1 && std::ranges::count(lines[0], ':') > 1 &&
      lines[0].find(' ') != kNowhere) {
    return BadData("{}: {}", reader.name(), kPaddleAdvice);
  }
  if (table->names.size() == 1) {
    return BadData(
        "{}: the first line has no known delimiter; name it with --set data.delimiter=TEXT",
        reader.name());
  }
  if (!data.header.value_or(!LooksLikeRow(table->names))) {
    return MakeUpNames(std::exchange(table->names, {}).size(), table);
  }
  return {};
}

// Marks columns as unusable if a job could not refer to them unambiguously by name.
void SetAsideBadNames(TableColumns* table) {
  std::map<std::string, int> counts;
  for (const std::string& name : table->names) ++counts[name];
  std::erase_if(table->names, [&](const std::string& name) {
    const bool is_range = name.find('{') != kNowhere && name.find("..") != kNowhere;
    const char* cause = name.empty()                     ? "it has no name"
                        : counts[name] > 1               ? "two columns have this name"
                        : is_range || name.size() > 1024 ? "a job cannot spell its name"
                                                         : nullptr;
    if (cause != nullptr) table->unusable.emplace_back(name, cause);
    return cause != nullptr;
  });
}

// Returns no names if the file has no rows.
Result<TableColumns> ColumnsOfFile(const ReaderEnv& env, const DataSpec& data,
                                   const std::string& path, const Names& labels) {
  TableColumns table;
  table.labels = labels;
  PSCTL_ASSIGN(LineReader lines, OpenLines(env, data, path));
  if (HoldsParquet(data, lines)) {
    PSCTL_ASSIGN(const auto columns, ListParquetColumns(env, data, path, lines));
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto& [name, type, readable] = columns[i];
      const bool has_fields = i + 1 < columns.size() && columns[i + 1].name.starts_with(name + ".");
      if (readable) table.names.push_back(name);
      if (!readable && !has_fields) {
        table.unusable.emplace_back(name, "its type is " + Printable(type));
      }
    }
  } else if (data.IsTable() && BeginsJson(data, lines.start())) {
    PSCTL_ASSIGN(table.names, ListJsonColumns(lines));
    table.is_json = true;
  } else {
    PSCTL_TRY(FindTextColumns(data, lines, &table));
  }
  if (table.names.empty()) return table;
  if (table.names.size() > kMaxInitColumns) {
    return BadData("{}: more than the limit of {} columns", path, kMaxInitColumns);
  }
  const auto not_utf8 = std::ranges::find_if_not(table.names, IsUtf8);
  if (not_utf8 != table.names.end()) {
    return BadData(
        "{}: the name {} is not UTF-8; name the file's encoding with --set data.encoding=NAME",
        path, Quote(*not_utf8));
  }
  for (const auto& [key, value] : PartitionValues(path)) {
    if (table.format != DataSpec::Format::kAuto || FindName(table.names, key) != nullptr) continue;
    table.names.push_back(key);
    table.partitions.push_back(key);
    if (!table.made_up_names.empty()) table.made_up_names.push_back(key);
  }
  SetAsideBadNames(&table);
  for (std::string& label : table.labels) {
    const std::string* name = FindName(table.names, label);
    if (name == nullptr) {
      return InvalidArgument("--label: {} has no column {}{}", path, Quote(label),
                             table.names.empty() ? "" : "; " + Suggest(label, table.names));
    }
    label = *name;
  }
  return table;
}

// Marks columns that only some files have as unusable, except in JSON. Logs gain and lose columns
// over time, and a job fails at a file that lacks a column that it uses.
void MergeColumns(const TableColumns& other, const std::string& other_path,
                  const std::string& first_path, TableColumns* table) {
  const auto lowercase = [](const Names& names) {
    std::set<std::string> set;
    for (const std::string& name : names) set.insert(Lowercase(name));
    return set;
  };
  std::set<std::string> known = lowercase(table->names);
  for (const auto& [name, reason] : table->unusable) known.insert(Lowercase(name));
  const auto set_aside = [table](const std::string& name, const std::string& path) {
    table->unusable.emplace_back(name, fmt::format("{} lacks it", Printable(path)));
  };
  const std::set<std::string> its_names = lowercase(other.names);
  std::erase_if(table->names, [&](const std::string& name) {
    const bool is_lacking = !other.is_json && !its_names.contains(Lowercase(name)) &&
                            std::ranges::count(table->labels, name) == 0;
    if (is_lacking) set_aside(name, other_path);
    return is_lacking;
  });
  table->is_json = table->is_json && other.is_json;
  for (const std::string& name : other.names) {
    if (known.contains(Lowercase(name))) continue;
    if (table->is_json) {
      table->names.push_back(name);
    } else {
      set_aside(name, first_path);
    }
  }
}

}  // namespace

Result<TableColumns> TableColumns::Of(const ReaderEnv& env, const DataSpec& data,
                                      const std::vector<DataFile>& files, const Names& labels) {
  constexpr size_t kFilesToCompare = 32;
  for (const DataFile& file : files) {
    if (file.is_stream) {
      return InvalidArgument("{} is a pipe, which a job could not read again", file.path);
    }
  }
  TableColumns table;
  size_t first = 0;
  for (; first < files.size(); ++first) {
    PSCTL_ASSIGN(table, ColumnsOfFile(env, data, files[first].path, labels));
    if (!table.names.empty()) break;
  }
  if (table.names.empty()) return BadData("{}: the files hold no rows", files[0].path);
  if (!table.made_up_names.empty() || table.format != DataSpec::Format::kAuto) return table;
  const size_t later = files.size() - first - 1;
  const size_t count = std::min(later, kFilesToCompare);
  for (size_t i = 1; i <= count; ++i) {
    const std::string& path = files[first + later * i / count].path;
    PSCTL_ASSIGN(const TableColumns other, ColumnsOfFile(env, data, path, table.labels));
    if (other.names.empty() || !other.made_up_names.empty()) continue;
    MergeColumns(other, path, files[first].path, &table);
  }
  return table;
}

size_t TableColumns::PositionOf(const std::string& name) const {
  return static_cast<size_t>(std::ranges::find(names, name) - names.begin());
}

}  // namespace psctl
