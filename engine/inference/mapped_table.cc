#include "engine/inference/mapped_table.h"

#include <algorithm>
#include <array>

#include "engine/base/cpu.h"
#include "engine/base/mapped_reads.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

// The cache misses of this many lookups overlap, and so do their reads from disk.
constexpr size_t kLookupsAtOnce = 128;

// Asking for pages ahead costs two system calls for each key. That pays only if a group of lookups
// needs at least this many pages from the disk.
constexpr uint64_t kColdPages = 4;

}  // namespace

MappedTable::MappedTable(RowCodec codec, std::unique_ptr<MappedRows> base) : codec_(codec) {
  layers_.push_back(std::move(base));
}

MappedRows& MappedTable::Layer(size_t number) const {
  const ReaderLock lock(mutex_);
  return *layers_[number];
}

size_t MappedTable::CountLayers() const {
  const ReaderLock lock(mutex_);
  return layers_.size();
}

std::optional<uint64_t> MappedTable::size() const {
  const ReaderLock lock(mutex_);
  return size_;
}

MappedTable::Sources MappedTable::Locate(std::span<const uint64_t> keys, size_t deltas) const {
  constexpr size_t kAhead = 16;
  const ReaderLock lock(mutex_);
  Sources sources(keys.size(), layers_[0].get());
  for (size_t i = 0; deltas > 0 && i < keys.size(); ++i) {
    if (i + kAhead < keys.size()) {
      const uint64_t later = Mix(keys[i + kAhead]);
      changes_[ShardOfHash(later)].Prefetch(later);
    }
    // A delta that deleted the key has no row for it, and so hides the earlier rows.
    const uint64_t hash = Mix(keys[i]);
    sources[i] = layers_[changes_[ShardOfHash(hash)].Find(hash, deltas)].get();
  }
  return sources;
}

Result<size_t> MappedTable::Pull(std::span<const uint64_t> keys, const Sources& sources,
                                 float* out) const {
  if (keys.size() <= 1) return PullGroup(keys, sources.data(), out);
  size_t found = 0;
  uint64_t fetched = CountPagesFetched();
  for (size_t first = 0; first < keys.size(); first += kLookupsAtOnce) {
    const auto group = keys.subspan(first, std::min(kLookupsAtOnce, keys.size() - first));
    PSCTL_ASSIGN(const size_t more,
                 PullGroup(group, &sources[first],
                           out != nullptr ? out + first * codec_.pulled_width() : nullptr));
    found += more;
    const uint64_t before = std::exchange(fetched, CountPagesFetched());
    if (const bool is_cold = fetched - before >= kColdPages; is_cold != is_cold_) {
      is_cold_ = is_cold;
    }
  }
  return found;
}

Result<size_t> MappedTable::PullGroup(std::span<const uint64_t> keys, MappedRows* const* sources,
                                      float* out) const {
  const bool is_cold = keys.size() > 1 && is_cold_;
  const size_t row_bytes = codec_.stored_width() * sizeof(float);
  std::array<const MappedRows::Record*, kLookupsAtOnce> records;
  for (size_t i = 0; i < keys.size(); ++i) {
    PSCTL_TRY(sources[i]->FindRecord(keys[i], ShardOf(keys[i]), &records[i]));
    if (records[i] != nullptr) records[i]->PrefetchCandidates(keys[i]);
  }

  std::array<std::string_view, kLookupsAtOnce> candidates;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (records[i] != nullptr) candidates[i] = records[i]->Candidates(keys[i]);
    if (candidates[i].empty()) continue;
    Prefetch(candidates[i].data(), candidates[i].size());
    __builtin_prefetch(&candidates[i][candidates[i].size() / 2]);
    if (is_cold) sources[i]->WillRead(*records[i], candidates[i]);
  }

  std::array<const float*, kLookupsAtOnce> rows = {};
  size_t found = 0;
  volatile size_t reading = 0;  // The key to blame if a read fails.
  const auto read = [&] {
    for (size_t i = 0; i < keys.size(); ++i) {
      reading = i;
      if (records[i] != nullptr) rows[i] = records[i]->Search(keys[i], candidates[i], row_bytes);
      if (rows[i] == nullptr) continue;
      ++found;
      if (out == nullptr) continue;
      Prefetch(rows[i], row_bytes);
      const std::string_view row(reinterpret_cast<const char*>(rows[i]), row_bytes);
      if (is_cold) sources[i]->WillRead(*records[i], row);
    }
    for (size_t i = 0; out != nullptr && i < keys.size(); ++i, out += codec_.pulled_width()) {
      reading = i;
      if (rows[i] != nullptr) {
        codec_.DecodeRow(rows[i], out);
      } else {
        std::fill_n(out, codec_.pulled_width(), 0.0F);
      }
    }
  };
  if (TryMappedReads(read)) return found;
  const size_t blamed = reading;
  return sources[blamed]->Unreadable(*records[blamed]);
}

