#include "engine/checkpoint/shared_layers.h"

#include <algorithm>
#include <numeric>

#include "engine/base/path.h"
#include "engine/checkpoint/table_file.h"

namespace psctl {
namespace {

// Tables smaller than this are always written whole. That costs next to nothing, and a checkpoint
// then depends on no other.
constexpr uint64_t kFewestSharedBytes = 256 << 10;

// Even a stop has time to write tables of this size whole.
constexpr uint64_t kMostQuickBytes = 512 << 20;

// Layers are merged as they come only up to this size, so that a small pass makes a small save.
constexpr uint64_t kSmallLayerBytes = 6 << 20;

// A reader keeps a file open for each layer and server, and each save links them all.
constexpr size_t kMostFilesOfTable = 256;
constexpr size_t kMostLayers = 64;

bool HaveSameRows(proto::StoredTable a, proto::StoredTable b) {
  for (proto::StoredTable* table : {&a, &b}) {
    table->clear_parts();
    table->clear_earlier();
  }
  return a.SerializeAsString() == b.SerializeAsString();
}

std::vector<uint64_t> BytesOfLayers(const proto::Manifest& manifest) {
  std::vector<uint64_t> bytes(CountLayers(manifest.tables(0)));
  for (const proto::StoredTable& table : manifest.tables()) {
    for (size_t layer = 0; layer < bytes.size(); ++layer) {
      bytes[layer] += SumOf(LayerParts(table, static_cast<int>(layer))).bytes();
    }
  }
  return bytes;
}

// A layer is merged only with newer ones that are together about as large, so a row is rewritten a
// logarithmic number of times. `bytes` leaves out the oldest layer.
int CountLayersToMerge(std::span<const uint64_t> bytes, size_t servers) {
  constexpr size_t kFewestToMerge = 3;
  const bool too_many =
      bytes.size() + 2 > std::clamp(kMostFilesOfTable / servers, 2 * kFewestToMerge, kMostLayers);
  size_t count = 0;
  for (uint64_t newer = 0; count < bytes.size(); ++count) {
    const uint64_t layer = bytes[bytes.size() - 1 - count];
    const bool is_forced = too_many && count < kFewestToMerge;
    const bool is_similar = count == 0 || layer <= 2 * newer;
    if (!is_forced && !(is_similar && (too_many || newer + layer <= kSmallLayerBytes))) break;
    newer += layer;
  }
  return count >= kFewestToMerge ? static_cast<int>(count) : 0;
}

Status LinkPart(FileSystem& files, const std::string& from, const std::string& to,
                const proto::StoredFile& part) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(from));
  if (!info.exists()) return Corruption("{}: damaged: it is missing", from);
  PSCTL_TRY(files.Link(from, to));
  if (info.bytes == part.bytes()) return {};
  return Corruption("{}: damaged: it has {} bytes instead of {}", from, info.bytes, part.bytes());
}

}  // namespace

SavePlan PlanSave(const Checkpoint& parent, const proto::Manifest& next, size_t servers,
                  bool in_a_hurry) {
  const auto& tables = parent.manifest.tables();
  if (tables.empty() || static_cast<size_t>(tables[0].parts_size()) != servers ||
      !std::equal(tables.begin(), tables.end(), next.tables().begin(), next.tables().end(),
                  HaveSameRows)) {
    return {};
  }
  const std::vector<uint64_t> bytes = BytesOfLayers(parent.manifest);
  const uint64_t changes = std::accumulate(bytes.begin() + 1, bytes.end(), uint64_t{0});
  if (bytes[0] + changes < kFewestSharedBytes) return {};
  if (changes >= bytes[0] && bytes[0] + changes <= kMostQuickBytes) return {};
  SavePlan plan = {BaseName(parent.directory), changes >= bytes[0] && !in_a_hurry};
  // A run that is only ever stopped must still merge its layers in the end.
  if (in_a_hurry && bytes.size() < kMostLayers) return plan;
  if (!plan.whole) plan.merged_layers = CountLayersToMerge(std::span(bytes).subspan(1), servers);
  return plan;
}

Status TryHardLinks(FileSystem& files, const Checkpoint& parent, const std::string& directory) {
  const std::string link = JoinPath(directory, fmt::format("{}.link", kManifestName));
  PSCTL_TRY(files.Link(JoinPath(parent.directory, kManifestName), link));
  return files.Remove(link);
}

Status ShareLayers(FileSystem& files, const Checkpoint& parent, int layers,
                   const std::string& directory, proto::Manifest* manifest) {
  Status damage;
  for (int i = 0; i < manifest->tables_size(); ++i) {
    const proto::StoredTable& from = parent.manifest.tables(i);
    proto::StoredTable& to = *manifest->mutable_tables(i);
    for (int layer = 0; layer < layers; ++layer) {
      const StoredParts& parts = *to.add_earlier()->mutable_parts() = LayerParts(from, layer);
      for (int server = 0; server < parts.size(); ++server) {
        const Status linked =
            LinkPart(files, JoinPath(parent.directory, LayerFileName(from, layer, server)),
                     JoinPath(directory, LayerFileName(to, layer, server)), parts[server]);
        if (linked.code() != Status::Code::kCorruption) PSCTL_TRY(linked);
        if (damage.ok()) damage = linked;
      }
    }
  }
  return damage;
}

}  // namespace psctl
