#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/init/column_guess.h"
#include "engine/settings/value.h"

namespace psctl {

// Everything that `psctl init` has inferred, from which it writes a job file.
struct JobDraft {
  struct Label {
    std::string column;
    std::optional<std::string> positive;
    Head::Task task = Head::Task::kBinary;
    bool is_task_given = false;
    std::optional<double> max = std::nullopt;  // For max_label.
    double rate = 0;                           // The share of positives, as GuessLabel counts them.
  };

  struct Column {
    std::string name;
    ColumnGuess guess;
  };

  // Parallel lists that make one sequence. They are not among `columns`.
  struct History {
    std::vector<std::string> columns;
    std::vector<std::string> targets;  // For each column: an id column, or "".
    std::string separator;
    std::optional<std::string> padding;
    size_t longest = 0;
    bool holds_label = false;  // Whether a list seems to have its target only in positive rows.
  };

  // Returns the job as TOML with comments. The net's size, the batch size and the epochs are chosen
  // from the number of rows.
  std::string Format() const;

  Value data;  // Where the files are, and how they are read.
  std::vector<Label> labels;
  std::vector<Column> columns;
  std::vector<History> histories;
  double rows = 0;
  bool rows_are_counted = false;  // If false, `rows` is an estimate.
  uint64_t unlabelled_rows = 0;   // Also an estimate if `rows` is.

  // How often the label changes from one row to the next, relative to shuffled rows. It is near 0
  // if the rows are sorted by label.
  double label_changes = 1;

  // Whether the same positive rows recur, so that held-out rows would have copies in training.
  bool repeats_positives = false;
  bool ids_interact = false;  // As IdsInteract finds.
};

}  // namespace psctl
