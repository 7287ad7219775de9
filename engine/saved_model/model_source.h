#pragma once

#include "engine/graph/graph.h"
#include "engine/plugin/plugin.h"
#include "engine/saved_model/model.pb.h"
#include "engine/saved_model/row_codec.h"

namespace psctl {

// Which model to read from a run, a checkpoint or an earlier export.
struct SourceOptions {
  // A run, for its best or newest checkpoint; a checkpoint; or what Chain::Open takes.
  std::string from;
  std::optional<std::string> phase = std::nullopt;  // By default the one that the job serves.

  // These two need a checkpoint.
  std::vector<std::string> overrides = {};  // Of plugins and their settings, as --set gives them.
  std::optional<double> min_score = std::nullopt;
};

// What an export is made from, whether that is a checkpoint or a model with its deltas.
struct ModelSource {
  // Gets each shard's rows as they are pulled, and a flag for each that scores high enough. It may
  // change the rows.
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
  proto::ModelManifest manifest;  // With its counters, but without a version or files.
  std::vector<std::string> warnings;
  std::function<Result<LeftOut>(size_t table, const Visitor& visit)> read_table;
};

// Calls `use` on what options.from names, and again if a run that is training removes that
// meanwhile.
Status WithSource(FileSystem& files, const PluginLoader& plugins, const SourceOptions& options,
                  const std::function<Status(const ModelSource&)>& use);

}  // namespace psctl
