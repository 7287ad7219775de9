// [data] and [[features]]: which columns there are, and what becomes of each.
#include <algorithm>
#include <set>

#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr size_t kMaxColumns = 65'535;

// Expands the first range in `pattern`, such as C{1..26} or day{01..12}, then the others.
// Returns false if that makes too many names, or a range runs backwards.
bool ExpandRanges(const std::string& pattern, std::vector<std::string>* names) {
  for (size_t open = 0; (open = pattern.find('{', open)) != std::string::npos; ++open) {
    const size_t close = pattern.find('}', open);
    if (close == std::string::npos) break;
    const std::string_view range = std::string_view(pattern).substr(open + 1, close - open - 1);
    const size_t dots = range.find("..");
    if (dots == std::string_view::npos) continue;
    const auto first = ParseUnsigned(range.substr(0, dots));
    const auto last = ParseUnsigned(range.substr(dots + 2));
    if (!first || !last) continue;
    if (*last < *first || *last - *first >= kMaxColumns) return false;
    const size_t width = range.starts_with('0') ? dots : 1;
    for (uint64_t i = 0; i <= *last - *first; ++i) {
      const std::string name = fmt::format("{}{:0{}}{}", pattern.substr(0, open), *first + i, width,
                                           pattern.substr(close + 1));
      if (!ExpandRanges(name, names)) return false;
    }
    return true;
  }
  names->push_back(pattern);
  return names->size() <= kMaxColumns;
}

std::vector<std::string> ReadColumns(Section& section) {
  constexpr size_t kMaxNameBytes = 1024;
  std::vector<std::string> names;
  for (const std::string& pattern : section.Strings("columns", {})) {
    if (pattern.empty() || pattern.size() > kMaxNameBytes) {
      section.Fail("columns", fmt::format("a name must have 1 to {} bytes", kMaxNameBytes));
    } else if (!ExpandRanges(pattern, &names)) {
      section.Fail("columns", fmt::format("{}: a range must ascend, and give at most {} columns",
                                          Quote(pattern), kMaxColumns));
    }
    if (!section.ok()) return {};
  }
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) section.Fail("columns", Quote(name) + " is listed twice");
  }
  section.Rewrite("columns", names);
  return names;
}

FileList ReadFileList(Section& section, std::string_view key) {
  section.Strings(key, {});
  section.ResolvePaths(key);
  return {section.Strings(key, {}), section.Place(key)};
}

void CheckListed(Section& section, std::string_view key, const std::string& column,
                 const DataSpec& data) {
  if (!section.ok() || data.columns.empty()) return;
  if (std::find(data.columns.begin(), data.columns.end(), column) != data.columns.end()) return;
  section.Fail(
      key, fmt::format("data.columns has no {}; {}", Quote(column), Suggest(column, data.columns)));
}

void ReadDense(Section& section, const std::vector<std::string>& columns, Job* job) {
  const auto transform =
      section.Choice<DenseFeature::Transform>("transform", "none", {"none", "log1p"});
  for (const std::string& column : columns) job->dense.push_back({column, transform});
  for (const char* key : {"table", "pooling", "separator", "hash", "id_space"}) {
    section.Refuse(key, "this applies only to sparse features");
  }
}

void ReadSparse(Section& section, const std::vector<std::string>& columns, Job* job) {
  std::vector<std::string> tables;
  for (const TableSpec& table : job->tables) tables.push_back(table.name);
  Slot slot;
  if (tables.empty()) {
    section.Refuse("table", "the job has no tables");
    section.Fail("kind", "a sparse feature needs a table; add one, such as [tables.ids]");
  } else {
    if (tables.size() > 1 && !section.Has("table")) {
      section.Fail("table", fmt::format("the job and --set define several tables ({}), so name one",
                                        Join(tables, ", ")));
    }
    slot.table = section.Choice<size_t>("table", tables[0], tables);
  }
  slot.pooling = section.Choice<Slot::Pooling>("pooling", "sum", {"sum", "mean"});
  slot.separator = section.String("separator", "");
  const bool hashed = section.Boolean("hash", true);
  const std::optional<std::string> id_space = section.OptionalString("id_space");
  if (!hashed) section.Refuse("id_space", "ids that are not hashed have no id space");
  section.Refuse("transform", "this applies only to dense features");
  for (const std::string& column : columns) {
    slot.column = column;
    if (hashed) slot.id_space = id_space.value_or(column);
    job->slots.push_back(slot);
  }
}

}  // namespace

void ReadData(Section section, Job* job) {
  DataSpec& data = job->data;
  data.format = section.Choice<DataSpec::Format>("format", "auto", {"auto", "csv", "tsv"});
  data.columns = ReadColumns(section);
  data.header = section.OptionalBoolean("header");
  if (data.header == false && data.columns.empty()) {
    section.Fail("header", "files without a header need data.columns");
  }
  data.missing = section.Strings("missing", {"NA", "N/A", "#N/A", "NULL", "null", "\\N"});
  data.decimal = ".,"[section.Choice<size_t>("decimal", ".", {".", ","})];
  const std::string label = section.String("label", std::nullopt);
  if (label.empty()) section.Fail("label", "name a column");
  CheckListed(section, "label", label, data);
  job->targets.push_back({label, true});
  data.train = ReadFileList(section, "train");
  data.eval = ReadFileList(section, "eval");
  section.Finish();
}

void ReadFeatures(Section& root, Job* job) {
  enum class Kind { kSparse, kDense };
  std::vector<Section> sections = root.Tables("features");
  if (sections.empty()) root.Fail("features", "a job needs at least one [[features]]");
  for (Section& section : sections) {
    const std::vector<std::string> columns = ReadColumns(section);
    if (columns.empty()) section.Fail("columns", "name at least one column");
    for (const std::string& column : columns) {
      CheckListed(section, "columns", column, job->data);
      if (EqualsIgnoringCase(column, job->targets[0].column)) {
        section.Fail("columns", Quote(column) + " is the label, so it cannot be a feature");
      }
    }
    if (section.Choice<Kind>("kind", std::nullopt, {"sparse", "dense"}) == Kind::kDense) {
      ReadDense(section, columns, job);
    } else {
      ReadSparse(section, columns, job);
    }
    if (job->dense.size() + job->slots.size() > kMaxColumns) {
      return section.Fail("columns",
                          fmt::format("a job may have at most {} features", kMaxColumns));
    }
    section.Finish();
  }
  for (size_t table = 0; table < job->tables.size(); ++table) {
    if (std::none_of(job->slots.begin(), job->slots.end(),
                     [table](const Slot& slot) { return slot.table == table; })) {
      root.Table("tables").Fail(job->tables[table].name, "no feature uses this table");
    }
  }
}

}  // namespace psctl
