#include "engine/base/hash.h"

// Inlining spares short ids a call into the shared library.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace psctl {

uint64_t Hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace psctl
