// A job file, checked and with its defaults filled in. man/psctl-job.5.md describes each setting.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/job/value.h"
#include "engine/plugin/accessor.h"

namespace psctl {

struct FileList {
  std::vector<std::string> patterns;  // Absolute.
  std::string place;                  // Of the setting, for messages.
};

struct DataSpec {
  enum class Format { kAuto, kCsv, kTsv };

  Format format = Format::kAuto;
  std::vector<std::string> columns;  // Empty if a header names them.
  std::optional<bool> header;
  std::vector<std::string> missing;  // Cells that count as empty.
  char decimal = '.';
  FileList train;
  FileList eval;
};

struct DenseFeature {
  enum class Transform { kNone, kLog1p };

  std::string column;
  Transform transform = Transform::kNone;
};

// A sparse feature: a list of keys into one table, for each row.
struct Slot {
  enum class Pooling { kSum, kMean };

  std::string column;
  size_t table = 0;
  std::optional<std::string> id_space;  // Without one, cells hold ready-made 64-bit keys.
  std::string separator;                // Empty if a cell is one id.
  Pooling pooling = Pooling::kSum;
};

// A column that is read for training, but that no net sees.
struct Target {
  std::string column;
  bool is_label = true;  // Otherwise any number, for an accessor.
};

struct TableSpec {
  std::string name;
  size_t dim = 0;

  // The rest is set only if the job was read with plugins.
  size_t count_columns = 0;
  std::shared_ptr<const Accessor> accessor;

  // For each of the accessor's inputs, the target that supplies it; none means the constant 1.
  std::vector<std::optional<size_t>> input_targets;

  size_t weight_width() const { return 1 + dim; }
  size_t pull_width() const { return count_columns + weight_width(); }
};

struct Head {
  std::string name;
  size_t target = 0;
};

struct ModelSpec {
  enum class Type { kDnn };

  Type type = Type::kDnn;
  std::vector<size_t> hidden;
  std::string place;  // Of the sizes, for messages.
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
  std::vector<Head> heads;
  std::shared_ptr<const Optimizer> optimizer;  // Only if the job was read with plugins.
};

struct TrainSpec {
  enum class Mode { kAsync, kSync };

  Mode mode = Mode::kAsync;
  size_t workers = 1;
  size_t batch_size = 0;
  uint64_t epochs = 1;
  bool shuffle = true;
  std::optional<uint64_t> pass_rows;
  std::optional<uint64_t> max_passes;
  std::optional<uint64_t> passes_per_day;
  std::optional<uint64_t> eval_every_passes;
};

struct CheckpointSpec {
  std::optional<uint64_t> every_passes;
  size_t keep = 0;
};

struct Job {
  uint64_t seed = 0;
  DataSpec data;
  std::vector<DenseFeature> dense;
  std::vector<Slot> slots;
  std::vector<Target> targets;
  std::vector<TableSpec> tables;  // Sorted by name.
  std::vector<Phase> phases;
  size_t served_phase = 0;
  TrainSpec train;
  CheckpointSpec checkpoint;
  size_t servers = 1;

  Value resolved;                     // All settings, with defaults and absolute paths.
  std::vector<std::string> warnings;  // About what is allowed, but rarely meant.

  // Whether a phase trains on a table that only a later phase brings up to date. Such a net needs
  // many passes, because it learns from the table as it was before each.
  bool LagsBehindTable(size_t phase) const;

  // What to tell the user if such a phase has had too few passes to be served.
  std::optional<std::string> LagWarning(size_t phase, uint64_t passes, uint64_t examples) const;
};

// Reads a job file and applies --set to it. Every fault is kInvalidArgument, and names its place.
Result<Job> LoadJob(FileSystem& files, const PluginLoader& plugins, const std::string& path,
                    const std::vector<std::string>& overrides);

// Without `plugins`, the accessors' and optimizers' settings are left unread.
Result<Job> ReadJob(Value document, const PluginLoader* plugins);

// Reads a resolved job that psctl stored. The user did not write it, so a fault is kFailed.
Result<Job> ReadStoredJob(std::string_view text, const std::string& name,
                          const PluginLoader* plugins);

}  // namespace psctl
