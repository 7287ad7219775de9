// The part of RowCache that applies sweeps to the rows on disk.
#include <algorithm>

#include "engine/table/row_cache.h"

namespace psctl {
namespace {

// A sweep orders the copies of rows in memory by their handles, which mean nothing in a cache.
RowList SortByKey(RowList& rows, const PackedLayout& layout) {
  RowList sorted(layout);
  sorted.Reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) sorted.Add(rows[i]);
  sorted.Sort();
  return sorted;
}

}  // namespace

Status RowCache::Spill(size_t shard) {
  const MutexLock disk_lock(disk_mutexes_[shard]);
  std::vector<std::pair<std::shared_ptr<Sweep>, RowList>> held;
  {
    const MutexLock lock(state_.mutex, state_.queue);
    for (const auto& sweep : state_.sweeps.sweeps()) {
      if (shard < sweep->taken || sweep->shards[shard].rows.empty()) continue;
      held.emplace_back(sweep, state_.sweeps.TakeRows(*sweep, shard));
    }
    if (!held.empty()) state_.changed.SignalAll();
  }
  for (auto& [sweep, rows] : held) {
    RowList sorted = SortByKey(rows, layout_);
    PSCTL_ASSIGN(const DiskRows::Run run, disk_.Write(sorted, sorted.size()));
    const MutexLock lock(state_.mutex, state_.queue);
    sweep->shards[shard].spilled.push_back(run.rows);
  }
  return {};
}

Result<RowCache::SweptRuns> RowCache::SweepRuns(const Sweep& sweep, size_t shard, bool whole) {
  SweptRuns swept = {disk_.RunsOf(shard), SweptShard(layout_)};
  DiskRows::Runs& runs = swept.runs;
  const uint16_t early = sweep.early_flag();
  const uint16_t done_with = sweep.wanted_flag() | (sweep.changes_rows() ? early : 0);
  // Runs that are newer than one with a changed row are read too, since they may hide that row.
  const auto first = std::find_if(runs.begin(), runs.end(), [&](const DiskRows::Run& run) {
    return whole || run.HasAny(done_with);
  });
  RowList rows(layout_);
  PSCTL_TRY(disk_.Read({first, runs.end()}, &rows));
  rows.RemoveIf(
      [&](const Row& row) { return row.Has(Row::kAbsent) || (!whole && !row.Has(done_with)); });
  if (sweep.kind != Sweep::Kind::kRewrite) swept.output.rows.Reserve(rows.size());
  PSCTL_TRY(rows.ForEachGroup([&](const RowGroup& all) -> Status {
    RowGroup group;
    for (size_t i = 0; i < all.count; ++i) {
      Row& row = all.row(i);
      if (!row.Has(early)) group.Add(row, all.tails[i], row.key);
      row.flags &= ~early;
    }
    PSCTL_TRY(sweep.Apply(accessor_, group,
                          [&](uint64_t /*key*/) -> SweptShard& { return swept.output; }));
    for (size_t i = 0; i < group.count; ++i) {
      if (group.row(i).Has(Row::kAbsent)) swept.evicted.push_back(group.keys[i]);
    }
    return {};
  }));

  for (DiskRows::Run& run : runs) run.cleared_flags |= done_with;
  if (!sweep.changes_rows()) return swept;
  if (whole) runs.clear();
  rows.RemoveIf([](const Row& row) { return row.Has(Row::kAbsent); });
  size_t shard_rows = rows.size();
  for (const DiskRows::Run& run : runs) shard_rows += run.rows->rows();
  PSCTL_ASSIGN(runs.emplace_back(), disk_.Write(rows, shard_rows));
  return swept;
}

// The rows on disk are swept as copies, without the table's mutex. A key that is in memory by the
// time that is done has its newest row there, so its results from the disk are dropped.
Result<SweptShard> RowCache::SweepNext(Sweep& sweep) {
  const size_t shard = sweep.taken;
  const MutexLock disk_lock(disk_mutexes_[shard]);
  bool whole = false;
  {
    const MutexLock lock(state_.mutex, state_.queue);
    whole = sweep.IsWhole(shard);
  }
  PSCTL_ASSIGN(SweptRuns swept, SweepRuns(sweep, shard, whole));
  SweptShard& output = swept.output;

  MutexLock lock(state_.mutex, state_.queue);
  const Shard& cached = state_.rows.shard(shard);
  const auto is_cached = [&cached](uint64_t key) { return cached.Find(key, Mix(key)) != nullptr; };
  output.rows.RemoveIf([&](const Row& row) { return is_cached(row.key); });
  std::erase_if(output.deleted, is_cached);
  std::erase_if(swept.evicted, is_cached);
  state_.sweeps.ledger(shard).size -= swept.evicted.size();
  PSCTL_TRY(state_.sweeps.Finish(sweep, shard));
  disk_.SetRuns(shard, std::move(swept.runs));
  ++sweeps_[shard];
  SweptShard result = state_.sweeps.Take(sweep);
  state_.changed.SignalAll();
  lock.Unlock();

  // The rows from the disk are the most, and are sorted already, so they go last.
  RowList rows = SortByKey(result.rows, layout_);
  DiskRows::Runs spilled;
  for (auto& run : std::exchange(result.spilled, {})) spilled.push_back({std::move(run)});
  PSCTL_TRY(disk_.Read(spilled, &rows));
  rows.Reserve(output.rows.size());
  for (size_t i = 0; i < output.rows.size(); ++i) rows.Add(output.rows[i]);
  result.rows = std::move(rows);
  AppendAll(output.deleted, &result.deleted);
  PSCTL_TRY(disk_.Compact(shard));
  return result;
}

}  // namespace psctl
