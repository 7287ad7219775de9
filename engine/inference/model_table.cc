#include "engine/inference/model_table.h"

#include <algorithm>
#include <array>

#include "engine/base/bytes.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

// These rows have no tails, so Row::tail is reused to mark a deleted row.
constexpr uint32_t kDead = 0;

constexpr size_t kGroupKeys = 128;

}  // namespace

ModelTable::Overlay::Overlay(std::vector<ShardRows> shards) : shards_(std::move(shards)) {
  size_t changes = 0;
  for (const ShardRows& shard : shards_) changes += shard.keys.size() + shard.deleted.size();
  keys_.Reset(changes);
  rows_.resize(changes);
  for (const ShardRows& shard : shards_) {
    for (size_t i = 0; i < shard.keys.size(); ++i) {
      rows_[keys_.Add(shard.keys[i])] = shard.Row(i).data();
    }
    for (const uint64_t key : shard.deleted) keys_.Add(key);
  }
}

ModelTable::ModelTable(RowCodec codec, size_t threads)
    : codec_(codec), arenas_(threads), dead_(kShards) {
  shards_.reserve(kShards);
  for (size_t shard = 0; shard < kShards; ++shard) {
    shards_.emplace_back(shard, RoundUp(codec.stored_width() * sizeof(float), alignof(Row)));
  }
}

void ModelTable::Pull(std::span<const uint64_t> keys, const Overlay* overlay, float* out) const {
  std::array<uint64_t, kGroupKeys> hashes;
  for (size_t first = 0; first < keys.size(); first += kGroupKeys) {
    const auto group = keys.subspan(first, std::min(kGroupKeys, keys.size() - first));
    for (size_t i = 0; i < group.size(); ++i) {
      hashes[i] = Mix(group[i]);
      shards_[ShardOfHash(hashes[i])].PrefetchIndex(hashes[i]);
    }
    for (size_t i = 0; i < group.size(); ++i) {
      const Shard& shard = shards_[ShardOfHash(hashes[i])];
      if (const uint32_t guess = shard.Guess(hashes[i]); guess != Shard::kNoHandle) {
        Prefetch(shard.At(guess), sizeof(Row) + codec_.stored_width() * sizeof(float));
      }
    }
    for (size_t i = 0; i < group.size(); ++i, out += codec_.pulled_width()) {
      const uint32_t changed =
          overlay != nullptr ? overlay->keys_.Find(group[i]) : KeyNumbering::kAbsent;
      const float* stored = nullptr;
      if (changed != KeyNumbering::kAbsent) {
        stored = overlay->rows_[changed];
      } else if (Row* row = shards_[ShardOfHash(hashes[i])].Find(group[i], hashes[i])) {
        stored = static_cast<const float*>(row->head());
      }
      if (stored != nullptr) {
        codec_.DecodeRow(stored, out);
      } else {
        std::fill_n(out, codec_.pulled_width(), 0.0F);
      }
    }
  }
}

bool ModelTable::Contains(uint64_t key, const Overlay* overlay) const {
  const uint32_t changed = overlay != nullptr ? overlay->keys_.Find(key) : KeyNumbering::kAbsent;
  if (changed != KeyNumbering::kAbsent) return overlay->rows_[changed] != nullptr;
  const Row* row = shards_[ShardOf(key)].Find(key, Mix(key));
  return row != nullptr && row->tail != kDead;
}

void ModelTable::Apply(size_t shard, const ShardRows& changes, size_t thread) {
  Shard& rows = shards_[shard];
  uint32_t& dead = dead_[shard];
  const size_t bytes = codec_.stored_width() * sizeof(float);
  size_ -= rows.size() - dead;
  rows.Reserve(changes.keys.size());
  for (size_t i = 0; i < changes.keys.size(); ++i) {
    const uint64_t key = changes.keys[i];
    Row* row = rows.FindOrAdd(key, Mix(key), arenas_[thread]).first;
    if (std::exchange(row->tail, Row::kNoTail) == kDead) --dead;
    std::memcpy(row->head(), changes.Row(i).data(), bytes);
  }
  for (const uint64_t key : changes.deleted) {
    Row* row = rows.Find(key, Mix(key));
    if (row == nullptr || std::exchange(row->tail, kDead) == kDead) continue;
    std::memset(row->head(), 0, bytes);
    ++dead;
  }
  size_ += rows.size() - dead;

  // Removing rows rebuilds the shard's index, so it waits until there are many.
  if (dead <= rows.size() / 16) return;
  std::vector<uint8_t> keep(rows.size());
  for (uint32_t i = 0; i < rows.size(); ++i) keep[i] = rows.At(i)->tail != kDead ? 1 : 0;
  rows.Filter(keep);
  dead = 0;
}

}  // namespace psctl
