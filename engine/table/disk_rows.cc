#include "engine/table/disk_rows.h"

#include <algorithm>

namespace psctl {
namespace {

// The search for one key, from its shard's newest run to the oldest.
struct Search {
  // Moves on to the next run that may have the key. Returns false if there is none.
  bool Advance() {
    const uint64_t hash = Mix(key);
    while (run != runs->data()) {
      if ((--run)->rows->MayHave(hash)) return true;
    }
    return false;
  }

  uint64_t key;
  const DiskRows::Runs* runs;
  const DiskRows::Run* run;
  PageFile::Extent block = {};
};

// Gives each search the next block to read, and removes those that have none.
void FindBlocks(std::vector<Search>* searches) {
  constexpr size_t kKeysAhead = 8;
  const auto ahead = [searches](size_t i) -> const Search& {
    return (*searches)[std::min(i, searches->size() - 1)];
  };
  size_t kept = 0;
  for (size_t i = 0; i < searches->size(); ++i) {
    for (const DiskRows::Run& run : *ahead(i + 2 * kKeysAhead).runs) {
      __builtin_prefetch(run.rows.get());
    }
    const Search& later = ahead(i + kKeysAhead);
    for (const DiskRows::Run& run : *later.runs) run.rows->PrefetchFilter(Mix(later.key));
    Search search = (*searches)[i];
    if (!search.Advance()) continue;
    search.run->rows->PrefetchIndex(search.key);
    (*searches)[kept++] = search;
  }
  searches->resize(kept);
  for (Search& search : *searches) search.block = search.run->rows->BlockOf(search.key);
}

// Returns how many of the newest runs to merge.
size_t CountRunsToMerge(const DiskRows::Runs& runs) {
  constexpr size_t kFewestRuns = 5;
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
                   size_t shard_bytes)
    : layout_(layout),
      shard_bytes_(shard_bytes),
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
      const Runs& runs = *held[shard];
      if (!runs.empty()) searches.push_back({key, &runs, runs.data() + runs.size()});
    }
  }
  std::vector<uint64_t> buffer;
  const auto room_for = [&](const Search& search) {
    const size_t bytes = search.block.pages * file_.page_bytes();
    return std::span(reinterpret_cast<char*>(AtLeast(bytes / sizeof(uint64_t), &buffer)), bytes);
  };
  const auto look_in = [&](std::span<char> block, const Search& search) {
    Row* row = SortedRun::FindInPages(layout_, block, search.key);
    if (row == nullptr) searches.push_back(search);
    if (row == nullptr || row->Has(Row::kAbsent)) return;
    row->flags &= ~search.run->cleared_flags;
    found->Add(*row);
  };
  // Only the keys that a filter let through by mistake need another round.
  while (!searches.empty()) {
    FindBlocks(&searches);
    found->Reserve(searches.size());
    std::vector<Search> on_disk;
    for (const Search& search : std::exchange(searches, {})) {
      const std::span<char> block = room_for(search);
      if (file_.ReadIfCached(search.block, block.data())) {
        look_in(block, search);
      } else {
        file_.WillRead(search.block);
        on_disk.push_back(search);
      }
    }
    for (const Search& search : on_disk) {
      const std::span<char> block = room_for(search);
      PSCTL_TRY(file_.Read(search.block, block.data()));
      look_in(block, search);
    }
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

// A run keeps its filter and index until it is merged, by when the shard may have doubled.
double DiskRows::BitsPerKey(size_t shard_rows) const {
  constexpr double kGrowth = 1.4;
  return 8 * static_cast<double>(shard_bytes_) / (kGrowth * static_cast<double>(shard_rows + 1));
}

Result<DiskRows::Run> DiskRows::Write(RowList& rows, size_t shard_rows) {
  SortedRun::Builder builder(file_, layout_);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].flags &= ~Row::kDirty;
    PSCTL_TRY(builder.Add(rows[i]));
  }
  PSCTL_ASSIGN(auto run, builder.Finish(BitsPerKey(shard_rows)));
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
  PSCTL_ASSIGN(runs.emplace_back().rows, builder.Finish(BitsPerKey(shard_rows)));
  SetRuns(shard, std::move(runs));
  return {};
}

}  // namespace psctl
