#include "engine/init/init.h"

#include <algorithm>
#include <deque>
#include <set>

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/init/histories.h"
#include "engine/init/interactions.h"
#include "engine/init/job_draft.h"
#include "engine/init/label_guess.h"
#include "engine/init/odd_numbers.h"
#include "engine/init/table_columns.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

using Names = std::vector<std::string>;

Value ListOf(const Names& texts) {
  Value list = Value::Array({});
  for (const std::string& text : texts) list.items.push_back(Value::String(text));
  return list;
}

// The settings of [data] that the user gave, and what they mean.
struct GivenData {
  Value settings;
  DataSpec spec;
  JobDraft::Label label;  // Without its column.
};

Result<GivenData> ReadGivenData(const InitOptions& options) {
  const Names valid = {"data.format",  "data.columns",      "data.header",   "data.missing",
                       "data.decimal", "data.delimiter",    "data.encoding", "data.positive",
                       "data.command", "data.max_bad_rows", "data.task"};
  Value document;
  document.Set("data", Value()).origin.place = "--set";
  for (const std::string& assignment : options.overrides) {
    const std::string key(Trim(Split(assignment, '=')[0]));
    if (std::ranges::count(valid, key) == 0) {
      return InvalidArgument("--set: {} does not say how files are read; {}", Quote(key),
                             Suggest(key, valid));
    }
    PSCTL_TRY(Override(assignment, options.here, &document));
  }
  Value& data = *document.Find("data");
  Names given_keys;
  for (const Value& setting : data.items) given_keys.push_back(setting.key);
  data.Set("label", Value::String(options.labels[0]));
  Job job;
  Faults faults;
  Section root(&document, "", &faults);
  ReadDataAndHeads(root, &job);
  PSCTL_TRY(faults.status());

  GivenData given = {
      {},
      job.data,
      {"", job.targets[0].positive, job.heads[0].task, std::ranges::count(given_keys, "task") > 0}};
  Names paths;
  const std::string folder = options.job_directory == "/" ? "/" : options.job_directory + "/";
  for (const std::string& file : options.files) {
    const std::string path = IsUrl(file) ? file : JoinPath(options.here, file);
    if (!IsUtf8(path)) return InvalidArgument("{}: a job can only name files in UTF-8", path);
    const bool is_below =
        !options.job_directory.empty() && path.starts_with(folder) && path != folder;
    paths.push_back(is_below ? path.substr(folder.size()) : path);
  }
  given.settings.Set("train", ListOf(paths));
  for (const std::string& key : given_keys) {
    if (key != "positive" && key != "task") given.settings.Set(key, *data.Find(key));
  }
  return given;
}

double LabelChanges(SampledLabels labels) {
  const double rate =
      static_cast<double>(std::ranges::count(labels, 1)) / static_cast<double>(labels.size());
  double changes = 0;
  for (size_t row = 1; row < labels.size(); ++row) {
    changes += labels[row] != labels[row - 1] ? 1 : 0;
  }
  return changes / (2 * rate * (1 - rate) * static_cast<double>(labels.size()));
}

// Sets data.decimal to a comma if some column clearly uses a decimal comma and none uses a point.
void AdoptDecimalComma(const TableColumns& table, const TableSample& sample, DataSpec* data,
                       JobDraft* draft) {
  if (data->decimal) return;
  const CellValues values(*data);
  std::set<DecimalMark> marks;
  for (size_t i = 0; i < table.names.size(); ++i) {
    marks.insert(FindDecimalMark(sample.Column(i, values)));
  }
  if (marks.contains(DecimalMark::kPoint) || !marks.contains(DecimalMark::kComma)) return;
  data->decimal = ',';
  draft->data.Set("decimal", Value::String(","));
}

