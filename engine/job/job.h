// A job file, checked and with its defaults filled in. man/psctl-job.5.md describes each setting.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/address.h"
#include "engine/base/precision.h"
#include "engine/blocks/block.h"
#include "engine/job/number_fit.h"
#include "engine/job/timetable.h"
#include "engine/plugin/accessor.h"
#include "engine/settings/value.h"

namespace psctl {

struct FileList {
  std::vector<std::string> patterns;  // Absolute path patterns, or URLs.
  std::string place;                  // Where the setting was given, for error messages.
};

struct DataSpec {
  enum class Format {
    kAuto,
    kCsv,
    kTsv,
    kJsonLines,
    kParquet,
    kSlotId,
    kIdSlot,
    kMultiSlot,
    kLibsvm,
    kLibffm,
    kVw,
  };

  // Training rows that are held out for evaluation.
  struct Validation {
    double share = 0;
    bool from_end = false;  // Whether to hold out the last rows instead of random rows.
  };

  static const std::vector<std::string>& FormatNames();
  static const std::string& NameOf(Format format) {
    return FormatNames()[static_cast<size_t>(format)];
  }

  // Whether a row has a cell for each column. In the other formats, a row is a list of tokens.
  bool IsTable() const { return format <= Format::kParquet; }
  bool IsPaddle() const { return format >= Format::kSlotId && format <= Format::kMultiSlot; }

  // Each id comes with a value, and the label has a fixed place.
  bool HasValues() const { return format >= Format::kLibsvm; }

  Format format = Format::kAuto;
  std::vector<std::string> columns;  // Empty if the files name them.
  std::optional<bool> header;
  std::vector<std::string> missing;  // Cells that count as empty.
  // The decimal mark. If unset, '.' and ',' are both accepted where unambiguous.
  std::optional<char> decimal;
  std::string delimiter;  // Empty if only the format's usual ones are tried.
  std::string encoding;   // Empty for UTF-8.

  // data.spelling: whether different spellings of a value, such as True and true, are equivalent.
  bool canonical = true;

  FileList train;
  FileList eval;
  std::optional<Validation> validation;
  std::vector<std::string> command;
  std::string command_directory;
  uint64_t max_bad_rows = 0;
  double negative_sample_rate = 1;
  std::optional<size_t> weight;  // The example weight column, as an index into Job::targets.
  std::optional<size_t> show;    // The show count column, as an index into Job::targets.
  std::optional<size_t> row_id;  // The row id column, as an index into Job::texts.

  // Features' columns that a file or a request may lack, and that are then empty. This is not a
  // setting: a run remembers the columns that `train --migrate` added, and so do its models.
  std::set<std::string> optional_columns;
};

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
};

// A column that is read for training, but that no net sees.
struct Target {
  enum class Kind {
    kLabel,
    kAmount,  // Not negative, and 1 if it has no value.
    kNumber,  // For an accessor, and 0 if it has no value.
  };

  std::string column;
  Kind kind = Kind::kLabel;
  std::optional<std::string> positive;  // The text of a positive label, if it is not a number.
};

struct TableSpec {
  static constexpr int64_t kMaxDim = 4096;

  enum class Placement { kSplit, kReplicated };

  std::string name;
  size_t dim = 0;
  float l2 = 0;
  std::optional<uint64_t> max_bytes;  // The memory limit, for all servers together.
  Placement placement = Placement::kSplit;

  // The rest is set only if the job was read with plugins.
  size_t count_columns = 0;
  std::shared_ptr<const Accessor> accessor;

  // For each of the accessor's inputs, its index in Job::targets, or nullopt for the constant 1.
  std::vector<std::optional<size_t>> input_targets;

  size_t weight_width() const { return 1 + dim; }
  size_t pull_width() const { return count_columns + weight_width(); }
};

// One prediction that every net makes.
struct Head {
  std::string name;
  size_t target = 0;
  double weight = 1;
  std::vector<size_t> hidden;  // The widths of the head's own layers, above the shared layers.

  // The index of an earlier head that must be positive for this head to be positive. The net then
  // outputs the conditional probability, and is trained on its product with the earlier head's
  // probability.
  std::optional<size_t> given;
};

// A phase's net, as blocks that are yet to be expanded into a graph.
struct ModelSpec {
  static constexpr const char* kComposed = "composed";

  // One use of a block.
  struct Layer {
    std::string name;              // Empty for the parts of a model type.
    std::string place;             // Where the layer's inputs were set, for error messages.
    std::vector<size_t> features;  // Positions in Job::InputFeatures, in ascending order.
    std::vector<size_t> inputs;    // Positions of earlier layers.
    Expansion expand;
  };

