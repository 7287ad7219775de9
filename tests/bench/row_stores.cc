// Gives RocksDB and DiskRows the work that a table's cache gives its store, and prints what each
// costs. In each round, the cache fetches a million keys, of which half are new, and writes them
// back shard by shard. Then one scan reads every row, as a whole save does.
//
//   bench_row_stores FOLDER [ROUNDS]
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "engine/base/path.h"
#include "engine/base/random.h"
#include "engine/table/disk_rows.h"

namespace psctl {
namespace {

constexpr size_t kRoundKeys = 1'000'000;
constexpr size_t kFetchKeys = 16 << 10;
constexpr size_t kRowBytes = 64;  // About those of the ctr accessor with dim = 8.

class RowStore {
 public:
  virtual ~RowStore() = default;

  // These two return how many rows they have found.
  virtual size_t Fetch(std::span<const uint64_t> keys) = 0;
  virtual size_t Scan() = 0;

  // REQUIRES: the keys are ascending, and all in that shard.
  virtual void Write(size_t shard, std::span<const uint64_t> keys) = 0;

 protected:
  const std::string row_ = std::string(kRowBytes, 'x');
};

class OwnStore final : public RowStore {
 public:
  OwnStore(const std::string& folder, const RowLayout& layout)
      : layout_(layout), rows_(*files_, folder, layout, 1 << 20) {}

  size_t Fetch(std::span<const uint64_t> keys) override {
    RowList found(layout_);
    PSCTL_CHECK(rows_.Find(keys, &found).ok());
    return found.size();
  }

  size_t Scan() override {
    size_t count = 0;
    for (size_t shard = 0; shard < kShards; ++shard) {
      RowList rows(layout_);
      PSCTL_CHECK(rows_.Read(rows_.RunsOf(shard), &rows).ok());
      count += rows.size();
    }
    return count;
  }

  void Write(size_t shard, std::span<const uint64_t> keys) override {
    RowList rows(layout_);
    for (const uint64_t key : keys) rows.Add(key, 0, row_.data(), nullptr, key);
    DiskRows::Runs runs = rows_.RunsOf(shard);
    auto run = rows_.Write(rows, rows.size());
    PSCTL_CHECK(run.ok());
    runs.push_back(*run);
    rows_.SetRuns(shard, std::move(runs));
    PSCTL_CHECK(rows_.Compact(shard).ok());
  }

 private:
  const std::unique_ptr<FileSystem> files_ = NewPosixFileSystem();
  const PackedLayout layout_;
  DiskRows rows_;
};

// It has no log and no compression, and filters as large as those of DiskRows. Both read through
// the page cache.
class RocksStore final : public RowStore {
 public:
  RocksStore(const std::string& folder, rocksdb::CompactionStyle style)
      : path_(JoinPath(folder, "rocksdb")) {
    rocksdb::BlockBasedTableOptions table;
    table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(12));
    table.no_block_cache = true;
    table.checksum = rocksdb::kXXH3;
    table.data_block_index_type = rocksdb::BlockBasedTableOptions::kDataBlockBinaryAndHash;
    options_.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
    options_.create_if_missing = options_.error_if_exists = true;
    options_.compression = rocksdb::kNoCompression;
    options_.compaction_style = style;
    options_.memtable_whole_key_filtering = true;
    options_.memtable_prefix_bloom_size_ratio = 0.02;
    rocksdb::DB* opened = nullptr;
    PSCTL_CHECK(rocksdb::DB::Open(options_, path_, &opened).ok());
    database_.reset(opened);
  }

  ~RocksStore() override {
    database_.reset();
    rocksdb::DestroyDB(path_, options_).PermitUncheckedError();
  }

  size_t Fetch(std::span<const uint64_t> keys) override {
    std::vector<Name> names(keys.size());
    std::ranges::transform(keys, names.begin(), NameOf);
    std::vector<rocksdb::Slice> slices(keys.size());
    std::ranges::transform(names, slices.begin(), SliceOf);
    std::vector<rocksdb::PinnableSlice> values(keys.size());
    std::vector<rocksdb::Status> found(keys.size());
    database_->MultiGet({}, database_->DefaultColumnFamily(), keys.size(), slices.data(),
                        values.data(), found.data());
    return std::ranges::count_if(found, &rocksdb::Status::ok);
  }