// Adds placeholders such as "-" to data.missing, if they keep a column from being read as numbers.
void AdoptPlaceholders(const TableColumns& table, const TableSample& sample,
                       const std::vector<SampledLabels>& labels, Logger& logger, DataSpec* data,
                       JobDraft* draft) {
  const CellValues values(*data);
  std::set<std::string, std::less<>> label_values;
  for (const std::string& label : table.labels) {
    for (const std::string_view text : sample.Column(table.PositionOf(label), values).values) {
      label_values.emplace(text);
    }
  }
  Names missing = data->missing;
  for (size_t i = 0; i < table.names.size(); ++i) {
    const Names texts = FindPlaceholders(sample.Column(i, values), values);
    const auto is_label = [&](const std::string& text) { return label_values.contains(text); };
    if (texts.empty() || std::ranges::any_of(texts, is_label)) continue;
    DataSpec trial = *data;
    AppendAll(texts, &trial.missing);
    const CellValues without(trial);
    const ColumnGuess::Kind kind =
        GuessColumn(sample.Column(i, without), without, labels, sample.saw_all()).kind;
    if (kind == ColumnGuess::Kind::kId) continue;
    for (const std::string& text : texts) {
      if (std::ranges::count(missing, text) > 0) continue;
      missing.push_back(text);
      logger.Info(fmt::format("{} stands among the numbers of {}, so it counts as no value",
                              Quote(text), Quote(table.names[i])));
    }
  }
  if (missing == data->missing) return;
  data->missing = missing;
  draft->data.Set("missing", ListOf(missing));
}

void GuessColumns(const TableColumns& table, const TableSample& sample, const CellValues& values,
                  const std::vector<SampledLabels>& labels, JobDraft* draft) {
  if (table.format != DataSpec::Format::kAuto) {
    draft->columns.push_back({"features", {.kind = ColumnGuess::Kind::kList}});
    return;
  }
  constexpr size_t kIdColumnsToCompare = 8;  // A name column is usually near its id column.
  std::deque<SampledColumn> ids;
  for (size_t i = 0; i < table.names.size(); ++i) {
    const std::string& name = table.names[i];
    const auto is_it = [&name](const std::string& label) {
      return EqualsIgnoringCase(label, name);
    };
    if (std::ranges::any_of(table.labels, is_it)) continue;
    SampledColumn column = sample.Column(i, values);
    ColumnGuess guess = GuessColumn(column, values, labels, sample.saw_all());
    // Half of a quantity's rows count as positive, so many a good feature would look like a leak.
    if (guess.kind != ColumnGuess::Kind::kLeftOut && draft->labels[0].task != Head::Task::kBinary) {
      guess.reason.clear();
    }
    if (guess.kind == ColumnGuess::Kind::kId) {
      const auto same =
          std::ranges::find_if(ids, [&](const auto& id) { return Repeats(column, id); });
      if (same != ids.end()) {
        guess = {.kind = ColumnGuess::Kind::kLeftOut,
                 .reason = "it says the same as " + Quote(same->name)};
      }
      ids.push_back(std::move(column));
      if (ids.size() > kIdColumnsToCompare) ids.pop_front();
    }
    if (guess.kind == ColumnGuess::Kind::kTime && std::ranges::count(table.partitions, name) > 0) {
      guess = {.kind = ColumnGuess::Kind::kLeftOut, .reason = "it only dates the folders"};
    }
    draft->columns.push_back({name, std::move(guess)});
  }
  for (const auto& [name, reason] : table.unusable) {
    draft->columns.push_back({name, {.kind = ColumnGuess::Kind::kLeftOut, .reason = reason}});
  }
}

