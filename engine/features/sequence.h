#pragma once

#include "engine/base/hash.h"
#include "engine/features/rows.h"

namespace psctl {

// The key that holds the place of a missing item in one of several parallel lists. It is the key of
// the empty id, which no value has. `seed` is the hash of the list's id space.
inline uint64_t GapKey(uint64_t seed) { return Hash("", seed); }

// Turns the lists of a sequence, as the data has them, into what nets get: equally long lists of at
// most max_length keys, with the oldest first. A place at which every list has a gap is dropped,
// and an empty list has a gap in every place. Fails with kBadRow if the lists differ in length.
//
// `gap_keys` has the GapKey of each list. REQUIRES: the lists are the last slots that were added to
// `rows`, and no key weights were added for them.
Status AlignSequence(const Job& job, const Sequence& sequence, std::span<const uint64_t> gap_keys,
                     Rows* rows);

}  // namespace psctl
