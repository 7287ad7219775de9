#include "engine/inference/placement.h"

#include "engine/base/text.h"
#include "engine/checkpoint/stored_files.h"
#include "engine/inference/model_table.h"

namespace psctl {

bool Placement::Maps(uint64_t loaded_bytes) const {
  return map == Map::kIfLarge ? loaded_bytes > memory_bytes / 2 / copies : map == Map::kAlways;
}

bool Placement::Choose(const std::string& name, uint64_t loaded_bytes) const {
  if (!Maps(loaded_bytes)) return false;
  if (map == Map::kIfLarge && logger != nullptr) {
    logger->Info(fmt::format(
        "mapping {} from disk, because its tables could take {} of the {} of memory; --no-map "
        "loads them",
        Printable(name), HumanBytes(loaded_bytes), HumanBytes(memory_bytes)));
  }
  return true;
}

uint64_t EstimateLoadedBytes(const proto::ModelManifest& manifest) {
  uint64_t bytes = 0;
  for (const proto::ModelTable& table : manifest.tables()) {
    const proto::StoredFile sum = SumOf(table.parts());
    bytes += sum.bytes() + sum.rows() * ModelTable::kExtraRowBytes;
  }
  return bytes;
}

}  // namespace psctl
