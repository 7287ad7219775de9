#include "engine/init/job_draft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/base/text.h"

namespace psctl {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kLineWidth = 100;

// With fewer rows, most ids occur only once or twice, and a second epoch seldom helps.
constexpr double kManyRows = 50'000;

// A very large input rarely gains from more than one epoch.
constexpr double kRowsForOneEpoch = 1e7;

std::string TomlString(std::string_view text) { return FormatValue(Value::String(text)); }

// Writes three or more names such as C1, C2, C3 as the range C{1..3}.
Names WithRanges(const Names& names) {
  Names shortened;
  for (size_t i = 0; i < names.size();) {
    const std::string stem = names[i].substr(0, names[i].find_last_not_of("0123456789") + 1);
    const uint64_t first = ParseUnsigned(names[i].substr(stem.size())).value_or(0);
    size_t count = 0;
    while (i + count < names.size() && names[i + count] == stem + std::to_string(first + count)) {
      ++count;
    }
    if (count < 3) count = 1;
    shortened.push_back(count == 1 ? names[i]
                                   : fmt::format("{}{{{}..{}}}", stem, first, first + count - 1));
    i += count;
  }
  return shortened;
}

std::string ListSetting(std::string_view key, const Names& items) {
  Names quoted;
  for (const std::string& item : items) quoted.push_back(TomlString(item));
  std::string text = fmt::format("{} = [{}]\n", key, Join(quoted, ", "));
  if (text.size() <= kLineWidth) return text;
  text = fmt::format("{} = [", key);
  size_t line_width = kLineWidth;
  for (const std::string& item : quoted) {
    if (line_width + item.size() + 2 > kLineWidth) {
      text += "\n ";
      line_width = 1;
    }
    text += " " + item + ",";
    line_width += item.size() + 2;
  }
  return text + "\n]\n";
}

std::string FormatFeature(const ColumnGuess& guess, const Names& columns) {
  constexpr std::array kComments = {
      "Measures. Each is scaled and binned by its ranks, so units and outliers do no harm.",
      "Vectors of measures.", "Ids. Each value gets an embedding of its own.", "Lists of ids.",
      "Times, in UTC."};
  constexpr std::array kKinds = {"dense", "dense", "sparse", "sparse", "time"};
  const auto kind = static_cast<size_t>(guess.kind);
  const std::string comment =
      guess.reason.empty()
          ? kComments.at(kind)
          : fmt::format("Remove this unless it is known before the label is:\n# {}.", guess.reason);
  std::string text = fmt::format("\n# {}\n[[features]]\n{}kind = \"{}\"\n", comment,
                                 ListSetting("columns", WithRanges(columns)), kKinds.at(kind));
  if (guess.width > 1) text += fmt::format("width = {}\n", guess.width);
  if (!guess.separator.empty()) text += "separator = " + TomlString(guess.separator) + "\n";
  if (guess.is_long) text += "pooling = \"mean\"\n";
  if (!guess.parts.empty()) text += ListSetting("parts", guess.parts);
  if (!guess.time_format.empty()) text += "time_format = " + TomlString(guess.time_format) + "\n";
  return text;
}

std::string FormatHistory(const JobDraft::History& history) {
  std::string text = fmt::format(
      "\n# A history. If its newest item comes first, add order = \"newest_first\".\n"
      "[[features]]\n{}kind = \"sequence\"\n",
      ListSetting("columns", history.columns));
  if (!history.separator.empty()) text += "separator = " + TomlString(history.separator) + "\n";
  if (std::ranges::count(history.targets, "") < std::ssize(history.targets)) {
    text += ListSetting("target", history.targets);
  }
  if (history.padding) text += "padding = " + TomlString(*history.padding) + "\n";
  return text + fmt::format("max_length = {}\n", std::clamp<size_t>(history.longest, 50, 256));
}

std::string FormatFeatures(const JobDraft& draft) {
  std::vector<JobDraft::Column> columns = draft.columns;
  std::ranges::stable_sort(columns, {}, [](const auto& column) { return column.guess.kind; });
  std::string text;
  std::string left_out;
  while (!columns.empty()) {
    const ColumnGuess guess = columns[0].guess;
    Names names;
    std::erase_if(columns, [&](const JobDraft::Column& column) {
      if (column.guess == guess) names.push_back(column.name);
      return column.guess == guess;
    });
    if (guess.kind != ColumnGuess::Kind::kLeftOut) {
      text += FormatFeature(guess, names);
      continue;
    }
    for (const std::string& name : WithRanges(names)) {
      left_out += fmt::format("#   {}: {}.\n", Quote(name), guess.reason);
    }
  }
  for (const JobDraft::History& history : draft.histories) text += FormatHistory(history);
  return left_out.empty() ? text : text + "\n# Left out:\n" + left_out;
}

std::string FormatLabel(const JobDraft::Label& label) {
  if (label.task != Head::Task::kBinary) {
    const std::string max =
        label.max
            ? fmt::format("max_label = {:.6g}  # A few higher labels would outweigh all others.\n",
                          *label.max)
            : "";
    return fmt::format("label = {}\ntask = \"{}\"\n{}", TomlString(label.column),
                       Head::kTaskNames.at(static_cast<size_t>(label.task)), max);
  }
  std::string text =
      fmt::format("label = {}  # {:.3g}% positive\n", TomlString(label.column), 100 * label.rate);
  if (label.positive) text += "positive = " + TomlString(*label.positive) + "\n";
  return text;
}

std::string FormatHeads(const std::vector<JobDraft::Label>& labels) {
  std::string text;
  for (size_t i = 0; i < labels.size(); ++i) {
    text += "\n[[heads]]\n" + FormatLabel(labels[i]);
    if (!IsPlainName(labels[i].column)) text += fmt::format("name = \"head{}\"\n", i + 1);
  }
  return text;
}

// Returns the share of rows to hold out: just enough examples of the rarer label to compare epochs.
// Returns 0 if even a fifth of the rows would be too few, or if held-out rows would mislead.
double ValidationShare(const JobDraft& draft) {
  if (draft.repeats_positives) return 0;
  const double rarer = draft.rows * std::min(draft.labels[0].rate, 1 - draft.labels[0].rate);
  for (const double share : {0.001, 0.002, 0.005, 0.01, 0.02}) {
    if (share * rarer >= 2000) return share;
  }
  return rarer >= 2000 ? 0.05 : rarer >= 500 ? 0.1 : rarer >= 50 ? 0.2 : 0;
}

// Whether to train for many epochs with weight decay. On click logs, that costs time and accuracy.
bool SuitsManyEpochs(const JobDraft& draft) {
  // With more features, the pair term is unstable at these learning rates.
  constexpr ptrdiff_t kMostFeatures = 16;
  const ptrdiff_t features =
      std::ranges::count_if(draft.columns, [](const JobDraft::Column& column) {
        return column.guess.kind != ColumnGuess::Kind::kLeftOut;
      });
  return draft.ids_interact && features <= kMostFeatures && draft.histories.empty() &&
         draft.rows >= kManyRows && draft.rows < kRowsForOneEpoch && ValidationShare(draft) > 0;
}

std::string FormatModelForManyEpochs(const JobDraft& draft) {
  return fmt::format(R"(
# Pairs of ids say much more than single ids do, so many epochs pay. See `man psctl-epochs`.
[tables.ids]
dim = 32
weight_decay = {:.0e}
accessor = {{ initial_range = 0.02 }}
optimizer = {{ plugin = "adam", learning_rate = 0.03 }}
scalar_optimizer = {{ learning_rate = 0.1, epsilon = 2 }}

[[phases]]
model = {{ type = "deepfm", hidden = [128, 64], norm = "batch", dropout = 0.2 }}
)",
                     6 / draft.rows);
}

