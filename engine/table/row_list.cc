#include "engine/table/row_list.h"

#include <algorithm>
#include <new>

namespace psctl {

size_t RowList::allocated_bytes() const {
  return entries_.capacity() * sizeof(Entry) + words_.capacity() * sizeof(uint64_t);
}

void RowList::Reserve(size_t more) {
  const size_t words = used_words_ + more * layout_.long_bytes / sizeof(uint64_t);
  if (words <= words_.size()) return;
  entries_.reserve(size() + more);
  words_.reserve(words);
  words_.resize(words);
}

void RowList::Add(uint64_t key, uint16_t flags, const void* head, const void* tail,
                  uint64_t order) {
  const size_t words = (tail != nullptr ? layout_.long_bytes : layout_.short_bytes) / 8;
  // The lists of all shards fill at the same rate. The key keeps them from all growing at once.
  if (used_words_ + words > words_.size()) Reserve(size() / 8 + key % (size() / 4 + 1) + 4);
  Row* row = new (&words_[used_words_]) Row{key, tail != nullptr ? 0 : Row::kNoTail, flags};
  CopyRow(row->head(), head, layout_.head_bytes);
  if (tail != nullptr) CopyRow(TailOf(*row), tail, layout_.tail_bytes);
  entries_.push_back({order, used_words_});
  used_words_ += words;
}

void RowList::Sort() {
  // A list is often a few rows in any order, followed by many that are sorted.
  const auto before = [](const Entry& a, const Entry& b) { return a.order < b.order; };
  const auto after = [](const Entry& a, const Entry& b) { return a.order > b.order; };
  const auto sorted = std::is_sorted_until(entries_.rbegin(), entries_.rend(), after).base();
  std::sort(entries_.begin(), sorted, before);
  std::inplace_merge(entries_.begin(), sorted, entries_.end(), before);
}

void RowList::RemoveIf(const std::function<bool(const Row&)>& unwanted) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return unwanted(*reinterpret_cast<const Row*>(&words_[entry.word]));
  });
}

Status RowList::ForEachGroup(const std::function<Status(const RowGroup&)>& visit) {
  RowGroup group;
  for (size_t i = 0; i < size(); ++i) {
    group.Add((*this)[i], TailOf((*this)[i]), entries_[i].order);
    if (!group.full() && i + 1 < size()) continue;
    PSCTL_TRY(visit(group));
    group.count = 0;
  }
  return {};
}

}  // namespace psctl
