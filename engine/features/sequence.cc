#include "engine/features/sequence.h"

#include "engine/base/text.h"

namespace psctl {
namespace {

// The lists of one row, before they are aligned.
struct RawLists {
  size_t count() const { return gap_keys.size(); }
  size_t Length(size_t list) const { return bounds[list + 1] - bounds[list]; }

  uint64_t At(size_t list, size_t place) const {
    return place < Length(list) ? keys[bounds[list] + place] : gap_keys[list];
  }

  bool AllHaveLength(size_t length) const {
    for (size_t list = 0; list < count(); ++list) {
      if (Length(list) != length) return false;
    }
    return true;
  }

  bool HasItem(size_t place) const {
    for (size_t list = 0; list < count(); ++list) {
      if (At(list, place) != gap_keys[list]) return true;
    }
    return false;
  }

  const std::vector<uint64_t>& keys;
  std::span<const uint32_t> bounds;  // [count + 1], in `keys`.
  std::span<const uint64_t> gap_keys;
};

}  // namespace

Status AlignSequence(const Job& job, const Sequence& sequence, std::span<const uint64_t> gap_keys,
                     Rows* rows) {
  std::vector<uint64_t>& keys = rows->keys;
  const std::span<uint32_t> bounds = std::span(rows->offsets).last(sequence.lists + 1);
  const RawLists lists = {keys, bounds, gap_keys};

  // Gaps at the end do not count, so that a trailing separator in one list is harmless.
  size_t length = 0;
  size_t longest = 0;
  for (size_t list = 0; list < lists.count(); ++list) {
    size_t own = lists.Length(list);
    while (own > 0 && lists.At(list, own - 1) == gap_keys[list]) --own;
    if (own > length) longest = list;
    length = std::max(length, own);
  }
  for (size_t list = 0; list < lists.count(); ++list) {
    if (lists.Length(list) == 0 || lists.Length(list) >= length) continue;
    return BadRow(
        "the lists of a sequence must be equally long, but {} has {} items and {} has {}; leave an "
        "empty place for a missing item",
        Quote(job.slots[sequence.first_slot + longest].name), length,
        Quote(job.slots[sequence.first_slot + list].name), lists.Length(list));
  }

  const auto place_of = [&](size_t age) { return sequence.newest_first ? age : length - 1 - age; };
  size_t kept = 0;
  size_t ages = 0;
  for (; ages < length && kept < sequence.max_length; ++ages) {
    kept += lists.HasItem(place_of(ages)) ? 1 : 0;
  }
  // Usually every item is kept, and is in its place already.
  const bool is_aligned = !sequence.newest_first && kept == length && lists.AllHaveLength(length);
  for (size_t list = 0; list < lists.count() && !is_aligned; ++list) {
    for (size_t age = ages; age-- > 0;) {
      if (kept == ages || lists.HasItem(place_of(age))) {
        keys.push_back(lists.At(list, place_of(age)));
      }
    }
  }
  if (!is_aligned) keys.erase(keys.begin() + bounds.front(), keys.begin() + bounds.back());
  for (size_t list = 0; list < lists.count(); ++list) {
    bounds[list + 1] = static_cast<uint32_t>(bounds[list] + kept);
  }
  if (rows->weighted) rows->key_weights.resize(keys.size(), 1);
  return {};
}

}  // namespace psctl