ptrdiff_t CountColumns(const JobDraft& draft, ColumnGuess::Kind kind) {
  return std::ranges::count(draft.columns, kind,
                            [](const auto& column) { return column.guess.kind; });
}

ptrdiff_t CountIdColumns(const JobDraft& draft) {
  return CountColumns(draft, ColumnGuess::Kind::kId) +
         CountColumns(draft, ColumnGuess::Kind::kList) +
         CountColumns(draft, ColumnGuess::Kind::kTime);
}

// Whether any feature has ids or bins.
bool HasIds(const JobDraft& draft) {
  const ptrdiff_t measures = CountColumns(draft, ColumnGuess::Kind::kMeasure);
  return CountIdColumns(draft) > 0 ||
         (measures > 0 && measures <= ptrdiff_t{DenseFeature::kMaxColumnsWithBins});
}

std::string FormatModel(const JobDraft& draft) {
  if (SuitsManyEpochs(draft)) return FormatModelForManyEpochs(draft);
  constexpr double kRowsForWideLayers = 1e6;
  constexpr ptrdiff_t kFewFeatures = 12;
  const char* hidden = draft.rows < kRowsForWideLayers ? "[64, 32]" : "[256, 128]";
  if (!draft.histories.empty()) {
    return fmt::format(
        "\n[tables.ids]\ndim = {}\nl2 = 0.01\n\n[[phases]]\nmodel = {{ type = \"din\", hidden = {} "
        "}}\n",
        draft.rows < kManyRows ? 8 : 32, hidden);
  }
  const bool has_ids = HasIds(draft);
  const ptrdiff_t features =
      CountColumns(draft, ColumnGuess::Kind::kMeasure) + CountIdColumns(draft);
  std::string text;
  if (has_ids) {
    text = draft.rows < kManyRows ? "\n[tables.ids]\ndim = 8\nl2 = 0.1\n"
                                  : "\n[tables.ids]\ndim = 16\n";
  }
  // DeepFM's default learning rate is low because each vector is paired with many others. With few
  // features it can be higher.
  if (has_ids && features <= kFewFeatures && draft.data.Find("format") == nullptr) {
    text += "optimizer = { learning_rate = 0.05 }\n";
    text += "scalar_optimizer = { learning_rate = 0.1, epsilon = 2 }\n";
  }
  return text + fmt::format("\n[[phases]]\nmodel = {{ type = \"{}\", hidden = {} }}\n",
                            has_ids ? "deepfm" : "dnn", hidden);
}