Status MappedTable::AddDelta(std::unique_ptr<MappedRows> delta) {
  MappedRows& rows = *delta;
  const size_t number = CountLayers();
  PSCTL_CHECK(number <= ChangeIndex::kMaxDeltas);
  {
    const WriterLock lock(mutex_);
    layers_.push_back(std::move(delta));
    while (changes_.size() < kShards) changes_.emplace_back(changes_.size());
  }
  std::vector<uint64_t> keys;
  std::vector<uint64_t> deleted;
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(rows.ReadKeys(shard, &keys, &deleted));
    if (keys.empty() && deleted.empty()) continue;
    constexpr size_t kAhead = 16;
    const WriterLock lock(mutex_);
    ChangeIndex& changes = changes_[shard];
    for (size_t i = 0; i < keys.size(); ++i) {
      if (i + kAhead < keys.size()) changes.Prefetch(Mix(keys[i + kAhead]));
      changes.Add(Mix(keys[i]), number, false);
    }
    for (const uint64_t key : deleted) changes.Add(Mix(key), number, true);
  }
  rows.Release();
  return {};
}

Status MappedTable::VerifyBase() { return Layer(0).VerifyAll(); }

Result<bool> MappedTable::CheckMore() {
  PSCTL_ASSIGN(const bool counted, CountMore());
  return counted ? Result<bool>(true) : VerifyMore();
}

Result<bool> MappedTable::CountMore() {
  if (count_.first_delta > count_.last_delta) {
    const bool has_no_deltas = CountLayers() == 1;
    if (has_no_deltas && !size()) {
      const WriterLock lock(mutex_);
      size_ = layers_[0]->size();
    }
    const ReaderLock lock(mutex_);
    if (count_.first_delta == layers_.size()) return false;
    count_.last_delta = layers_.size() - 1;
    count_.live_keys = 0;
    for (const ChangeIndex& changes : changes_) count_.live_keys += changes.live_keys();
  }

  // Each key is looked up in the base only once, for the first delta that has it.
  const size_t shard = count_.next_shard;
  std::vector<uint64_t> keys;
  std::vector<uint64_t> deleted;
  std::vector<uint64_t> uncounted;
  for (size_t delta = count_.first_delta; delta <= count_.last_delta; ++delta) {
    PSCTL_TRY(Layer(delta).ReadKeys(shard, &keys, &deleted));
    AppendAll(deleted, &keys);
    if (keys.empty()) continue;
    const WriterLock lock(mutex_);
    for (const uint64_t key : keys) {
      if (changes_[shard].Mark(Mix(key))) uncounted.push_back(key);
    }
  }
  MappedRows& base = Layer(0);
  PSCTL_ASSIGN(const size_t hidden, Pull(uncounted, Sources(uncounted.size(), &base), nullptr));
  count_.hidden_keys += hidden;
  if (++count_.next_shard < kShards) return true;

  for (; count_.first_delta <= count_.last_delta; ++count_.first_delta) {
    Layer(count_.first_delta).Release();
  }
  count_.next_shard = 0;
  const WriterLock lock(mutex_);
  size_ = base.size() - count_.hidden_keys + count_.live_keys;
  return true;
}

Result<bool> MappedTable::VerifyMore() {
  if (has_changed_files_.exchange(false)) next_layer_ = next_record_ = 0;
  if (next_layer_ == CountLayers()) return false;
  MappedRows& rows = Layer(next_layer_);
  if (next_record_ < rows.record_count()) {
    PSCTL_TRY(rows.Verify(next_record_++));
  } else {
    ++next_layer_;
    next_record_ = 0;
  }
  return true;
}

void MappedTable::NoticeChangedFiles(FileSystem& files) const {
  constexpr size_t kDeltasAtOnce = 4;
  const size_t deltas = CountLayers() - 1;
  bool changed = Layer(0).NoticeChangedFiles(files);
  for (size_t i = 0; i < std::min(deltas, kDeltasAtOnce); ++i) {
    changed |= Layer(1 + deltas_examined_++ % deltas).NoticeChangedFiles(files);
  }
  if (changed) has_changed_files_ = true;
}

}  // namespace psctl
