// Groups keys by the server or rank that owns them, and packs each owner's records for sending.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/table/sparse_push.h"

namespace psctl {

// Finds the owner of each key, for KeySubset::OfOwner. With several owners, `routing` becomes the
// keys' positions grouped by owner, followed by the end of each group. A group keeps its keys in
// their original order. With one owner, `routing` is neither written nor read.
void RouteKeys(size_t owners, std::span<const uint64_t> keys, std::vector<uint32_t>* routing);

// Selects `count` keys from a list, without copying them.
struct KeySubset {
  static KeySubset All(size_t keys) { return {keys, nullptr, 0, keys}; }

  // The keys that belong to `owner`. `routing` is from RouteKeys, and must outlive the result.
  static KeySubset OfOwner(Partition owner, size_t keys, std::span<const uint32_t> routing);

  // At most `most` of these keys, from `offset` on. REQUIRES: offset <= count
  KeySubset Slice(size_t offset, size_t most) const {
    return {total, positions != nullptr ? positions + offset : nullptr, first + offset,
            std::min(most, count - offset)};
  }

  // Copies the selected rows of `from`, which has a row for each key of the list, to `to`. Returns
  // the end of the copy. REQUIRES: total > 0, and `to` is aligned for T.
  template <typename T>
  char* Gather(std::span<const T> from, char* to) const {
    const size_t width = from.size() / total;
    T* out = reinterpret_cast<T*>(to);
    if (positions == nullptr) {
      out = std::copy_n(from.data() + first * width, count * width, out);
    } else {
      for (size_t i = 0; i < count; ++i) {
        out = std::copy_n(from.data() + positions[i] * width, width, out);
      }
    }
    return reinterpret_cast<char*>(out);
  }

  // Writes the selected records of `push` in the layout that PushView::Take reads.
  // REQUIRES: `to` is aligned to 8 bytes.
  void PackPush(const PushView& push, char* to) const;

  size_t total;               // The length of the whole list.
  const uint32_t* positions;  // If null, the selected keys are consecutive, from `first` on.
  size_t first;
  size_t count;
};

}  // namespace psctl