size_t DraftBatchSize(const JobDraft& draft) {
  const auto size = [&draft](double steps_per_epoch, double largest) {
    return std::bit_floor(
        static_cast<size_t>(std::clamp(draft.rows / steps_per_epoch, 32.0, largest)));
  };
  if (SuitsManyEpochs(draft)) return size(150, 4096);
  // DeepFM pairs vectors, so it loses accuracy if they are stale by a large batch.
  const bool is_deepfm = draft.histories.empty() && HasIds(draft);
  return size(1000, is_deepfm ? 128 : 1024);
}

std::string FormatTraining(const JobDraft& draft) {
  const bool many_epochs = SuitsManyEpochs(draft);
  std::string text = fmt::format("\n[train]\nbatch_size = {}\n", DraftBatchSize(draft));
  if (draft.repeats_positives) {
    text += "epochs = 1  # Positive rows recur, so held-out ones could not show when to stop.\n";
  } else if (ValidationShare(draft) == 0) {
    text += "epochs = 3  # There are too few rows to hold some out, and to see when to stop.\n";
  } else {
    const bool is_large = draft.rows >= kRowsForOneEpoch;
    text += fmt::format(
        "epochs = {}  # At most. The run keeps the best, and ends once it stops getting better.\n"
        "patience = {}\n",
        is_large ? 3 : 50,
        is_large      ? 1
        : many_epochs ? 4
                      : 2);
    if (many_epochs) {
      text += "plateau = 2  # The rates fall after this many epochs without a new best.\n";
    }
    if (draft.labels[0].task == Head::Task::kBinary) text += "stop_metric = \"logloss\"\n";
  }
  if (draft.label_changes < 0.01) {
    text += fmt::format(
        "pass_rows = {}  # The rows are sorted by label, so they are shuffled as one.\n",
        TrainSpec::kMaxPassRows);
  } else if (draft.rows < kManyRows && draft.label_changes > 0.95 &&
             std::ranges::any_of(draft.columns,
                                 [](const auto& column) { return column.guess.ascends; })) {
    text +=
        "shuffle = false  # The rows are well mixed and in time order, so the latest come last.\n";
  }
  return text;
}

}  // namespace

std::string JobDraft::Format() const {
  const double unit = rows_are_counted ? 1 : std::pow(10, std::floor(std::log10(rows)) - 1);
  std::string text = fmt::format(
      "# Written by psctl init for {}{:.0f} rows. `man psctl-job` has every setting.\n\n[data]\n",
      rows_are_counted ? "" : "about ", std::round(rows / unit) * unit);
  for (const Value& setting : data.items) {
    Names items;
    for (const Value& item : setting.items) items.push_back(item.text);
    text += setting.type == Value::Type::kArray
                ? ListSetting(setting.key, setting.key == "columns" ? WithRanges(items) : items)
                : fmt::format("{} = {}\n", setting.key, FormatValue(setting));
  }
  if (labels.size() == 1) text += FormatLabel(labels[0]);
  if (unlabelled_rows > 0 && data.Find("max_bad_rows") == nullptr) {
    text += fmt::format("max_bad_rows = {}  # About {} rows have no label, and are skipped.\n",
                        2 * unlabelled_rows + 10, unlabelled_rows);
  }
  if (const double share = ValidationShare(*this); share > 0) {
    text += fmt::format(
        "validation = {}  # This share of the rows is held out, to choose the best epoch.\n",
        share);
  }
  if (labels.size() > 1) text += FormatHeads(labels);
  return text + FormatFeatures(*this) + FormatModel(*this) + FormatTraining(*this);
}

}  // namespace psctl
