// The settings of [[features]].
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/job/number_fit.h"

namespace psctl {

struct DenseFeature {
  enum class Transform { kNone, kLog1p, kAuto };

  // Binning a column adds a whole slot to the net's input, so a [[features]] entry with more
  // columns than this gets no bins by default.
  static constexpr size_t kMaxColumnsWithBins = 256;

  bool NeedsFit() const { return transform == Transform::kAuto && fits.empty(); }

  std::string column;
  Transform transform = Transform::kNone;
  size_t width = 1;  // How many numbers the column holds.
  std::string separator;
  size_t bins = 0;  // The maximum number of bins. If not 0, a slot holds the number's bin as an id.

  // For kAuto, a fit for each of the `width` numbers. Fits are not settings: a run computes them
  // from its first rows, and stores them in its checkpoints and models.
  std::vector<NumberFit> fits;
};

// How a column becomes keys.
struct IdSource {
  enum class Buckets { kNone, kLog, kBoundaries, kFitted };
  enum class TimePart { kHour, kWeekday, kDay, kMonth };
  static const std::vector<std::string>& TimePartNames();

  // Whether the column's values are the ids, and not numbers or times that ids are computed from.
  bool HoldsIds() const { return buckets == Buckets::kNone && !time_part; }

  std::string column;
  // The namespace for hashing. If unset, cells hold ready-made 64-bit keys.
  std::optional<std::string> id_space;
  std::string separator;         // Empty if a cell is one id.
  std::string weight_separator;  // Empty if ids have no weights.
  Buckets buckets = Buckets::kNone;
  std::vector<double> boundaries;
  size_t dense = 0;  // With kFitted: the feature in Job::dense whose fit has the boundaries.
  std::optional<TimePart> time_part;
  std::string time_format;  // For strptime, or empty.
};

// A sparse feature: a list of keys into one table, for each row.
struct Slot {
  enum class Pooling { kSum, kMean };

  // The column's name. A cross joins its columns' names with "*". A bin or a part of a time adds a
  // suffix such as ".bin" or ".hour".
  std::string name;
  std::vector<IdSource> sources;  // Several for a cross.
  std::string cross_space;
  size_t table = 0;
  Pooling pooling = Pooling::kSum;

  // For a list of a sequence: its position in Job::sequences, and the slot whose rows it shares.
  std::optional<size_t> sequence;
  std::optional<size_t> target;
};

// Consecutive slots that are parallel lists, such as the items that a user bought and their
// categories. In each row, they have equally many keys, with the oldest first.
struct Sequence {
  static constexpr int64_t kMaxLength = 16'384;

  size_t first_slot = 0;
  size_t lists = 0;
  size_t max_length = 0;
  bool newest_first = false;                          // The order in the data.
  std::optional<std::string> padding = std::nullopt;  // An id that stands for no item.
};

}  // namespace psctl