  std::string type;           // model.type, or kComposed for a net of model.layers.
  std::vector<Layer> layers;  // In topological order, including the heads.
  bool reads_vectors = false;
  bool splits_layers = false;
  std::string place;  // Where the net's sizes were set, for error messages.
};

struct Phase {
  // What the phase's pushes do to a table.
  enum class Push { kNone, kGradients, kGradientsAndCounts };

  bool TrainsAnyTable() const;

  std::string name;
  bool trains_dense = true;
  std::vector<Push> pushes;  // For each table.
  bool counts = false;
  bool data_norm = false;
  ModelSpec model;
  float l2 = 0;
  std::optional<double> clip_norm;
  std::shared_ptr<const Optimizer> optimizer;  // Only if the job was read with plugins.
};

// The learning rate schedule: a multiplier for every learning rate, over a phase's steps.
struct Schedule {
  enum class Decay { kNone, kLinear, kCosine, kExponential };

  uint64_t warmup_steps = 0;
  Decay decay = Decay::kNone;
  uint64_t decay_steps = 0;
  double decay_to = 1;
  double cooldown = 0;  // The share of each pass's steps, at its end, over which the rates fall.
};

struct EarlyStopping {
  enum class Metric { kAuc, kLogloss };

  uint64_t patience = 0;
  Metric metric = Metric::kAuc;
};

struct TrainSpec {
  static constexpr int64_t kMaxPassRows = 1'000'000'000;

  enum class Mode { kAsync, kSync, kGeo, kCollective };
  enum class Device { kCpu, kCuda };

  // Whether all workers take each step together.
  bool InStep() const { return mode == Mode::kSync || mode == Mode::kCollective; }

  Mode mode = Mode::kAsync;
  Device device = Device::kCpu;
  Precision precision = Precision::kFp32;
  std::string device_place;     // Where train.device was set, for error messages.
  std::string precision_place;  // Where train.precision was set, for error messages.
  size_t workers = 1;           // In each trainer.
  uint64_t max_staleness = 0;   // Only for async and geo mode.
  size_t push_every = 1;        // Only for async and geo mode.
  size_t batch_size = 0;
  uint64_t epochs = 1;
  bool allow_label_leak = false;
  bool check_labels = true;
  bool calibrate = true;
  bool shuffle = true;
  std::optional<size_t> shuffle_by;  // A position in Job::texts.
  std::optional<uint64_t> pass_rows;
  std::optional<uint64_t> max_passes;
  std::optional<uint64_t> passes_per_day;
  std::optional<uint64_t> eval_every_passes;
  Schedule schedule;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::string> init_from;  // An absolute path.
  std::string init_from_place;           // Where train.init_from was set, for error messages.
};

// Columns are positions in Job::texts.
struct MetricsSpec {
  std::optional<size_t> user;
  std::vector<size_t> slices;
  bool tensorboard = true;
  double stall_seconds = 0;
};

struct DumpSpec {
  bool train = false;
  bool eval = false;
  std::vector<size_t> fields;  // Positions in Job::texts.
  uint64_t one_in = 1;
};

struct CheckpointSpec {
  std::optional<uint64_t> every_passes;
  size_t keep = 0;
  size_t keep_days = 0;
  int64_t keep_hours = 0;
};

// Whether `passes` is a multiple of `every`. False if `every` is unset or 0.
inline bool IsMultiple(uint64_t passes, std::optional<uint64_t> every) {
  return every.value_or(0) > 0 && passes % every.value_or(1) == 0;
}

// Times are as in timetable.h.
struct OnlineSpec {
  Period PassAt(int64_t minute) const { return PeriodAt(minute, pass_minutes); }

  std::optional<int64_t> start;
  int64_t end = INT64_MAX;  // The midnight after the last day.
  int64_t split_minutes = 0;
  int64_t pass_minutes = 0;
  std::string done_marker;  // Empty if a time split is complete as soon as its folder exists.
  double poll_seconds = 0;
  std::optional<double> missing_after_seconds;
  double grace_seconds = 0;
  std::vector<Period> skip;
  bool replay = false;  // Whether to ignore how far the run of train.init_from has got.
};

struct GateSpec {
  bool HasBounds() const { return min_rows || min_auc || min_copc || max_copc; }

  bool uses_history = false;  // publish.gate. `accept_after_passes` and `accept` need it.
  uint64_t accept_after_passes = 0;
  std::vector<Period> accept;

  std::optional<uint64_t> min_rows;
  std::optional<double> min_auc;
  std::optional<double> min_copc;
  std::optional<double> max_copc;
  uint64_t recovery_passes = 0;
};

