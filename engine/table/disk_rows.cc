#include "engine/table/disk_rows.h"

#include <algorithm>

namespace psctl {
namespace {

// The search for one key, from its shard's newest run to the oldest.
struct Search {
  // Moves on to the next run that may have the key. Returns false if there is none.
  bool Advance() {
    while (run-- > 0) {
      const std::optional<uint64_t> found = (*runs)[run].rows->PageOf(key, Mix(key));
      if (!found) continue;
      page = *found;
      return true;
    }
    return false;
  }

  uint64_t key;
  const DiskRows::Runs* runs;
  size_t run;
  uint64_t page = 0;
};

// Calls visit(extent, searches) for each range of pages to read. REQUIRES: sorted by page.
template <typename Visit>
Status ForEachRange(std::span<const Search> searches, Visit visit) {
  while (!searches.empty()) {
    const uint64_t first = searches[0].page;
    size_t count = 1;
    while (count < searches.size() && searches[count].page <= searches[count - 1].page + 1 &&
           searches[count].page < first + PageFile::kExtentPages) {
      ++count;
    }
    PSCTL_TRY(visit({first, searches[count - 1].page - first + 1}, searches.first(count)));
    searches = searches.subspan(count);
  }
  return {};
}

// Returns how many of the newest runs to merge.
size_t CountRunsToMerge(const DiskRows::Runs& runs) {
  constexpr size_t kFewestRuns = 4;
  if (runs.size() < 2) return 0;
  size_t newer = 0;
  for (size_t i = 1; i < runs.size(); ++i) newer += runs[i].rows->rows();
  if (newer > runs[0].rows->rows()) return runs.size();
  size_t count = 1;
  for (size_t rows = runs.back().rows->rows(); count + 1 < runs.size(); ++count) {
    const size_t older = runs[runs.size() - 1 - count].rows->rows();
    if (2 * older > 3 * rows) break;
    rows += older;
  }
  return count >= kFewestRuns ? count : 0;
}

}  // namespace

DiskRows::DiskRows(FileSystem& files, std::string directory, const RowLayout& layout,
                   size_t filter_bytes)
    : layout_(layout),
      filter_bytes_(filter_bytes),
      file_(files, std::move(directory), SortedRun::PageBytes(layout_)),
      shards_(kShards, std::make_shared<const Runs>()) {}

DiskRows::Runs DiskRows::RunsOf(size_t shard) const {
  const MutexLock lock(mutex_);
  return *shards_[shard];
}

void DiskRows::SetRuns(size_t shard, Runs runs) {
  std::erase_if(runs, [](const Run& run) { return run.rows->rows() == 0; });
  auto list = std::make_shared<const Runs>(std::move(runs));
  const MutexLock lock(mutex_);
  shards_[shard].swap(list);
}

Status DiskRows::Find(std::span<const uint64_t> keys, RowList* found) {
  std::vector<std::shared_ptr<const Runs>> held(kShards);
  std::vector<Search> searches;
  {
    const MutexLock lock(mutex_);
    for (const uint64_t key : keys) {
      const size_t shard = ShardOf(key);
      if (held[shard] == nullptr) held[shard] = shards_[shard];
      if (!held[shard]->empty()) searches.push_back({key, held[shard].get(), held[shard]->size()});
    }
  }
  std::vector<Search> reading;
  std::vector<uint64_t> buffer;
  const auto announce = [this](PageFile::Extent range, std::span<const Search> /*wanted*/) {
    file_.WillRead(range);
    return Status();
  };
  const auto read = [&](PageFile::Extent range, std::span<const Search> wanted) -> Status {
    const size_t bytes = file_.page_bytes();
    char* pages = reinterpret_cast<char*>(AtLeast(range.pages * bytes / sizeof(uint64_t), &buffer));
    PSCTL_TRY(file_.Read(range, pages));
    for (const Search& search : wanted) {
      Row* row =
          SortedRun::FindInPage(layout_, pages + (search.page - range.first) * bytes, search.key);
      if (row == nullptr) searches.push_back(search);
      if (row == nullptr || row->Has(Row::kAbsent)) continue;
      found->Add(*row);
      (*found)[found->size() - 1].flags &= ~(*search.runs)[search.run].cleared_flags;
    }
    return {};
  };
  // Only the keys that a filter let through by mistake need another round.
  while (!searches.empty()) {
    constexpr size_t kKeysAhead = 8;
    reading.clear();
    for (size_t i = 0; i < searches.size(); ++i) {
      const Search& later = searches[std::min(i + kKeysAhead, searches.size() - 1)];
      for (const Run& run : *later.runs) run.rows->PrefetchFilter(Mix(later.key));
      if (searches[i].Advance()) reading.push_back(searches[i]);
    }
    searches.clear();
    std::ranges::sort(reading, {}, &Search::page);
    PSCTL_TRY(ForEachRange(reading, announce));
    PSCTL_TRY(ForEachRange(reading, read));
  }
  return {};
}

template <typename Visit>
Status DiskRows::Merge(std::span<const Run> runs, Visit visit) const {
  std::vector<SortedRun::Cursor> cursors;
  for (const Run& run : runs) PSCTL_TRY(cursors.emplace_back(*run.rows, layout_).Next());
  for (;;) {
    Row* newest = nullptr;
    size_t from = 0;
    for (size_t i = 0; i < cursors.size(); ++i) {
      Row* row = cursors[i].row();
      if (row == nullptr || (newest != nullptr && row->key > newest->key)) continue;
      newest = row;
      from = i;
    }
    if (newest == nullptr) return {};
    const uint64_t key = newest->key;
    newest->flags &= ~runs[from].cleared_flags;
    PSCTL_TRY(visit(*newest));
    for (SortedRun::Cursor& cursor : cursors) {
      if (cursor.row() != nullptr && cursor.row()->key == key) PSCTL_TRY(cursor.Next());
    }
  }
}

Status DiskRows::Read(std::span<const Run> runs, RowList* rows) const {
  return Merge(runs, [rows](Row& row) {
    rows->Add(row);
    return Status();
  });
}

// A run keeps its filter until it is merged, by when the shard may have doubled.
double DiskRows::FilterBits(size_t shard_rows) const {
  constexpr double kMostBits = 12;
  constexpr double kGrowth = 1.5;
  return std::min(kMostBits, 8 * static_cast<double>(filter_bytes_) /
                                 (kGrowth * static_cast<double>(shard_rows + 1)));
}

Result<DiskRows::Run> DiskRows::Write(RowList& rows, size_t shard_rows) {
  SortedRun::Builder builder(file_, layout_);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].flags &= ~(Row::kDirty | Row::kReused);
    PSCTL_TRY(builder.Add(rows[i]));
  }
  PSCTL_ASSIGN(auto run, builder.Finish(FilterBits(shard_rows)));
  return Run{std::move(run)};
}

Status DiskRows::Compact(size_t shard) {
  Runs runs = RunsOf(shard);
  const size_t count = CountRunsToMerge(runs);
  if (count == 0) return {};
  const bool hides_older = count < runs.size();
  size_t shard_rows = 0;
  SortedRun::Builder builder(file_, layout_);
  PSCTL_TRY(Merge(std::span(runs).last(count), [&](const Row& row) {
    ++shard_rows;
    return hides_older || !row.Has(Row::kAbsent) ? builder.Add(row) : Status();
  }));
  runs.resize(runs.size() - count);
  for (const Run& run : runs) shard_rows += run.rows->rows();
  PSCTL_ASSIGN(runs.emplace_back().rows, builder.Finish(FilterBits(shard_rows)));
  SetRuns(shard, std::move(runs));
  return {};
}

}  // namespace psctl
