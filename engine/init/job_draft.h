#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/init/column_guess.h"
#include "engine/settings/value.h"

namespace psctl {

// All that `psctl init` has found out, from which it writes a job file.
struct JobDraft {
  struct Label {
    std::string column;
    std::optional<std::string> positive;
    double rate = 0;
  };

  struct Column {
    std::string name;
    ColumnGuess guess;
  };

  // TOML with comments. The net, the batches and the epochs suit the number of rows.
  std::string Format() const;

  Value data;  // Where the files are, and how they are read.
  std::vector<Label> labels;
  std::vector<Column> columns;
  double rows = 0;
  bool rows_are_counted = false;  // Otherwise that is an estimate.
  uint64_t unlabelled_rows = 0;   // An estimate in the same way.

  // How often a label changes from one row to the next, as a share of what a shuffle would give.
  double label_changes = 1;
};

}  // namespace psctl
