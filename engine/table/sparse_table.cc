#include "engine/table/sparse_table.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace psctl {

SparseTable::SparseTable(std::shared_ptr<const Accessor> accessor,
                         std::optional<uint64_t> max_bytes)
    : accessor_(std::move(accessor)),
      state_(*accessor_, false),
      max_shard_bytes_(max_bytes ? std::optional(*max_bytes / kShards) : std::nullopt) {}

SparseTable::SparseTable(std::shared_ptr<const Accessor> accessor, const RowCache::Options& cache)
    : accessor_(std::move(accessor)),
      state_(*accessor_, true),
      cache_(std::make_unique<RowCache>(state_, *accessor_, cache)) {}

double SparseTable::EstimateBytes(const RowLayout& layout, uint64_t keys) {
  return Shard::EstimateBytes(layout.head_stride(), static_cast<double>(keys) / kShards) * kShards +
         static_cast<double>(keys * layout.tail_stride());
}

uint64_t SparseTable::size() const {
  const MutexLock lock(state_.mutex, state_.queue);
  return state_.sweeps.CountRows();
}

void SparseTable::Close() {
  const MutexLock lock(state_.mutex, state_.queue);
  static_cast<void>(state_.Fail(Unavailable("the table has been closed")));
}

// The first shards of a sweep free few copies, while training makes the most. So the limit rises
// over those shards, and training slows down evenly instead of standing still at the start.
bool SparseTable::HoldsTooManyCopies() {
  constexpr size_t kLeastBytes = 32 << 20;
  constexpr double kFirstShare = 0.04;
  constexpr double kLastShare = 0.125;
  constexpr double kRisingShards = kShards / 4.0;
  const size_t held = state_.sweeps.held_bytes();
  if (held <= kLeastBytes) return false;
  if (is_on_disk()) return true;
  const double risen = static_cast<double>(state_.sweeps.furthest_shard()) / kRisingShards;
  return static_cast<double>(held) >
         std::lerp(kFirstShare, kLastShare, std::min(risen, 1.0)) *
             static_cast<double>(state_.sweeps.CountRows() * RowBytes(true));
}

// Training that outruns a sweep or the cache's threads waits here, so that memory stays bounded. A
// wait lasts about as long as one shard takes to write.
Status SparseTable::AwaitRoom(MutexLock& lock) {
  while (state_.failure.ok() && (HoldsTooManyCopies() || (is_on_disk() && cache_->IsOverfull()))) {
    state_.changed.Wait(lock);
  }
  return state_.failure;
}

Result<psctl_rows> SparseTable::Locate(MutexLock& lock, std::span<const uint64_t> keys,
                                       Access access, Row* const* hints) {
  ResidentRows& resident = state_.rows;
  resident.Find(keys, &lookup_, hints);
  if (is_on_disk()) PSCTL_TRY(state_.Fail(cache_->Complete(lock, &lookup_)));
  if (!state_.sweeps.sweeps().empty()) {
    PSCTL_TRY(state_.Fail(state_.sweeps.CatchUp(lookup_, access)));
  }
  const uint16_t changed = access == Access::kWrite ? state_.sweeps.changed_flags() : 0;
  PositionList<RowGroup::kCapacity> resident_keys;
  PositionList<RowGroup::kCapacity> new_keys;
  for (size_t i = 0; i < keys.size(); ++i) {
    heads_of_group_[i] = tails_of_group_[i] = nullptr;
    resident_keys.AddIf(lookup_.rows[i] != nullptr, i);
    new_keys.AddIf(lookup_.rows[i] == nullptr && access == Access::kWrite, i);
  }
  for (const size_t i : new_keys) {
    resident.PrefetchRoom(lookup_.shard(i));
    __builtin_prefetch(&state_.sweeps.ledger(lookup_.shard(i)));
  }
  for (const size_t i : resident_keys) {
    Row& row = *lookup_.rows[i];
    if (row.Has(Row::kAbsent)) continue;
    heads_of_group_[i] = row.head();
    tails_of_group_[i] = resident.TailOf(row);
    if ((changed & ~row.flags) == 0) continue;
    row.flags |= changed;
    resident.NoteFlags(lookup_.hashes[i], row);
  }
  return MakeRows(keys.size(), keys.data(), heads_of_group_.data(), tails_of_group_.data());
}

