#include "engine/table/sparse_table.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/base/cpu.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

constexpr size_t kTailChunkBytes = 256 << 10;

}  // namespace

SparseTable::SparseTable(std::shared_ptr<const Accessor> accessor,
                         std::optional<uint64_t> max_bytes)
    : accessor_(std::move(accessor)),
      tails_(std::max(layout().tail_stride(), sizeof free_tail_), kTailChunkBytes),
      max_shard_bytes_(max_bytes.value_or(UINT64_MAX) / kShards),
      shard_bytes_(kShards) {
  shards_.reserve(kShards);
  for (size_t shard = 0; shard < kShards; ++shard) {
    shards_.emplace_back(shard, layout().head_stride());
  }
}

double SparseTable::EstimateBytes(const RowLayout& layout, uint64_t keys) {
  return Shard::EstimateBytes(layout.head_stride(), static_cast<double>(keys) / kShards) * kShards +
         static_cast<double>(keys * layout.tail_stride());
}

uint64_t SparseTable::size() const {
  uint64_t rows = 0;
  for (const Shard& shard : shards_) rows += shard.size();
  return rows;
}

bool SparseTable::Contains(uint64_t key) const {
  return shards_[ShardOf(key)].Find(key, Mix(key)) != nullptr;
}

void* SparseTable::TailOf(const Row& row) const {
  return row.tail == Row::kNoTail ? nullptr : tails_.At(row.tail);
}

psctl_rows SparseTable::Locate(std::span<const uint64_t> keys) {
  const size_t row_bytes = sizeof(Row) + layout().head_bytes;
  const size_t tail_bytes = layout().tail_bytes;
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes_[i] = Mix(keys[i]);
    shards_[ShardOfHash(hashes_[i])].PrefetchIndex(hashes_[i]);
  }
  std::array<Row*, kGroupKeys> guesses;
  for (size_t i = 0; i < keys.size(); ++i) {
    guesses[i] = shards_[ShardOfHash(hashes_[i])].Guess(hashes_[i]);
    if (guesses[i] != nullptr) Prefetch(guesses[i], row_bytes);
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    Row* row = guesses[i];
    if (row != nullptr && row->key != keys[i]) {
      row = shards_[ShardOfHash(hashes_[i])].Find(keys[i], hashes_[i]);
    }
    heads_of_group_[i] = row != nullptr ? row->head() : nullptr;
    tails_of_group_[i] = row != nullptr ? TailOf(*row) : nullptr;
    if (tails_of_group_[i] != nullptr) Prefetch(tails_of_group_[i], tail_bytes);
  }
  return MakeRows(keys.size(), keys.data(), heads_of_group_.data(), tails_of_group_.data());
}

psctl_rows SparseTable::LocateForAdding(std::span<const uint64_t> keys) {
  psctl_rows rows = Locate(keys);
  rows.host = this;
  rows.add_head = [](const psctl_rows* group, size_t i) noexcept {
    PSCTL_CHECK(i < group->count);
    return static_cast<SparseTable*>(group->host)->AddHead(group->keys[i], i);
  };
  rows.add_tail = [](const psctl_rows* group, size_t i) noexcept {
    PSCTL_CHECK(i < group->count && group->heads[i] != nullptr);
    return static_cast<SparseTable*>(group->host)->AddTail(i);
  };
  return rows;
}

void* SparseTable::AddHead(uint64_t key, size_t i) {
  const size_t shard = ShardOfHash(hashes_[i]);
  // FindOrAdd searches again, so that a repeated key cannot get two index entries.
  const auto [row, added] = shards_[shard].FindOrAdd(key, hashes_[i], arena_);
  if (added) {
    shards_[shard].ZeroHead(row);
    Charge(shard, RowBytes(false));
  }
  return heads_of_group_[i] = row->head();
}

void* SparseTable::AddTail(size_t i) {
  Row& row = *Row::OfHead(heads_of_group_[i]);
  if (row.tail == Row::kNoTail) {
    row.tail = NewTail();
    std::memset(TailOf(row), 0, layout().tail_stride());
    Charge(ShardOfHash(hashes_[i]), layout().tail_stride());
  }
  return tails_of_group_[i] = TailOf(row);
}

uint32_t SparseTable::NewTail() {
  if (free_tail_ == Row::kNoTail) return tails_.Add(arena_);
  return std::exchange(free_tail_, Load<uint32_t>(tails_.At(free_tail_)));
}