  size_t Scan() override {
    rocksdb::ReadOptions options;
    options.readahead_size = 1 << 20;
    const std::unique_ptr<rocksdb::Iterator> row(database_->NewIterator(options));
    size_t count = 0;
    for (row->SeekToFirst(); row->Valid(); row->Next()) ++count;
    return count;
  }

  void Write(size_t /*shard*/, std::span<const uint64_t> keys) override {
    rocksdb::WriteBatch batch;
    for (const uint64_t key : keys) PSCTL_CHECK(batch.Put(SliceOf(NameOf(key)), row_).ok());
    rocksdb::WriteOptions options;
    options.disableWAL = true;
    PSCTL_CHECK(database_->Write(options, &batch).ok());
  }

 private:
  // The shard and then the key, big-endian, so that a scan goes shard by shard.
  using Name = std::array<char, 10>;

  static Name NameOf(uint64_t key) {
    Name name;
    const uint16_t shard = __builtin_bswap16(static_cast<uint16_t>(ShardOf(key)));
    key = __builtin_bswap64(key);
    std::memcpy(name.data(), &shard, sizeof shard);
    std::memcpy(name.data() + sizeof shard, &key, sizeof key);
    return name;
  }
  static rocksdb::Slice SliceOf(const Name& name) { return {name.data(), name.size()}; }

  const std::string path_;
  rocksdb::Options options_;
  std::unique_ptr<rocksdb::DB> database_;
};

// Returns nanoseconds of the whole process, so that compactions in the background count too.
double ProcessorTime() { return 1e9 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void Measure(const char* name, size_t rounds, RowStore&& store) {
  Random random(1);
  uint64_t count = 0;
  double spent = 0;
  for (size_t round = 0; round < rounds; ++round) {
    const uint64_t stored = count;
    std::vector<uint64_t> keys(kRoundKeys);
    std::vector<std::vector<uint64_t>> shards(kShards);
    for (size_t i = 0; i < keys.size(); ++i) {
      keys[i] = Mix(i % 2 == 0 || stored == 0 ? count++ : random.Below(stored));
      shards[ShardOf(keys[i])].push_back(keys[i]);
    }
    for (std::vector<uint64_t>& shard : shards) {
      std::ranges::sort(shard);
      shard.erase(std::unique(shard.begin(), shard.end()), shard.end());
    }
    const double started = ProcessorTime();
    size_t found = 0;
    for (size_t first = 0; first < keys.size(); first += kFetchKeys) {
      found += store.Fetch({&keys[first], std::min(kFetchKeys, keys.size() - first)});
    }
    PSCTL_CHECK(found == kRoundKeys - (count - stored));
    for (size_t shard = 0; shard < kShards; ++shard) store.Write(shard, shards[shard]);
    spent += ProcessorTime() - started;
  }
  const double started = ProcessorTime();
  PSCTL_CHECK(store.Scan() == count);
  fmt::print("{:20}{:6.0f} ns to fetch and write back a key, {:4.0f} ns to scan one of {}\n", name,
             spent / static_cast<double>(rounds * kRoundKeys),
             (ProcessorTime() - started) / static_cast<double>(count), count);
}

}  // namespace
}  // namespace psctl

int main(int argc, char** argv) {
  const size_t rounds = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 20;
  if (argc < 2 || rounds == 0) {
    std::fputs("usage: bench_row_stores FOLDER [ROUNDS]\n", stderr);
    return 2;
  }
  psctl::RowLayout layout;
  layout.head_bytes = psctl::kRowBytes;
  psctl::Measure("psctl", rounds, psctl::OwnStore(argv[1], layout));
  psctl::Measure("RocksDB, leveled", rounds,
                 psctl::RocksStore(argv[1], rocksdb::kCompactionStyleLevel));
  psctl::Measure("RocksDB, universal", rounds,
                 psctl::RocksStore(argv[1], rocksdb::kCompactionStyleUniversal));
}