// With kWrite, `visit` may add heads and tails.
Status SparseTable::ForEachGroup(std::span<const uint64_t> keys, Access access,
                                 const GroupVisitor& visit, Hints hints) {
  MutexLock lock(state_.mutex, state_.queue);
  const uint64_t moves = state_.rows.moves();
  Row** found = hints == Hints::kLeave ? recent_pulls_.Add(keys, moves) : nullptr;
  Row* const* known = hints == Hints::kUse ? recent_pulls_.Take(keys, moves) : nullptr;
  for (size_t first = 0; first < keys.size(); first += RowGroup::kCapacity) {
    PSCTL_TRY(AwaitRoom(lock));
    const size_t count = std::min(RowGroup::kCapacity, keys.size() - first);
    // Other threads may have moved rows while this one waited.
    const bool has_hints = known != nullptr && state_.rows.moves() == moves;
    PSCTL_ASSIGN(psctl_rows rows, Locate(lock, keys.subspan(first, count), access,
                                         has_hints ? known + first : nullptr));
    if (found != nullptr) std::copy_n(lookup_.rows.begin(), count, found + first);
    if (access == Access::kWrite) {
      rows.host = this;
      rows.add_head = [](const psctl_rows* group, size_t i) noexcept {
        PSCTL_CHECK(i < group->count);
        return static_cast<SparseTable*>(group->host)->AddHead(i);
      };
      rows.add_tail = [](const psctl_rows* group, size_t i) noexcept {
        PSCTL_CHECK(i < group->count && group->heads[i] != nullptr);
        return static_cast<SparseTable*>(group->host)->AddTail(i);
      };
    }
    PSCTL_TRY(visit(rows, first));
  }
  return EvictForRoom();
}

void* SparseTable::AddHead(size_t i) {
  state_.mutex.AssumeHeld();
  const size_t shard = lookup_.shard(i);
  // This searches again, so that a repeated key cannot get two index entries.
  const auto [row, created] = state_.rows.FindOrCreate(lookup_.keys[i], lookup_.hashes[i],
                                                       state_.sweeps.NewRowFlags(shard));
  if (created) {
    ++state_.sweeps.ledger(shard).size;
    NoteGrowth(shard);
  }
  return heads_of_group_[i] = row->head();
}

void* SparseTable::AddTail(size_t i) {
  state_.mutex.AssumeHeld();
  Row& row = *Row::OfHead(heads_of_group_[i]);
  if (row.tail == Row::kNoTail) {
    std::memset(state_.rows.AddTail(lookup_.shard(i), row), 0, layout().tail_stride());
    NoteGrowth(lookup_.shard(i));
  }
  return tails_of_group_[i] = state_.rows.TailOf(row);
}

Status SparseTable::Pull(std::span<const uint64_t> keys, float* out) {
  const auto pull = [=, this](const psctl_rows& rows, size_t first) {
    return accessor_->Pull(rows, out + first * layout().pull_width());
  };
  return ForEachGroup(keys, Access::kRead, pull, Hints::kLeave);
}

Status SparseTable::Push(const PushView& push, const psctl_step& step, bool add_counts,
                         Values values) {
  const auto apply = [&](const psctl_rows& rows, size_t first) {
    const psctl_push group = {sizeof(psctl_push),
                              add_counts ? 1U : 0U,
                              &step,
                              push.features.data() + first,
                              push.inputs.data() + first * layout().inputs.size(),
                              push.gradients.data() + first * layout().weight_width()};
    return values == Values::kGradients ? accessor_->Push(rows, group)
                                        : accessor_->AddDifferences(rows, group);
  };
  return ForEachGroup(push.keys, Access::kWrite, apply, Hints::kUse);
}

void SparseTable::Prefetch(std::span<const uint64_t> keys) {
  if (is_on_disk()) cache_->Prefetch(keys);
}

Status SparseTable::VisitKeys(std::span<const uint64_t> keys, Access access, const Visitor& visit) {
  return ForEachGroup(keys, access,
                      [&visit](const psctl_rows& rows, size_t /*first*/) { return visit(rows); });
}

// Afterwards the shard has just the rows that it will have once every sweep has ended.
Status SparseTable::FinishRewrite(size_t shard) {
  for (const auto& sweep : state_.sweeps.sweeps()) {
    if (sweep->kind != Sweep::Kind::kRewrite || sweep->finished[shard]) continue;
    return state_.Fail(state_.sweeps.Finish(*sweep, shard));
  }
  return {};
}

