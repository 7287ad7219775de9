// The native model: a directory with a manifest, the net, and what a pull shows of each row.
#pragma once

#include <functional>
#include <string>

#include "engine/checkpoint/stored_files.h"
#include "engine/export/model.pb.h"

namespace psctl {

inline constexpr FileType kModelManifestFile = {"PSCTLMDL", 1, "model manifest"};

// A record is tagged with its shard, and holds ascending keys, then their rows as floats.
inline constexpr FileType kModelTableFile = {"PSCTLEMB", 1, "model table"};

// Records hold the weights as floats, then the summary as doubles, in order and in pieces.
inline constexpr FileType kModelNetFile = {"PSCTLWTS", 1, "model net"};
inline constexpr uint32_t kWeightsTag = 0;
inline constexpr uint32_t kSummaryTag = 1;

bool IsModelDirectory(FileSystem& files, const std::string& path);

// A model whose manifest has been read.
struct StoredModel {
  static Result<StoredModel> Open(FileSystem& files, const std::string& directory);

  std::string TablePath(size_t table) const;
  std::string NetPath() const;

  // Reads and checks every other file.
  Status Verify(FileSystem& files) const;

  // Shows a table's keys and rows, in blocks.
  using Visitor =
      std::function<Status(std::span<const uint64_t> keys, std::span<const float> rows)>;
  Status ReadTable(FileSystem& files, size_t table, const Visitor& visit) const;

  Result<DenseValues> ReadNet(FileSystem& files) const;

  std::string directory;
  proto::ModelManifest manifest;
  Job job;  // Without plugins, and with the served phase alone.
  NetShape shape;
};

}  // namespace psctl