struct PublishSpec {
  uint64_t every_passes = 0;  // Passes between deltas, or 0 to publish only bases.
  size_t after_phase = 0;
  size_t keep = 0;
  GateSpec gate;
};

// A launcher or the environment may change these once the job has been read.
struct ClusterSpec {
  static constexpr int64_t kMaxProcesses = 1024;

  bool IsAlone() const { return trainers == 1 && addresses.empty(); }
  size_t CountServers() const { return addresses.empty() ? servers * trainers : addresses.size(); }

  size_t servers = 1;              // In each trainer, unless there are addresses.
  std::vector<Address> addresses;  // The servers that run as separate processes.
  size_t trainers = 1;
  double deadline_seconds = 0;
  std::optional<std::string> secret_file;
};

struct Job {
  uint64_t seed = 0;
  DataSpec data;
  std::vector<DenseFeature> dense;
  std::vector<Slot> slots;  // The slots for dense features' bins come last.
  std::vector<Target> targets;
  std::vector<std::string> texts;  // Columns that are kept as they are written.
  std::vector<Head> heads;
  std::vector<TableSpec> tables;  // Sorted by name.
  std::vector<Phase> phases;
  size_t served_phase = 0;
  TrainSpec train;
  MetricsSpec metrics;
  DumpSpec dump;
  CheckpointSpec checkpoint;
  std::optional<OnlineSpec> online;
  std::optional<PublishSpec> publish;
  ClusterSpec cluster;

  // Whether the job only runs servers for external trainers. Such a job has no data, features or
  // heads, and its single phase holds the dense optimizer.
  bool is_updater = false;

  Value written;                      // The settings as they were given.
  Value resolved;                     // All settings, with defaults and absolute paths.
  std::vector<std::string> warnings;  // Settings that are valid, but probably mistakes.

  // Fails if the job is an updater, which cannot train.
  Status CheckTrains() const;

  // Call this when an example would reach the tables before a net scores it; `cause` says why, for
  // the message. Fails if any phase reads counts, which would then include the example's own label,
  // unless train.allow_label_leak is set.
  Status RefuseLabelLeak(std::string_view cause) const;

  bool NeedsFits() const;
  bool Evaluates() const { return !data.eval.patterns.empty() || data.validation; }

  bool HasDays() const { return online || train.passes_per_day; }

  // The number of workers in all trainers together.
  size_t CountWorkers() const { return train.workers * cluster.trainers; }

  // How many dense numbers a row has.
  size_t DenseWidth() const;

  // Lays out a net's input: each slot, with or without its counts, and then each dense feature.
  std::vector<InputFeature> InputFeatures(bool with_counts) const;

  // A phase's `model` in the resolved job.
  const Value& ResolvedModel(size_t phase) const;

  // Returns the paths of the job's plugins that are not bundled, without duplicates.
  std::vector<std::string> PluginPaths() const;

  // Whether any id can have a weight other than 1.
  bool HasKeyWeights() const;

  // Whether a phase comes before the first phase that trains some table. Its net then needs many
  // passes, because it sees that table only as it was before each pass.
  bool LagsBehindTable(size_t phase) const;

  // Returns a warning if the phase lags behind a table, and has had too few passes to be served.
  std::optional<std::string> LagWarning(size_t phase, uint64_t passes, uint64_t examples) const;
};

// Parses addresses in the form of cluster.addresses. Error messages do not name a file or line.
Result<std::vector<Address>> ParseAddresses(const std::vector<std::string>& texts);
Result<std::vector<Address>> ParseAddressList(std::string_view with_commas);

// Parses the text of the job file `name` in `directory`, and applies the --set `overrides`, whose
// relative paths start from `here`. In this function and in ReadJob, every error is
// kInvalidArgument, and says where the setting was given.
Result<Value> ParseJobFile(std::string_view text, const std::string& name,
                           const std::string& directory, const std::vector<std::string>& overrides,
                           const std::string& here);

// Validates a parsed job file, and fills in its defaults. If `plugins` is null, the accessors' and
// optimizers' settings are not read.
Result<Job> ReadJob(Value document, const PluginLoader* plugins);

// For the overload of ReadJob below, which also records in `faults` which settings exist.
class Faults;
Result<Job> ReadJob(Value document, const PluginLoader* plugins, Faults& faults);

// What --set gave, and the directory in which it was typed.
struct Overrides {
  std::vector<std::string> assignments;
  std::string here;
};

// Reads a resolved job that psctl stored. The user did not write it, so an error is kFailed, or
// kInvalidArgument if there are overrides.
Result<Job> ReadStoredJob(std::string_view text, const std::string& name,
                          const PluginLoader* plugins, const Overrides& overrides = {});

}  // namespace psctl
