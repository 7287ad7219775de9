#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/batch/unknown_ids.h"
#include "engine/metrics/grouped.h"
#include "engine/metrics/metrics.h"

namespace psctl {

// How much worse one head's scores get when one column's values are shuffled among the rows.
struct ColumnImportance {
  std::string column;        // The lists of a sequence are joined by "+".
  double loss_increase = 0;  // In the log loss, or in a numeric head's own loss.
  double standard_error = 0;
  std::optional<double> auc_drop;
};

struct Importance {
  uint64_t rows = 0;                      // The rows that were scored and have the head's label.
  std::vector<ColumnImportance> columns;  // The most important first.
};

// The scores of one head of one phase, on a training pass or on the evaluation files.
struct Report {
  // kValidation is used only if the job also has data.eval.
  enum class Event { kTrain, kEval, kValidation };

  const char* event_name() const;

  struct Slices {
    std::string column;
    std::map<std::string, Scores> by_value;
  };

  Event event = Event::kTrain;
  std::string phase;
  std::string head;
  uint64_t pass = 0;       // From 1.
  uint64_t epoch = 0;      // From 1, or 0 if it is not known.
  std::string time_split;  // The first split of an online job's pass.
  Scores scores;
  double seconds = 0;

  // The next six fields are set only if the job asks for them.
  std::optional<uint64_t> skipped;
  std::optional<Scores> conditional;  // Over the rows where the head's `given` head is positive.
  std::optional<GroupAuc> users;      // Not for a numeric head.
  std::optional<GroupRanking> ranking;
  std::optional<double> plateau_scale;  // What train.plateau multiplied the pass's rates by.
  std::vector<Slices> slices;

  // The counts of ids and unknown ids, by slot. Training counts only a sample of the ids.
  IdCounts ids;
  std::vector<std::pair<std::string, double>> unknown_shares;  // By feature, in an evaluation.

  std::optional<Importance> importance;  // Only from psctl eval.
};

// A version that was published, or a version or pass that the gate held back.
struct Publication {
  uint64_t pass = 0;
  std::string fault;      // Why it was held back. If empty, the version's fields below are set.
  bool rejected = false;  // Whether the pass was also left untrained because of `fault`.
  uint64_t version = 0;
  bool delta = false;
  uint64_t rows = 0;
  uint64_t deletions = 0;
  uint64_t bytes = 0;
};

// A report's numbers, by tags like "eval/join/clicked/auc".
struct Scalars {
  uint64_t pass = 0;
  std::map<std::string, double> by_tag;
};

// Formats scores for people, like "auc 0.7512  logloss 0.4671  copc 1.003  examples 4949".
std::string FormatScores(const Report& report);

// Formats the value of a metric. One in the label's unit may be of any size, so it gets significant
// digits and not decimal places.
std::string FormatMetric(std::string_view name, std::optional<double> value);

// "pass 12", or "pass 12 (20141021/1100)".
std::string NameOfPass(uint64_t pass, const std::string& time_split);

// Formats the first few of the gate's findings, like "pass 12 had ...; and ...".
std::string DescribeFaults(uint64_t pass, const std::string& time_split,
                           std::vector<std::string> faults);

}  // namespace psctl
