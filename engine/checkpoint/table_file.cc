#include "engine/checkpoint/table_file.h"

#include <algorithm>
#include <future>

#include "engine/base/cpu.h"
#include "engine/base/path.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/plugin/finite.h"

namespace psctl {
namespace {

constexpr size_t kBlockBytes = 512 << 10;
constexpr size_t kBlocksAhead = 16;
constexpr uint8_t kHasTail = 1;

// A record has this header, then the keys, the heads, the tails that exist, and one byte of flags
// for each row.
struct BlockHeader {
  uint32_t rows;
  uint32_t tails;
};

class BlockEncoder {
 public:
  explicit BlockEncoder(const RowLayout& layout)
      : layout_(layout), head_screen_(layout, false), tail_screen_(layout, true) {}

  // The result is valid until the next call.
  Result<std::string_view> Encode(const psctl_rows& rows) {
    constexpr size_t kRowsAhead = 24;
    const auto count = std::count_if(rows.tails, rows.tails + rows.count,
                                     [](const void* tail) { return tail != nullptr; });
    const BlockHeader header = {static_cast<uint32_t>(rows.count), static_cast<uint32_t>(count)};
    const size_t head_stride = layout_.head_stride();
    const size_t tail_stride = layout_.tail_stride();
    record_.assign(AsBytes(std::span(&header, 1)));
    record_.append(AsBytes(std::span(rows.keys, rows.count)));
    const size_t heads_begin = record_.size();
    record_.resize(heads_begin + rows.count * (head_stride + 1) + header.tails * tail_stride);
    char* const heads = record_.data() + heads_begin;
    char* const tails = heads + rows.count * head_stride;
    char* const flags = tails + header.tails * tail_stride;
    const size_t head_bytes = layout_.head_bytes;
    const size_t tail_bytes = layout_.tail_bytes;
    char* tail = tails;
    for (size_t i = 0; i < rows.count; ++i) {
      const size_t later = std::min(i + kRowsAhead, rows.count - 1);
      if (rows.tails[later] != nullptr) Prefetch(rows.tails[later], tail_bytes);
      CopyRow(heads + i * head_stride, rows.heads[i], head_bytes);
      if (rows.tails[i] == nullptr) continue;
      CopyRow(tail, rows.tails[i], tail_bytes);
      tail += tail_stride;
      flags[i] = kHasTail;
    }
    if (!head_screen_.Passes({heads, tails}) || !tail_screen_.Passes({tails, flags})) {
      PSCTL_TRY(CheckFinite(layout_, rows));
    }
    return std::string_view(record_);
  }

 private:
  const RowLayout& layout_;
  const FastFiniteCheck head_screen_;
  const FastFiniteCheck tail_screen_;
  std::string record_;
};

}  // namespace

Result<proto::StoredFile> SaveTable(FileSystem& files, const std::string& path, SparseTable& table,
                                    Partition partition) {
  const RowLayout& layout = table.layout();
  const size_t row_bytes = sizeof(uint64_t) + layout.head_stride() + layout.tail_stride();
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kTableFile));
  BlockEncoder encoder(layout);
  uint64_t keys = 0;
  PSCTL_TRY(table.ForEachBlock(kBlockBytes / row_bytes + 1,
                               [&](size_t shard, const psctl_rows& rows) -> Status {
                                 if (!partition.OwnsShard(shard)) return {};
                                 keys += rows.count;
                                 PSCTL_ASSIGN(const std::string_view record, encoder.Encode(rows));
                                 return writer.Add(static_cast<uint32_t>(shard), record);
                               }));
  return Seal(writer, keys);
}

Result<TableReader> TableReader::Open(FileSystem& files, const std::string& directory,
                                      const proto::StoredTable& stored) {
  TableReader reader;
  reader.layout_ = StoredLayout(stored);
  for (const proto::StoredFile& file : stored.parts()) {
    const std::string path =
        JoinPath(directory, TableFileName(stored.name(), reader.parts_.size()));
    PSCTL_ASSIGN(RecordReader part, RecordReader::Open(files, path, kTableFile, SealOf(file)));
    reader.parts_.push_back(std::move(part));
  }
  return reader;
}