Status SparseTable::VisitShard(size_t shard, Access access, const Visitor& visit) {
  PSCTL_CHECK(!is_on_disk());
  std::vector<uint64_t> keys;
  {
    const MutexLock lock(state_.mutex, state_.queue);
    PSCTL_TRY(FinishRewrite(shard));
    state_.rows.ForEach(shard, ResidentRows::Which::kAll, [&keys](Row& row, uint32_t /*handle*/) {
      if (!row.Has(Row::kAbsent)) keys.push_back(row.key);
    });
  }
  return VisitKeys(keys, access, visit);
}

Status SparseTable::CountShards(std::span<uint64_t, kShards> sizes) {
  PSCTL_CHECK(!is_on_disk());
  const MutexLock lock(state_.mutex, state_.queue);
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(FinishRewrite(shard));
    sizes[shard] = state_.sweeps.ledger(shard).size;
  }
  return {};
}

TableSweep SparseTable::Begin(std::shared_ptr<Sweep> sweep) {
  MutexLock lock(state_.mutex, state_.queue);
  while (state_.failure.ok() && state_.sweeps.Has(sweep->kind)) state_.changed.Wait(lock);
  const bool may_hurry = sweep->kind == Sweep::Kind::kSave && knows_changes_;
  if (sweep->kind == Sweep::Kind::kSave && !std::exchange(knows_changes_, true)) {
    sweep->whole_shards = kShards;
  }
  if (state_.failure.ok()) state_.sweeps.Add(sweep);
  return {state_, cache_.get(), std::move(sweep), may_hurry};
}

TableSweep SparseTable::BeginRewrite(Sweep::Rewrite rewrite) {
  knows_changes_ = false;
  auto sweep = std::make_shared<Sweep>();
  sweep->kind = Sweep::Kind::kRewrite;
  sweep->rewrite = std::move(rewrite);
  sweep->whole_shards = kShards;
  return Begin(std::move(sweep));
}

TableSweep SparseTable::BeginEndDay(const psctl_step& step) {
  return BeginRewrite([this, step](const psctl_rows& rows, uint8_t* keep) {
    return accessor_->EndDay(rows, step, keep);
  });
}

TableSweep SparseTable::BeginPublish(bool base, Partition owner) {
  auto sweep = std::make_shared<Sweep>();
  sweep->kind = Sweep::Kind::kPublish;
  sweep->owner = owner;
  sweep->base = base;
  sweep->whole_shards = base ? kShards : 0;
  return Begin(std::move(sweep));
}

TableSweep SparseTable::BeginSave(bool whole, Partition owner) {
  auto sweep = std::make_shared<Sweep>();
  sweep->kind = Sweep::Kind::kSave;
  sweep->owner = owner;
  sweep->whole_shards = whole ? kShards : 0;
  return Begin(std::move(sweep));
}

Status SparseTable::LoadShard(size_t shard, const psctl_rows& rows, std::span<const uint8_t> flags,
                              std::vector<uint64_t> unpublished_deletions) {
  if (is_on_disk() && rows.count > 0) {
    RowList list{PackedLayout(layout())};
    list.Reserve(rows.count);
    for (size_t i = 0; i < rows.count; ++i) {
      list.Add(rows.keys[i], flags[i] & Row::kStoredFlags, rows.heads[i], rows.tails[i],
               rows.keys[i]);
    }
    list.Sort();
    PSCTL_TRY(cache_->Load(shard, list));
  }
  size_t tails = 0;
  for (const void* tail : std::span(rows.tails, rows.count)) tails += tail != nullptr ? 1 : 0;
  MutexLock lock(state_.mutex, state_.queue);
  SweepQueue::Ledger& ledger = state_.sweeps.ledger(shard);
  PSCTL_CHECK(ledger.size == 0 && state_.sweeps.sweeps().empty());
  ledger.unpublished_deletions = std::move(unpublished_deletions);
  if (is_on_disk()) {
    ledger.size = rows.count;
    return {};
  }
  ResidentRows& resident = state_.rows;
  const uint64_t bytes = rows.count * RowBytes(false) + tails * layout().tail_stride();
  if (bytes <= max_shard_bytes_.value_or(UINT64_MAX)) {
    ResidentRows::Loading loading = resident.BeginLoad(shard, tails);
    ResidentRows* const unlocked = &resident;  // No other thread uses this shard.
    lock.Unlock();
    unlocked->Load(loading, rows, flags);
    lock.Lock();
    resident.EndLoad(std::move(loading));
    ledger.size = resident.shard(shard).size();
    return {};
  }

  // The limit is lower than when the rows were saved.
  resident.Reserve(shard, *max_shard_bytes_ / RowBytes(true));
  for (size_t i = 0; i < rows.count; ++i) {
    const auto stored_flags = static_cast<uint16_t>(flags[i] & Row::kStoredFlags);
    resident.AddIfNew({rows.keys[i], Row::kNoTail, stored_flags}, rows.heads[i], rows.tails[i]);
    ledger.size = resident.shard(shard).size();
    if (ShardBytes(shard) > *max_shard_bytes_) PSCTL_TRY(EvictFrom(shard));
  }
  return {};
}

