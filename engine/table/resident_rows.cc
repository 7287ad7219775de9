#include "engine/table/resident_rows.h"

#include <algorithm>
#include <cstring>

namespace psctl {
namespace {

constexpr size_t kTailChunkBytes = 256 << 10;

using GroupPositions = PositionList<RowGroup::kCapacity>;

size_t TailRecordBytes(const RowLayout& layout) {
  return std::max(layout.tail_stride(), sizeof(float));
}

}  // namespace

ResidentRows::ResidentRows(const RowLayout& layout)
    : layout_(layout), tails_(TailRecordBytes(layout), kTailChunkBytes) {
  shards_.reserve(kShards);
  for (size_t shard = 0; shard < kShards; ++shard) {
    shards_.push_back({Shard(shard, layout.head_stride())});
  }
}

// Each stage prefetches what the next one reads. No stage branches on whether a key has a row, so
// the processor can run far enough ahead to overlap the remaining misses.
void ResidentRows::Find(std::span<const uint64_t> keys, Lookup* lookup, Row* const* hints) const {
  auto& [asked, hashes, rows] = *lookup;
  asked = keys;
  const size_t row_bytes = sizeof(Row) + layout_.head_bytes;
  const size_t tail_bytes = layout_.tail_bytes;
  GroupPositions unknown;
  GroupPositions hinted;
  for (size_t i = 0; i < keys.size(); ++i) {
    hashes[i] = Mix(keys[i]);
    rows[i] = hints != nullptr ? hints[i] : nullptr;
    unknown.AddIf(rows[i] == nullptr, i);
    hinted.AddIf(rows[i] != nullptr, i);
  }
  for (const size_t i : unknown) shard(lookup->shard(i)).PrefetchIndex(hashes[i]);
  for (const size_t i : hinted) Prefetch(rows[i], row_bytes);
  GroupPositions guessed;
  std::array<uint32_t, RowGroup::kCapacity> handles;
  for (const size_t i : unknown) {
    handles[i] = shard(lookup->shard(i)).Guess(hashes[i]);
    guessed.AddIf(handles[i] != Shard::kNoHandle, i);
  }
  for (const size_t i : guessed) rows[i] = shard(lookup->shard(i)).At(handles[i]);
  for (const size_t i : guessed) Prefetch(rows[i], row_bytes);
  for (const GroupPositions* likely : {&hinted, &guessed}) {
    for (const size_t i : *likely) {
      if (rows[i]->key != keys[i]) rows[i] = shard(lookup->shard(i)).Find(keys[i], hashes[i]);
      if (rows[i] == nullptr || rows[i]->tail == Row::kNoTail) continue;
      Prefetch(TailOf(*rows[i]), tail_bytes);
    }
  }
}

bool ResidentRows::AddIfNew(const Row& header, const void* head, const void* tail) {
  const uint64_t hash = Mix(header.key);
  const size_t number = ShardOfHash(hash);
  Shard& rows = shards_[number].rows;
  const auto [row, added] = rows.FindOrAdd(header.key, hash, arena_);
  if (!added) return false;
  row->flags = header.flags;
  row->last_use = header.last_use;
  if (head != nullptr) CopyRow(row->head(), head, layout_.head_bytes);
  if (tail != nullptr) CopyRow(AddTail(number, *row), tail, layout_.tail_bytes);
  if (header.Has(Row::kUnsaved | Row::kUnpublished | Row::kPublishedEarly)) {
    NoteFlags(number, rows.size() - 1, header.flags);
  }
  return true;
}

ResidentRows::Loading ResidentRows::BeginLoad(size_t shard, size_t tails) {
  Loading loading = {shard, {}, tails_.size(), {}};
  if (load_arenas_.empty()) load_arenas_.emplace_back();
  loading.arena.splice(loading.arena.end(), load_arenas_, load_arenas_.begin());
  shards_[shard].tails = tails;
  while (tails > 0) {
    tails -= loading.tails.emplace_back(tails_.AddRun(tails, loading.arena.front())).count;
  }
  return loading;
}

void ResidentRows::Load(Loading& loading, const psctl_rows& rows, std::span<const uint8_t> flags) {
  State& state = shards_[loading.shard];
  const psctl_rows from = rows;  // Locals, which the copying cannot change.
  const size_t head_bytes = layout_.head_bytes;
  const size_t row_bytes = sizeof(Row) + layout_.head_stride();
  uint32_t next_tail = loading.first_tail;
  for (size_t i = 0; i < from.count;) {
    const Slab::Run run = state.rows.AddRun(from.count - i, loading.arena.front());
    for (char* at = run.first; at != run.first + run.count * row_bytes; at += row_bytes, ++i) {
      const bool has_tail = from.tails[i] != nullptr;
      Row* row = new (at) Row{from.keys[i], has_tail ? next_tail : Row::kNoTail,
                              static_cast<uint16_t>(flags[i] & Row::kStoredFlags)};
      next_tail += has_tail ? 1 : 0;
      CopyRow(row->head(), from.heads[i], head_bytes);
    }
  }

  const size_t tail_bytes = layout_.tail_bytes;
  const size_t tail_stride = TailRecordBytes(layout_);
  void* const* tail = from.tails;
  for (const Slab::Run run : loading.tails) {
    for (size_t i = 0; i < run.count; ++i) {
      while (*tail == nullptr) ++tail;
      CopyRow(run.first + i * tail_stride, *tail++, tail_bytes);
    }
  }

  state.changed.resize(RoundUp(from.count, 64) / 64);
  for (size_t first = 0; first < from.count; first += 64) {
    uint64_t bits = 0;
    for (size_t i = std::min(first + 64, from.count); i-- > first;) {
      bits = bits << 1 | ((flags[i] & Row::kUnpublished) != 0 ? 1 : 0);
    }
    state.changed[first / 64][static_cast<size_t>(Which::kUnpublished)] = bits;
  }
  state.rows.Index({from.keys, from.count});
}

void ResidentRows::EndLoad(Loading loading) {
  load_arenas_.splice(load_arenas_.begin(), loading.arena);
}

std::pair<Row*, bool> ResidentRows::FindOrCreate(uint64_t key, uint64_t hash, uint16_t flags) {
  const size_t number = ShardOfHash(hash);
  Shard& rows = shards_[number].rows;
  // A new row is only written to. Reading it would wait for its cache line.
  const auto [row, added] = rows.FindOrAdd(key, hash, arena_);
  if (!added && !row->Has(Row::kAbsent)) return {row, false};
  rows.ZeroHead(row);
  row->flags = flags;
  NoteFlags(number, added ? rows.size() - 1 : rows.HandleOf(row, hash), flags);
  return {row, true};
}

void* ResidentRows::AddTail(size_t shard, Row& row) {
  ++shards_[shard].tails;
  constexpr uint32_t kAhead = 8;
  if (free_tails_.empty()) {
    tails_.PrefetchRoom(kAhead);
    return tails_.At(row.tail = tails_.Add(arena_));
  }
  const uint32_t handle = row.tail = free_tails_.back();
  free_tails_.pop_back();
  if (free_tails_.size() >= kAhead) {
    Prefetch(tails_.At(free_tails_.end()[-static_cast<ptrdiff_t>(kAhead)]), layout_.tail_bytes);
  }
  return tails_.At(handle);
}

void ResidentRows::FreeTail(size_t shard, Row& row) {
  if (row.tail == Row::kNoTail) return;
  --shards_[shard].tails;
  free_tails_.push_back(std::exchange(row.tail, Row::kNoTail));
}

void ResidentRows::NoteFlags(size_t shard, uint32_t handle, uint16_t flags) {
  auto& changed = shards_[shard].changed;
  if (handle / 64 >= changed.size()) changed.resize(handle / 64 + 1);
  const uint64_t bit = uint64_t{1} << handle % 64;
  auto& [unsaved, unpublished] = changed[handle / 64];
  unsaved = (unsaved & ~bit) | ((flags & Row::kUnsaved) != 0 ? bit : 0);
  unpublished =
      (unpublished & ~bit) | ((flags & (Row::kUnpublished | Row::kPublishedEarly)) != 0 ? bit : 0);
}

void ResidentRows::MakeAbsent(size_t shard, uint32_t handle) {
  Row& row = *shards_[shard].rows.At(handle);
  FreeTail(shard, row);
  row.flags = Row::kAbsent | Row::kDirty;
  NoteFlags(shard, handle, row.flags);
}

// No lookup in this shard asks for a key of another shard.
void ResidentRows::Hide(size_t shard, uint32_t handle) {
  static_assert(ShardOf(0) != ShardOf(1));
  ++moves_;
  shards_[shard].rows.At(handle)->key = shard == ShardOf(0) ? 1 : 0;
}

void ResidentRows::Filter(size_t shard, std::span<const uint8_t> keep) {
  State& state = shards_[shard];
  ++moves_;
  state.changed.clear();
  uint32_t kept = 0;
  for (uint32_t handle = 0; handle < keep.size(); ++handle) {
    Row& row = *state.rows.At(handle);
    keep[handle] != 0 ? NoteFlags(shard, kept++, row.flags) : FreeTail(shard, row);
  }
  state.rows.Filter(keep);
}

}  // namespace psctl
