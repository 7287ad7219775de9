// A job file, checked and with its defaults filled in. man/psctl-job.5.md describes each setting.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/address.h"
#include "engine/blocks/block.h"
#include "engine/job/feature_spec.h"
#include "engine/job/head_spec.h"
#include "engine/job/online_spec.h"
#include "engine/job/table_spec.h"
#include "engine/job/train_spec.h"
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
  std::vector<Sequence> sequences;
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

  // Whether one trainer takes all the steps, in whatever order its workers reach them.
  bool IsLoneAndAsync() const { return cluster.IsAlone() && train.mode == TrainSpec::Mode::kAsync; }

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