Status SparseTable::Restore(const psctl_rows& rows) {
  return ForEachGroup({rows.keys, rows.count}, Access::kWrite,
                      [&](const psctl_rows& group, size_t first) {
                        for (size_t i = 0; i < group.count; ++i) {
                          CopyRow(AddHead(i), rows.heads[first + i], layout().head_bytes);
                          const void* tail = rows.tails[first + i];
                          if (tail != nullptr) CopyRow(AddTail(i), tail, layout().tail_bytes);
                        }
                        return Status();
                      });
}

Status SparseTable::Upgrade(std::span<const uint64_t> keys, const psctl_old_rows& old) {
  knows_changes_ = false;  // The checkpoint's rows have another layout.
  return ForEachGroup(keys, Access::kWrite, [&](const psctl_rows& rows, size_t first) {
    for (size_t i = 0; i < rows.count; ++i) AddHead(i);
    psctl_old_rows group = old;
    group.heads += first;
    group.tails += first;
    return accessor_->Upgrade(group, rows);
  });
}

// The bytes that a row counts towards the limit. This ignores what is actually allocated, so that a
// resumed run evicts the same rows as an uninterrupted run.
size_t SparseTable::RowBytes(bool with_tail) const {
  // An index that has just grown is half full.
  constexpr size_t kIndexBytes = 2 * sizeof(uint32_t);
  return kIndexBytes + sizeof(Row) + layout().head_stride() +
         (with_tail ? layout().tail_stride() : 0);
}

uint64_t SparseTable::ShardBytes(size_t shard) {
  return state_.sweeps.ledger(shard).size * RowBytes(false) +
         state_.rows.CountTails(shard) * layout().tail_stride();
}

void SparseTable::NoteGrowth(size_t shard) {
  if (max_shard_bytes_ && ShardBytes(shard) > *max_shard_bytes_) overfull_.push_back(shard);
}

Status SparseTable::EvictForRoom() {
  for (; !overfull_.empty(); overfull_.pop_back()) {
    const size_t shard = overfull_.back();
    // The sweeps come first in time, and the end of a day may already have made enough room.
    if (const auto& sweeps = state_.sweeps.sweeps(); !sweeps.empty()) {
      PSCTL_TRY(state_.Fail(state_.sweeps.Finish(*sweeps.back(), shard)));
    }
    if (ShardBytes(shard) > *max_shard_bytes_) PSCTL_TRY(EvictFrom(shard));
  }
  return {};
}

Status SparseTable::EvictFrom(size_t shard) {
  const Shard& rows = state_.rows.shard(shard);
  std::vector<double> scores(rows.size());
  for (uint32_t handle = 0; handle < rows.size();) {
    RowGroup group;
    for (; handle < rows.size() && !group.full(); ++handle) {
      group.Add(*rows.At(handle), state_.rows.TailOf(*rows.At(handle)), handle);
    }
    PSCTL_TRY(accessor_->Score(group.view(), &scores[handle - group.count]));
  }
  std::vector<uint32_t> heap(scores.size());
  std::iota(heap.begin(), heap.end(), 0);
  const auto outlasts = [&scores](uint32_t a, uint32_t b) {
    return std::pair(scores[a], a) > std::pair(scores[b], b);
  };
  std::make_heap(heap.begin(), heap.end(), outlasts);
  std::vector<uint8_t> keep(heap.size(), 1);
  // Scoring a whole shard is slow, so evict enough to make room for many new rows.
  const uint64_t target = *max_shard_bytes_ - *max_shard_bytes_ / 16;
  for (uint64_t bytes = ShardBytes(shard); bytes > target; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), outlasts);
    const Row& row = *rows.At(heap.back());
    keep[heap.back()] = 0;
    bytes -= RowBytes(row.tail != Row::kNoTail);
    state_.sweeps.NoteEviction(shard, row);
    ++evicted_for_room_;
  }
  state_.rows.Filter(shard, keep);
  return {};
}

}  // namespace psctl