Status TellOfChoices(const JobDraft& draft, const TableColumns& table, Logger& logger) {
  if (!table.made_up_names.empty()) {
    const size_t position =
        std::ranges::find(table.made_up_names, table.labels[0]) - table.made_up_names.begin();
    logger.Info(
        fmt::format("there is no header, so the columns are numbered, and the label is column {}",
                    position + 1));
  }
  for (const JobDraft::Label& label : draft.labels) {
    if (label.max) {
      logger.Warning(
          fmt::format("the few values of label {} above {:.6g} outweigh all others, so the job "
                      "lowers them to that",
                      Quote(label.column), *label.max));
    }
    if (label.task != Head::Task::kBinary && !label.is_task_given) {
      logger.Info(
          fmt::format("label {} is a quantity, so its task is \"{}\"; for a click, name its "
                      "positive value with "
                      "--set data.positive=VALUE",
                      Quote(label.column), Head::kTaskNames.at(static_cast<size_t>(label.task))));
    }
    if (!label.positive) continue;
    logger.Info(
        fmt::format("label {}: {} counts as positive; --set data.positive=VALUE changes that",
                    Quote(label.column), Quote(*label.positive)));
  }
  if (draft.unlabelled_rows > 0) {
    logger.Warning(
        fmt::format("about {} rows have no label; the job skips them", draft.unlabelled_rows));
  }
  for (const JobDraft::History& history : draft.histories) {
    if (!history.holds_label) continue;
    logger.Warning(fmt::format(
        "{} may give the label away: a positive row's own item is almost always in it; a history "
        "must end before its row",
        Quote(history.columns[0])));
  }
  bool has_feature = !draft.histories.empty();
  for (const auto& [name, guess] : draft.columns) {
    const bool is_used = guess.kind != ColumnGuess::Kind::kLeftOut;
    if (!is_used) logger.Info(fmt::format("left out {}: {}", Quote(name), guess.reason));
    if (is_used && !guess.reason.empty()) {
      logger.Warning(
          fmt::format("{} may give the label away: {}; remove it from the job unless it is known "
                      "before the label is",
                      Quote(name), guess.reason));
    }
    has_feature = has_feature || is_used;
  }
  return has_feature ? Status() : BadData("no column is left to be a feature");
}

}  // namespace

Result<std::string> DraftJob(const ReaderEnv& env, const InitOptions& options) {
  PSCTL_ASSIGN(GivenData given, ReadGivenData(options));
  DataSpec& data = given.spec;
  PSCTL_ASSIGN(const std::vector<DataFile> files, ListFiles(env.files, options.files, data));
  PSCTL_ASSIGN(const TableColumns table, TableColumns::Of(env, data, files, options.labels));
  if (std::set(table.labels.begin(), table.labels.end()).size() < table.labels.size()) {
    return InvalidArgument("--label: a column is named twice");
  }
  JobDraft draft;
  draft.data = given.settings;
  if (table.format != DataSpec::Format::kAuto) {
    data.format = table.format;
    draft.data.Set("format", Value::String(DataSpec::NameOf(table.format)));
  }
  if (!table.made_up_names.empty()) {
    data.columns = table.made_up_names;
    draft.data.Set("columns", ListOf(data.columns));
  }

  ReaderEnv quiet = env;
  quiet.logger = nullptr;
  PSCTL_ASSIGN(TableSample sample, TableSample::Read(quiet, data, files, table.names));
  const double rows_per_sampled_row = sample.rows_in_input() / static_cast<double>(sample.size());
  // With several heads, a row may lack some labels.
  const size_t unlabelled =
      table.labels.size() == 1 ? sample.DropRowsWithout(table.PositionOf(table.labels[0])) : 0;
  if (sample.size() == 0) return BadData("{}: the files hold no labelled rows", options.files[0]);
  draft.rows = sample.rows_in_input();
  draft.rows_are_counted = sample.saw_all();
  draft.unlabelled_rows = std::llround(static_cast<double>(unlabelled) * rows_per_sampled_row);

  const CellValues values(data);
  std::vector<std::vector<uint8_t>> labels;
  for (const std::string& name : table.labels) {
    JobDraft::Label& label = draft.labels.emplace_back(given.label);
    label.column = name;
    SampledColumn column = sample.Column(table.PositionOf(name), values);
    // The rows that were dropped show that a label with one value has blanks for the other.
    if (column.values.size() == 1 && unlabelled > 0) {
      column.codes.push_back(SampledColumn::kNoValue);
    }
    PSCTL_ASSIGN(labels.emplace_back(), GuessLabel(column, values, &label));
    draft.label_changes = std::min(draft.label_changes, LabelChanges(labels.back()));
  }
  const std::vector<SampledLabels> heads(labels.begin(), labels.end());
  if (data.IsTable()) {
    AdoptDecimalComma(table, sample, &data, &draft);
    AdoptPlaceholders(table, sample, heads, *env.logger, &data, &draft);
  }
  GuessColumns(table, sample, CellValues(data), heads, &draft);
  if (data.IsTable()) {
    const CellValues cells(data);
    FindHistories(table, sample, cells, heads[0], &draft);
    draft.ids_interact = IdsInteract(table, sample, cells, heads[0], draft);
  }
  PSCTL_TRY(TellOfChoices(draft, table, *env.logger));
  return draft.Format();
}

}  // namespace psctl
