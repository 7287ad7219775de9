// Chooses between loading a model's tables into memory and mapping them from their files.
#pragma once

#include "engine/base/logger.h"
#include "engine/saved_model/model.pb.h"

namespace psctl {

struct Placement {
  enum class Map { kIfLarge, kAlways, kNever };

  // Whether to map tables that would take `loaded_bytes` in memory.
  bool Maps(uint64_t loaded_bytes) const;

  // Like Maps, and logs the reason if the size decides for mapping. `name` is the model's.
  bool Choose(const std::string& name, uint64_t loaded_bytes) const;

  Map map = Map::kIfLarge;

  // Tables are large if `copies` of them would take over half of `memory_bytes`.
  uint64_t memory_bytes = UINT64_MAX;
  uint64_t copies = 1;

  // Whether a mapped base is verified whole before it is used. Otherwise each of its records is
  // verified on first use.
  bool verifies_first = false;

  Logger* logger = nullptr;

  size_t threads = 1;  // How many may load the tables.
};

// Estimates the memory that loading a model's rows takes. For a delta that is an upper bound,
// because it counts every row as new.
uint64_t EstimateLoadedBytes(const proto::ModelManifest& manifest);

}  // namespace psctl
