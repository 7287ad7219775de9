#include "engine/table/row_cache.h"

#include <algorithm>

namespace psctl {
namespace {

// The clock ticks this often while as many rows come in as the cache holds.
constexpr uint64_t kTicksPerTurnover = 64;

// A row that is fetched ahead is asked for again within this time, which is still its first use.
constexpr uint16_t kTicksOfOneUse = kTicksPerTurnover / 8;

// The keys that are fetched at once: enough to keep a disk busy, and few enough that dropping rows
// need not wait long.
constexpr size_t kFetchKeys = 16 << 10;

// With two, fetching goes on while rows are written back.
constexpr size_t kThreads = 2;

// Above this, the copies that sweeps hold are moved to disk.
constexpr size_t kSpillBytes = 24 << 20;

uint16_t WithAnotherReuse(uint16_t flags) {
  return flags / Row::kOneReuse < Row::kMostReuses ? flags + Row::kOneReuse : flags;
}

}  // namespace

// Every row counts with a tail, because memory that has held heads cannot be used for tails.
uint64_t RowCache::Capacity(const RowLayout& layout, uint64_t bytes) {
  constexpr size_t kIndexBytes = 2 * sizeof(uint32_t) + 1;
  return bytes / 4 * 3 / (kIndexBytes + sizeof(Row) + layout.head_stride() + layout.tail_stride());
}

RowCache::RowCache(TableState& state, const Accessor& accessor, const Options& options)
    : state_(state),
      accessor_(accessor),
      layout_(accessor.layout()),
      shard_capacity_(std::max<size_t>(Capacity(accessor.layout(), options.bytes) / kShards, 4)),
      disk_(options.files, options.directory, accessor.layout(), options.bytes / 4 / kShards),
      disk_mutexes_(kShards),
      sweeps_(kShards),
      last_dropped_(kShards) {
  for (size_t i = 0; i < kThreads; ++i) threads_.emplace_back([this] { Run(); });
}

RowCache::~RowCache() {
  {
    const MutexLock lock(state_.mutex, state_.queue);
    closing_ = true;
    work_.SignalAll();
  }
  threads_.clear();
  // A sweep that has failed may have left rows in the file, which goes with this object.
  const MutexLock lock(state_.mutex, state_.queue);
  for (const auto& sweep : state_.sweeps.sweeps()) sweep->shards.clear();
}

// Shards fill at the same rate. With different thresholds, they do not all need the disk at once.
size_t RowCache::RowsToStartDropping(size_t shard) const {
  return shard_capacity_ * (27 * kShards + 3 * shard) / (32 * kShards);
}

void RowCache::Touch(Row& row) const {
  const uint16_t ticks = TicksSinceUse(row);
  if (ticks == 0) return;
  if (ticks > kTicksOfOneUse) row.flags = WithAnotherReuse(row.flags);
  row.last_use = static_cast<uint16_t>(clock_);
}

// A key that is in memory already keeps the row that it has there.
void RowCache::Admit(uint64_t key, uint16_t flags, const void* head, const void* tail) {
  state_.mutex.AssumeHeld();
  const Row header = {key, Row::kNoTail, flags, static_cast<uint16_t>(clock_)};
  if (!state_.rows.AddIfNew(header, head, tail)) return;
  const size_t shard = ShardOf(key);
  if (++admitted_since_tick_ >= shard_capacity_ * kShards / kTicksPerTurnover) {
    admitted_since_tick_ = 0;
    ++clock_;
  }
  const size_t size = state_.rows.shard(shard).size();
  if (size == shard_capacity_ + 1) ++overfull_;
  if (size > RowsToStartDropping(shard) && !is_crowded_[shard]) {
    is_crowded_[shard] = true;
    crowded_.push_back(shard);
    work_.Signal();
  }
}

// Adds the rows that were found on disk, and absent rows for the other keys.
void RowCache::Admit(std::span<const uint64_t> missing, RowList& found) {
  state_.mutex.AssumeHeld();
  const ResidentRows* rows = &state_.rows;
  constexpr size_t kKeysAhead = 16;
  const auto expect = [rows](uint64_t key) { rows->shard(ShardOf(key)).PrefetchIndex(Mix(key)); };
  for (size_t i = 0; i < found.size(); ++i) {
    expect(found[std::min(i + kKeysAhead, found.size() - 1)].key);
    Row& row = found[i];
    Admit(row.key, WithAnotherReuse(row.flags), row.head(), found.TailOf(row));
  }
  for (size_t i = 0; i < missing.size(); ++i) {
    expect(missing[std::min(i + kKeysAhead, missing.size() - 1)]);
    Admit(missing[i], Row::kAbsent, nullptr, nullptr);
  }
}

// Training that has caught up with the fetching would read the same rows a second time.
Status RowCache::AwaitFetches(MutexLock& lock, ResidentRows::Lookup* lookup) {
  state_.mutex.AssumeHeld();
  const std::span rows(lookup->rows.data(), lookup->keys.size());
  const uint64_t enough = fetches_ended_ + kThreads;
  while (fetches_ended_ < enough && (!wanted_.empty() || fetches_ended_ < fetches_begun_) &&
         std::ranges::count(rows, nullptr) > 0) {
    PSCTL_TRY(state_.failure);
    state_.changed.Wait(lock);
    state_.rows.Find(lookup->keys, lookup);
  }
  return {};
}

Status RowCache::Complete(MutexLock& lock, ResidentRows::Lookup* lookup) {
  state_.mutex.AssumeHeld();
  PSCTL_TRY(AwaitFetches(lock, lookup));
  std::vector<uint64_t> missing;
  for (size_t i = 0; i < lookup->keys.size(); ++i) {
    lookup->rows[i] != nullptr ? Touch(*lookup->rows[i]) : missing.push_back(lookup->keys[i]);
  }
  if (state_.sweeps.held_bytes() > kSpillBytes) work_.Signal();
  if (missing.empty()) return {};
  RowList found(layout_);
  PSCTL_TRY(disk_.Find(missing, &found));
  Admit(missing, found);
  state_.rows.Find(lookup->keys, lookup);
  return {};
}

void RowCache::Prefetch(std::span<const uint64_t> keys) {
  const MutexLock lock(state_.mutex, state_.queue);
  for (size_t first = 0; first < keys.size(); first += kFetchKeys) {
    const auto some = keys.subspan(first, std::min(kFetchKeys, keys.size() - first));
    wanted_.emplace_back(some.begin(), some.end());
    wanted_keys_ += some.size();
  }
  for (; wanted_.size() > 1 && wanted_keys_ > shard_capacity_ * kShards / 2; wanted_.pop_front()) {
    wanted_keys_ -= wanted_.front().size();
  }
  work_.Signal();
}

void RowCache::Run() {
  FlushSubnormalsToZero();
  for (Status status;;) {
    MutexLock lock(state_.mutex, state_.queue);
    static_cast<void>(state_.Fail(status));
    const auto must_spill = [this] {
      state_.mutex.AssumeHeld();
      return state_.sweeps.held_bytes() > kSpillBytes;
    };
    while (!closing_ && crowded_.empty() && wanted_.empty() && !must_spill()) work_.Wait(lock);
    if (closing_ || !state_.failure.ok()) return;

    // Fetching comes first while there is room, because training would wait for each missing row.
    const auto size = [this](size_t shard) {
      state_.mutex.AssumeHeld();
      return state_.rows.shard(shard).size();
    };
    const auto fullest = std::ranges::max_element(crowded_, {}, size);
    const size_t room = shard_capacity_ - shard_capacity_ / 32;
    if (must_spill() && overfull_ == 0) {
      const size_t shard = next_to_spill_++ % kShards;
      lock.Unlock();
      status = Spill(shard);
    } else if (fullest != crowded_.end() && (wanted_.empty() || size(*fullest) >= room)) {
      const size_t shard = *fullest;
      crowded_.erase(fullest);
      lock.Unlock();
      status = MakeRoom(shard);
    } else {
      const std::vector<uint64_t> keys = std::move(wanted_.front());
      wanted_.pop_front();
      wanted_keys_ -= keys.size();
      ++fetches_begun_;
      lock.Unlock();
      status = Fetch(keys);
    }
  }
}

// While the disk is read, a missing row may be swept, or be used and dropped again. What was read
// of such a shard may be stale, and is discarded.
Status RowCache::Fetch(const std::vector<uint64_t>& keys) {
  std::vector<uint64_t> missing;
  std::vector<uint64_t> sweeps_before;
  uint64_t began = 0;
  {
    const MutexLock lock(state_.mutex, state_.queue);
    sweeps_before = sweeps_;
    began = clock_;
    ResidentRows::Lookup lookup;
    for (size_t first = 0; first < keys.size(); first += RowGroup::kCapacity) {
      const size_t count = std::min(RowGroup::kCapacity, keys.size() - first);
      state_.rows.Find(std::span(keys).subspan(first, count), &lookup);
      for (size_t i = 0; i < count; ++i) {
        lookup.rows[i] != nullptr ? Touch(*lookup.rows[i]) : missing.push_back(lookup.keys[i]);
      }
    }
  }
  RowList found(layout_);
  PSCTL_TRY(disk_.Find(missing, &found));
  const MutexLock lock(state_.mutex, state_.queue);
  if (sweeps_ != sweeps_before || std::ranges::max(last_dropped_) >= began) {
    const auto is_stale = [&](uint64_t key) {
      const size_t shard = ShardOf(key);
      return sweeps_[shard] != sweeps_before[shard] || last_dropped_[shard] >= began;
    };
    std::erase_if(missing, is_stale);
    found.RemoveIf([&](const Row& row) { return is_stale(row.key); });
  }
  Admit(missing, found);
  ++fetches_ended_;
  state_.changed.SignalAll();
  return {};
}

// The more often an id of a long tail has come, the sooner it will come again. So such a row ages
// more slowly.
uint32_t RowCache::AgeOf(const Row& row) const {
  const uint32_t ticks = TicksSinceUse(row);
  if (ticks <= kTicksOfOneUse) return ticks;
  return kTicksOfOneUse + (ticks - kTicksOfOneUse) * 64 / (1 + 2 * (row.flags / Row::kOneReuse));
}

// Returns the age from which on rows must go, for the shard to shrink by about a quarter.
uint32_t RowCache::AgeToDrop(size_t shard) {
  state_.mutex.AssumeHeld();
  constexpr uint32_t kSampledRows = 128;
  const Shard& rows = state_.rows.shard(shard);
  std::vector<uint32_t> ages;
  for (uint32_t handle = 0; handle < rows.size(); handle += rows.size() / kSampledRows + 1) {
    ages.push_back(AgeOf(*rows.At(handle)));
  }
  const auto kept =
      static_cast<ptrdiff_t>(ages.size() * RowsToStartDropping(shard) * 3 / 4 / rows.size());
  std::nth_element(ages.begin(), ages.begin() + kept, ages.end());
  return ages[kept];
}

// The rows stay in memory while they are written, so that training always finds their newest state.
Status RowCache::MakeRoom(size_t shard) {
  const MutexLock disk_lock(disk_mutexes_[shard]);
  RowList dirty(layout_);
  std::vector<std::pair<uint32_t, uint16_t>> leaving;  // Each row's handle and last use.
  size_t shard_rows = 0;
  {
    const MutexLock lock(state_.mutex, state_.queue);
    const uint32_t age = AgeToDrop(shard);
    ResidentRows& rows = state_.rows;
    rows.ForEach(shard, ResidentRows::Which::kAll, [&](Row& row, uint32_t handle) {
      if (AgeOf(row) >= age) leaving.emplace_back(handle, row.last_use);
    });
    dirty.Reserve(leaving.size());
    const Shard& cached = rows.shard(shard);
    const auto leaving_row = [&](size_t i) -> Row& {
      return *cached.At(leaving[std::min(i, leaving.size() - 1)].first);
    };
    for (size_t i = 0; i < leaving.size(); ++i) {
      constexpr size_t kRowsAhead = 16;
      if (void* tail = rows.TailOf(leaving_row(i + kRowsAhead))) {
        psctl::Prefetch(tail, layout_.tail_bytes);
      }
      Row& row = leaving_row(i);
      if (row.Has(Row::kDirty)) {
        dirty.Add(row.key, row.flags, row.head(), rows.TailOf(row), row.key);
      }
      row.flags &= ~Row::kDirty;
    }
    shard_rows = state_.sweeps.ledger(shard).size;
  }
  if (!dirty.empty()) {
    dirty.Sort();
    DiskRows::Runs runs = disk_.RunsOf(shard);
    PSCTL_ASSIGN(runs.emplace_back(), disk_.Write(dirty, shard_rows));
    disk_.SetRuns(shard, std::move(runs));
  }
  {
    const MutexLock lock(state_.mutex, state_.queue);
    const Shard& rows = state_.rows.shard(shard);
    std::vector<uint8_t> keep(rows.size(), 1);
    for (const auto& [handle, last_use] : leaving) {
      const Row& row = *rows.At(handle);
      if (row.Has(Row::kDirty) || row.last_use != last_use) continue;
      keep[handle] = 0;
      last_dropped_[shard] = std::max(last_dropped_[shard], clock_ - TicksSinceUse(row));
    }
    if (rows.size() > shard_capacity_) --overfull_;
    state_.rows.Filter(shard, keep);
    if (rows.size() > shard_capacity_) ++overfull_;
    is_crowded_[shard] = rows.size() > RowsToStartDropping(shard);
    if (is_crowded_[shard]) crowded_.push_back(shard);
    if (overfull_ == 0) state_.changed.SignalAll();
  }
  return disk_.Compact(shard);
}

Status RowCache::Load(size_t shard, RowList& rows) {
  const MutexLock disk_lock(disk_mutexes_[shard]);
  PSCTL_ASSIGN(DiskRows::Run run, disk_.Write(rows, rows.size()));
  disk_.SetRuns(shard, {std::move(run)});
  return {};
}

}  // namespace psctl
