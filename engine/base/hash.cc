#include "engine/base/hash.h"

// Inlining xxHash avoids a call into the shared library, which is costly for short ids.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace psctl {

uint64_t Hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace psctl