void SparseTable::FreeTail(const Row& row) {
  if (row.tail == Row::kNoTail) return;
  std::memcpy(tails_.At(row.tail), &free_tail_, sizeof free_tail_);
  free_tail_ = row.tail;
}

Status SparseTable::Pull(std::span<const uint64_t> keys, float* out) {
  for (size_t first = 0; first < keys.size(); first += kGroupKeys) {
    const psctl_rows rows = Locate(keys.subspan(first, std::min(kGroupKeys, keys.size() - first)));
    PSCTL_TRY(accessor_->Pull(rows, out + first * layout().pull_width()));
  }
  return {};
}

Status SparseTable::Push(const PushView& push, const psctl_step& step, bool add_counts,
                         Values values) {
  for (size_t first = 0; first < push.keys.size(); first += kGroupKeys) {
    const size_t count = std::min(kGroupKeys, push.keys.size() - first);
    const psctl_push group = {sizeof(psctl_push),
                              add_counts ? 1U : 0U,
                              &step,
                              push.features.data() + first,
                              push.inputs.data() + first * layout().inputs.size(),
                              push.gradients.data() + first * layout().weight_width()};
    const psctl_rows rows = LocateForAdding(push.keys.subspan(first, count));
    PSCTL_TRY(values == Values::kGradients ? accessor_->Push(rows, group)
                                           : accessor_->AddDifferences(rows, group));
  }
  return MakeRoom();
}

Status SparseTable::ReadShard(size_t shard,
                              const std::function<Status(const psctl_rows& rows)>& visit,
                              size_t max_rows) {
  const Shard& rows = shards_[shard];
  max_rows = std::min<size_t>(max_rows, rows.size());
  std::vector<uint64_t> keys(max_rows);
  std::vector<void*> heads(max_rows);
  std::vector<void*> tails(max_rows);
  for (size_t first = 0; first < rows.size(); first += max_rows) {
    const size_t count = std::min(max_rows, rows.size() - first);
    for (size_t i = 0; i < count; ++i) {
      Row* row = rows.At(static_cast<uint32_t>(first + i));
      keys[i] = row->key;
      heads[i] = row->head();
      tails[i] = TailOf(*row);
      if (tails[i] != nullptr && i < kGroupKeys) Prefetch(tails[i], layout().tail_bytes);
    }
    PSCTL_TRY(visit(MakeRows(count, keys.data(), heads.data(), tails.data())));
  }
  return {};
}

Status SparseTable::ForEachBlock(size_t max_rows, const Visitor& visit) {
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(ReadShard(
        shard, [&](const psctl_rows& rows) { return visit(shard, rows); }, max_rows));
  }
  return {};
}

void SparseTable::VisitKeys(std::span<const uint64_t> keys,
                            const std::function<void(const psctl_rows& rows)>& visit) {
  for (size_t first = 0; first < keys.size(); first += kGroupKeys) {
    visit(Locate(keys.subspan(first, std::min(kGroupKeys, keys.size() - first))));
  }
}

void SparseTable::Evict(size_t shard, std::span<const uint8_t> keep) {
  for (uint32_t i = 0; i < keep.size(); ++i) {
    if (keep[i] != 0) continue;
    const Row& row = *shards_[shard].At(i);
    shard_bytes_[shard] -= RowBytes(row.tail != Row::kNoTail);
    FreeTail(row);
  }
  shards_[shard].Filter(keep);
}

Status SparseTable::EndDay(const psctl_step& step) {
  std::vector<uint8_t> keep;
  for (size_t shard = 0; shard < kShards; ++shard) {
    keep.clear();
    PSCTL_TRY(ReadShard(shard, [&](const psctl_rows& rows) {
      keep.resize(keep.size() + rows.count);
      return accessor_->EndDay(rows, step, &keep[keep.size() - rows.count]);
    }));
    Evict(shard, keep);
  }
  return {};
}

// The bytes that a row counts towards the limit. This ignores what is actually allocated, so that a
// resumed run evicts the same rows as an uninterrupted run.
size_t SparseTable::RowBytes(bool with_tail) const {
  // An index that has just grown is half full.
  constexpr size_t kIndexBytes = 2 * sizeof(uint32_t);
  return kIndexBytes + sizeof(Row) + layout().head_stride() +
         (with_tail ? layout().tail_stride() : 0);
}

