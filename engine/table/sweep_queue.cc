#include "engine/table/sweep_queue.h"

#include <algorithm>

namespace psctl {

uint64_t SweepQueue::CountRows() const {
  uint64_t rows = 0;
  for (const Ledger& ledger : ledgers_) rows += ledger.size;
  return rows;
}

bool SweepQueue::Has(Sweep::Kind kind) const {
  return std::ranges::any_of(sweeps_, [kind](const auto& sweep) { return sweep->kind == kind; });
}

uint16_t SweepQueue::NewRowFlags(size_t shard) const {
  uint16_t flags = changed_flags() | Row::kNeverSaved;
  for (const auto& sweep : sweeps_) flags |= sweep->finished[shard] ? 0 : sweep->early_flag();
  return flags;
}

void SweepQueue::Add(std::shared_ptr<Sweep> sweep) {
  if (sweeps_.empty()) furthest_shard_ = 0;
  sweep->unsaved_flag = unsaved_flag_;
  if (sweep->kind == Sweep::Kind::kSave) unsaved_flag_ = sweep->early_flag();
  sweep->shards.assign(kShards, SweptShard(PackedLayout(accessor_.layout())));
  for (size_t shard = 0; shard < kShards; ++shard) sweep->shards[shard].size = ledgers_[shard].size;
  sweeps_.push_back(std::move(sweep));
}

// Applies the sweep to the group, and empties the group.
Status SweepQueue::Apply(Sweep& sweep, RowGroup* group) {
  // The output is asked for just before each row is added, so each call counts the row before.
  const RowList* last = nullptr;
  const auto settle = [&](const RowList* next) {
    if (last != nullptr) held_bytes_ += last->allocated_bytes();
    if (next != nullptr) held_bytes_ -= next->allocated_bytes();
    last = next;
  };
  Status status = sweep.Apply(accessor_, *group, [&](uint64_t key) -> SweptShard& {
    SweptShard& output = sweep.shards[ShardOf(key)];
    if (&output.rows != last) settle(&output.rows);
    return output;
  });
  settle(nullptr);
  for (size_t i = 0; i < group->count; ++i) {
    const size_t shard = ShardOf(group->keys[i]);
    const auto handle = static_cast<uint32_t>(group->places[i]);
    if (!group->row(i).Has(Row::kAbsent)) {
      rows_.NoteFlags(shard, handle, group->row(i).flags);
      continue;
    }
    --ledgers_[shard].size;
    rows_.MakeAbsent(shard, handle);
    // A cache keeps the absent row, which must hide the one on disk.
    if (is_cache_) continue;
    rows_.Hide(shard, handle);
    ++ledgers_[shard].hidden_rows;
  }
  group->count = 0;
  return status;
}

Status SweepQueue::CatchUp(const ResidentRows::Lookup& lookup, Access access) {
  size_t count = sweeps_.size();
  while (access == Access::kRead && count > 0 && !sweeps_[count - 1]->changes_rows()) --count;
  RowGroup group;
  for (const auto& sweep : std::span(sweeps_).first(count)) {
    const uint16_t early = sweep->early_flag();
    for (size_t i = 0; i < lookup.keys.size(); ++i) {
      Row* row = lookup.rows[i];
      const size_t shard = lookup.shard(i);
      if (row == nullptr || sweep->finished[shard] || row->Has(early | Row::kAbsent)) continue;
      const uint32_t handle = rows_.shard(shard).HandleOf(row, lookup.hashes[i]);
      if (sweep->Needs(shard, *row)) group.Add(*row, rows_.TailOf(*row), handle);
      row->flags |= early | Row::kDirty;
      rows_.NoteFlags(shard, handle, row->flags);
    }
    PSCTL_TRY(Apply(*sweep, &group));
  }
  return {};
}

Status SweepQueue::FinishOne(Sweep& sweep, size_t shard) {
  using Which = ResidentRows::Which;
  SweptShard& output = sweep.shards[shard];
  output.whole = sweep.IsWhole(shard);
  if (output.whole && sweep.kind != Sweep::Kind::kRewrite && sweep.Yields(shard)) {
    held_bytes_ -= output.rows.allocated_bytes();
    output.rows.Reserve(rows_.shard(shard).size());
    held_bytes_ += output.rows.allocated_bytes();
  }
  const Which changed = sweep.kind == Sweep::Kind::kSave ? Which::kUnsaved : Which::kUnpublished;
  Status status;
  RowGroup group;
  rows_.ForEach(shard, output.whole ? Which::kAll : changed, [&](Row& row, uint32_t handle) {
    if (!status.ok()) return;
    if (sweep.Needs(shard, row)) {
      void* tail = rows_.TailOf(row);
      if (tail != nullptr) Prefetch(tail, accessor_.layout().tail_bytes);
      group.Add(row, tail, handle);
      if (group.full()) status = Apply(sweep, &group);
    } else if (sweep.changes_rows() && row.Has(sweep.early_flag())) {
      // A save's early flag stays, because it also marks a change for the next save.
      row.flags = (row.flags & ~sweep.early_flag()) | Row::kDirty;
      rows_.NoteFlags(shard, handle, row.flags);
    }
  });
  PSCTL_TRY(status);
  PSCTL_TRY(Apply(sweep, &group));
  TakeDeletions(sweep, shard);
  sweep.finished[shard] = true;
  return {};
}

void SweepQueue::TakeDeletions(Sweep& sweep, size_t shard) {
  Ledger& ledger = ledgers_[shard];
  SweptShard& output = sweep.shards[shard];
  if (sweep.kind == Sweep::Kind::kRewrite) return;
  const bool saves = sweep.kind == Sweep::Kind::kSave;
  const std::vector<uint64_t> deleted =
      std::exchange(saves ? ledger.unsaved_deletions : ledger.unpublished_deletions, {});
  if (!output.whole) AppendAll(deleted, &output.deleted);
  if (saves) output.unpublished_deletions = ledger.unpublished_deletions;
}

Status SweepQueue::Finish(const Sweep& last, size_t shard) {
  for (const auto& sweep : sweeps_) {
    if (!sweep->finished[shard]) PSCTL_TRY(FinishOne(*sweep, shard));
    if (sweep.get() == &last) break;
  }
  // Removing rows changes the handles, by which an unfinished save has ordered its copies.
  if (sweeps_.back()->finished[shard]) RemoveHiddenRows(shard);
  return {};
}

void SweepQueue::RemoveHiddenRows(size_t shard) {
  if (std::exchange(ledgers_[shard].hidden_rows, 0) == 0) return;
  std::vector<uint8_t> keep;
  rows_.ForEach(shard, ResidentRows::Which::kAll, [&keep](const Row& row, uint32_t /*handle*/) {
    keep.push_back(row.Has(Row::kAbsent) ? 0 : 1);
  });
  rows_.Filter(shard, keep);
}

bool SweepQueue::IsTurnOf(const Sweep& sweep) const {
  const Sweep* before = nullptr;
  for (size_t i = 0; sweeps_[i].get() != &sweep; ++i) before = sweeps_[i].get();
  return before == nullptr || before->taken > sweep.taken;
}

RowList SweepQueue::TakeRows(Sweep& sweep, size_t shard) {
  held_bytes_ -= sweep.shards[shard].rows.allocated_bytes();
  return std::exchange(sweep.shards[shard].rows, RowList(PackedLayout(accessor_.layout())));
}

SweptShard SweepQueue::Take(Sweep& sweep) {
  held_bytes_ -= sweep.shards[sweep.taken].rows.allocated_bytes();
  SweptShard taken = std::move(sweep.shards[sweep.taken]);
  furthest_shard_ = std::max(furthest_shard_, ++sweep.taken);
  if (sweep.taken < kShards) return taken;
  sweep.shards = std::vector<SweptShard>();
  sweeps_.erase(sweeps_.begin());
  return taken;
}

void SweepQueue::NoteEviction(size_t shard, const Row& row) {
  Ledger& ledger = ledgers_[shard];
  --ledger.size;
  if (!row.Has(Row::kNeverSaved)) ledger.unsaved_deletions.push_back(row.key);
  if (row.Has(Row::kPublished)) ledger.unpublished_deletions.push_back(row.key);
}

}  // namespace psctl
