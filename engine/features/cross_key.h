#pragma once

#include "engine/base/bytes.h"
#include "engine/base/hash.h"

namespace psctl {

// Adds one column's key to a cross. For the first column, `so_far` is the hash of the cross's id
// space.
inline uint64_t CrossKey(uint64_t so_far, uint64_t key) {
  return Hash(AsBytes(std::span(&key, 1)), so_far);
}

}  // namespace psctl