void SparseTable::Charge(size_t shard, size_t bytes) {
  const bool had_room = shard_bytes_[shard] <= max_shard_bytes_;
  shard_bytes_[shard] += bytes;
  if (had_room && shard_bytes_[shard] > max_shard_bytes_) overfull_.push_back(shard);
}

Status SparseTable::MakeRoom() {
  // Scoring a whole shard is slow, so evict enough to make room for many new rows.
  const uint64_t target = max_shard_bytes_ - max_shard_bytes_ / 16;
  for (; !overfull_.empty(); overfull_.pop_back()) {
    const size_t shard = overfull_.back();
    std::vector<double> scores;
    PSCTL_TRY(ReadShard(shard, [&](const psctl_rows& rows) {
      scores.resize(scores.size() + rows.count);
      return accessor_->Score(rows, &scores[scores.size() - rows.count]);
    }));
    std::vector<uint32_t> heap(scores.size());
    std::iota(heap.begin(), heap.end(), 0);
    const auto outlasts = [&scores](uint32_t a, uint32_t b) {
      return std::pair(scores[a], a) > std::pair(scores[b], b);
    };
    std::make_heap(heap.begin(), heap.end(), outlasts);
    std::vector<uint8_t> keep(heap.size(), 1);
    for (uint64_t bytes = shard_bytes_[shard]; bytes > target; heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end(), outlasts);
      keep[heap.back()] = 0;
      bytes -= RowBytes(shards_[shard].At(heap.back())->tail != Row::kNoTail);
      ++evicted_for_room_;
    }
    Evict(shard, keep);
  }
  return {};
}

void SparseTable::Expect(size_t shard, size_t rows) {
  shards_[shard].Reserve(std::min<size_t>(rows, max_shard_bytes_ / RowBytes(true)));
}

Status SparseTable::Restore(const psctl_rows& rows) {
  for (size_t first = 0, count = 0; first < rows.count; first += count) {
    // Stored rows are ordered by shard, so restore each run of rows from one shard as a group.
    const size_t shard = ShardOf(rows.keys[first]);
    const size_t most = std::min(kGroupKeys, rows.count - first);
    for (count = 0; count < most; ++count) {
      hashes_[count] = Mix(rows.keys[first + count]);
      if (ShardOfHash(hashes_[count]) != shard) break;
    }
    RestoreGroup(shard, MakeRows(count, rows.keys + first, rows.heads + first, rows.tails + first));
  }
  return MakeRoom();
}

void SparseTable::RestoreGroup(size_t number, const psctl_rows& rows) {
  Shard& shard = shards_[number];
  for (size_t i = 0; i < rows.count; ++i) shard.PrefetchIndex(hashes_[i]);
  const size_t rows_before = shard.size();
  for (size_t i = 0; i < rows.count; ++i) {
    heads_of_group_[i] = shard.FindOrAdd(rows.keys[i], hashes_[i], arena_).first->head();
  }
  const size_t head_bytes = layout().head_bytes;
  const size_t tail_bytes = layout().tail_bytes;
  size_t new_tails = 0;
  for (size_t i = 0; i < rows.count; ++i) {
    CopyRow(heads_of_group_[i], rows.heads[i], head_bytes);
    if (rows.tails[i] == nullptr) continue;
    Row* row = Row::OfHead(heads_of_group_[i]);
    if (row->tail == Row::kNoTail) {
      row->tail = NewTail();
      ++new_tails;
    }
    CopyRow(tails_.At(row->tail), rows.tails[i], tail_bytes);
  }
  Charge(number,
         (shard.size() - rows_before) * RowBytes(false) + new_tails * layout().tail_stride());
}

Status SparseTable::Upgrade(std::span<const uint64_t> keys, const psctl_old_rows& old) {
  for (size_t first = 0; first < keys.size(); first += kGroupKeys) {
    const size_t count = std::min(kGroupKeys, keys.size() - first);
    const psctl_rows rows = LocateForAdding(keys.subspan(first, count));
    for (size_t i = 0; i < count; ++i) AddHead(rows.keys[i], i);
    psctl_old_rows group = old;
    group.heads += first;
    group.tails += first;
    PSCTL_TRY(accessor_->Upgrade(group, rows));
  }
  return MakeRoom();
}

}  // namespace psctl
