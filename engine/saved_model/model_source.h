#pragma once

#include "engine/graph/graph.h"
#include "engine/plugin/plugin.h"
#include "engine/saved_model/model.pb.h"
#include "engine/saved_model/row_codec.h"

namespace psctl {

// Which model to read from a run, a checkpoint or an earlier export.
struct SourceOptions {
  // A run, whose best or newest checkpoint is used; a checkpoint; or any path that Chain::Open
  // takes.
  std::string from;
  std::optional<std::string> phase = std::nullopt;  // By default, the job's served phase.

  // Changes to plugins and their settings, as --set gives them. Needs a checkpoint.
  std::vector<std::string> overrides = {};
  std::optional<double> min_score = std::nullopt;  // Needs a checkpoint.

  size_t threads = 1;  // How many may read a checkpoint's tables.
};

// What an export is made from, whether that is a checkpoint or a model with its deltas.
struct ModelSource {
  // Receives each shard's rows, as a pull returns them, with a flag for each row that reaches the
  // minimum score. It may modify the rows. The calls come in order, but not all on one thread.
  using Visitor =
      std::function<Status(size_t shard, ShardRows& rows, std::span<const uint8_t> wanted)>;

  // The rows that the accessor did not select.
  struct LeftOut {
    uint64_t keys = 0;
    bool had_values = false;
  };

  std::string name;
  Job job;
  size_t phase = 0;
  Graph graph;
  DenseValues net;
  proto::ModelManifest manifest;  // Has the counters, but no version or files.
  std::vector<std::string> warnings;
  std::function<Result<LeftOut>(size_t table, const Visitor& visit)> read_table;
};

// Calls `use` on the source that options.from names. If training removes that source meanwhile,
// opens it again and retries.
Status WithSource(FileSystem& files, const PluginLoader& plugins, const SourceOptions& options,
                  const std::function<Status(const ModelSource&)>& use);

}  // namespace psctl