Result<bool> TableReader::ReadBlock(size_t shard, Block* block) {
  RecordReader& part = parts_[Partition::OwnerOfShard(shard, parts_.size())];
  while (!part.done() && part.tag() < shard) PSCTL_TRY(part.Skip());
  if (part.done() || part.tag() != shard) return false;
  PSCTL_ASSIGN(const std::string_view record, part.Read(&block->record));
  ArrayReader arrays(record);
  const auto header = arrays.Take<BlockHeader>(1);
  if (header.empty()) return part.Damaged("a block of rows is empty");
  const auto keys = arrays.Take<uint64_t>(header[0].rows);
  const auto heads = arrays.Take<char>(keys.size() * layout_.head_stride());
  const auto tails = arrays.Take<char>(header[0].tails * layout_.tail_stride());
  const auto flags = arrays.Take<uint8_t>(keys.size());
  if (!arrays.complete() || std::count(flags.begin(), flags.end(), kHasTail) != header[0].tails) {
    return part.Damaged("a block of rows has the wrong size");
  }
  block->heads.resize(keys.size());
  block->tails.resize(keys.size());
  char* tail = const_cast<char*>(tails.data());
  for (size_t i = 0; i < keys.size(); ++i) {
    block->heads[i] = const_cast<char*>(heads.data()) + i * layout_.head_stride();
    block->tails[i] =
        flags[i] == kHasTail ? std::exchange(tail, tail + layout_.tail_stride()) : nullptr;
  }
  block->rows = MakeRows(keys.size(), keys.data(), block->heads.data(), block->tails.data());
  return true;
}

Status TableReader::ReadShard(size_t shard, const std::function<Status(const psctl_rows&)>& visit) {
  while (true) {
    PSCTL_ASSIGN(const bool found, ReadBlock(shard, &block_));
    if (!found) return {};
    PSCTL_TRY(visit(block_.rows));
  }
}

Status TableReader::ReadShare(Partition partition,
                              const std::function<Status(const psctl_rows&)>& visit) {
  size_t shard = 0;
  const auto fill = [&](std::span<Block> blocks) -> Result<std::span<Block>> {
    size_t count = 0;
    while (shard < kShards && count < blocks.size()) {
      bool found = false;
      if (partition.OwnsShard(shard)) {
        PSCTL_ASSIGN(found, ReadBlock(shard, &blocks[count]));
      }
      ++(found ? count : shard);
    }
    return blocks.first(count);
  };
  std::vector<Block> shown(kBlocksAhead);
  std::vector<Block> ahead(kBlocksAhead);
  PSCTL_ASSIGN(std::span<Block> blocks, fill(shown));
  while (!blocks.empty()) {
    // On an early return, the future's destructor waits for the read.
    auto next = std::async(std::launch::async, fill, std::span(ahead));
    for (const Block& block : blocks) PSCTL_TRY(visit(block.rows));
    PSCTL_ASSIGN(blocks, next.get());
    shown.swap(ahead);
  }
  return Finish();
}

Status TableReader::Finish() {
  for (RecordReader& part : parts_) {
    while (!part.done()) PSCTL_TRY(part.Skip());
  }
  return {};
}

Status RestoreRows(const proto::StoredTable& stored, const psctl_rows& rows, SparseTable* table) {
  const uint32_t version = stored.accessor().layout_version();
  if (version == table->accessor().choice().plugin->layout_version()) {
    return table->Restore(rows);
  }
  return table->Upgrade({rows.keys, rows.count},
                        {sizeof(psctl_old_rows), version, stored.head_bytes(), stored.tail_bytes(),
                         rows.heads, rows.tails});
}

Status LoadTable(FileSystem& files, const std::string& directory, const proto::StoredTable& stored,
                 Partition partition, SparseTable* table) {
  PSCTL_ASSIGN(TableReader reader, TableReader::Open(files, directory, stored));
  const size_t mean_rows = SumOf(stored.parts()).rows() / kShards;
  return reader.ReadShare(partition, [&](const psctl_rows& rows) {
    if (rows.count > 0) table->Expect(ShardOf(rows.keys[0]), mean_rows);
    return RestoreRows(stored, rows, table);
  });
}

}  // namespace psctl
