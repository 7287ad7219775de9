#pragma once

#include <functional>
#include <vector>

#include "engine/base/status.h"
#include "engine/table/row_group.h"

namespace psctl {

// The layout of a packed row: its header, its head, and then its tail if it has one. A packed row
// is a multiple of 8 bytes long, and its Row::tail only says whether there is a tail.
struct PackedLayout {
  explicit PackedLayout(const RowLayout& layout)
      : head_bytes(layout.head_bytes),
        tail_bytes(layout.tail_bytes),
        short_bytes(sizeof(Row) + layout.head_stride()),
        long_bytes(short_bytes + RoundUp(layout.tail_bytes, 8)) {}

  size_t BytesOf(const Row& row) const {
    return row.tail == Row::kNoTail ? short_bytes : long_bytes;
  }
  void* TailOf(Row& row) const {
    return row.tail == Row::kNoTail ? nullptr : reinterpret_cast<char*>(&row) + short_bytes;
  }

  size_t head_bytes;
  size_t tail_bytes;
  size_t short_bytes;  // Of a row without a tail.
  size_t long_bytes;
};

// Copies of rows, packed, each with a number by which the list can be sorted. Adding a row
// invalidates all references to the others.
class RowList {
 public:
  explicit RowList(const PackedLayout& layout) : layout_(layout) {}

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  size_t allocated_bytes() const;

  Row& operator[](size_t i) { return *reinterpret_cast<Row*>(&words_[entries_[i].word]); }
  void* TailOf(Row& row) const { return layout_.TailOf(row); }

  // Makes room for that many more rows, if all have tails.
  void Reserve(size_t more);

  // `tail` may be null.
  void Add(uint64_t key, uint16_t flags, const void* head, const void* tail, uint64_t order);
  // Adds a packed row, with its key as its order.
  void Add(Row& packed) {
    Add(packed.key, packed.flags, packed.head(), TailOf(packed), packed.key);
  }

  void Sort();
  void RemoveIf(const std::function<bool(const Row&)>& unwanted);

  // Visits all rows in their order, a group at a time.
  Status ForEachGroup(const std::function<Status(const RowGroup&)>& visit);

 private:
  struct Entry {
    uint64_t order;
    size_t word;  // Where the row begins in words_.
  };

  PackedLayout layout_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> words_;
  size_t used_words_ = 0;  // The rest of words_ is zeros.
};

}  // namespace psctl
