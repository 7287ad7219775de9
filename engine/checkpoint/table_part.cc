#include "engine/checkpoint/table_part.h"

#include <algorithm>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

constexpr size_t kBlockBytes = 512 << 10;
constexpr uint8_t kHasTail = 1;

// A record's tag is its shard plus one of these.
constexpr uint32_t kRowsTag = 0;
constexpr uint32_t kDeletedTag = kShards;
constexpr uint32_t kUnpublishedDeletionsTag = 2 * kShards;
constexpr uint32_t kWholeTag = 3 * kShards;

// A record of rows has this header, then the keys, the heads, the tails that exist, and one byte of
// flags for each row.
struct BlockHeader {
  uint32_t rows;
  uint32_t tails;
};

PSCTL_VECTORIZED uint32_t CountTailFlags(std::span<const uint8_t> flags) {
  uint32_t count = 0;
  for (const uint8_t row_flags : flags) count += row_flags & kHasTail;
  return count;
}

PSCTL_VECTORIZED bool AreAllOfShard(std::span<const uint64_t> keys, size_t shard) {
  size_t differences = 0;
  for (const uint64_t key : keys) differences |= ShardOf(key) ^ shard;
  return differences == 0;
}

bool AddStoredBlock(std::string_view record, const RowLayout& layout, StoredShard* shard) {
  ArrayReader arrays(record);
  const auto header = arrays.Take<BlockHeader>(1);
  if (header.empty()) return false;
  const auto keys = arrays.Take<uint64_t>(header[0].rows);
  const auto heads = arrays.Take<char>(keys.size() * layout.head_stride());
  const auto tails = arrays.Take<char>(header[0].tails * layout.tail_stride());
  const auto flags = arrays.Take<uint8_t>(keys.size());
  if (!arrays.complete() || CountTailFlags(flags) != header[0].tails) return false;
  const size_t first = shard->keys.size();
  AppendAll(keys, &shard->keys);
  AppendAll(flags, &shard->flags);
  for (uint8_t& row_flags : std::span(shard->flags).subspan(first)) row_flags &= Row::kStoredFlags;
  shard->heads.resize(shard->keys.size());
  shard->tails.resize(shard->keys.size());
  const size_t head_stride = layout.head_stride();
  const size_t tail_stride = layout.tail_stride();
  char* head = const_cast<char*>(heads.data());
  for (void*& to : std::span(shard->heads).subspan(first)) {
    to = std::exchange(head, head + head_stride);
  }
  if (header[0].tails == 0) return true;
  char* tail = const_cast<char*>(tails.data());
  void** const to = &shard->tails[first];
  for (size_t i = 0; i < flags.size(); ++i) {
    const bool has_tail = (flags[i] & kHasTail) != 0;
    to[i] = has_tail ? tail : nullptr;
    tail += has_tail ? tail_stride : 0;
  }
  return true;
}

bool AddStoredKeys(std::string_view record, std::vector<uint64_t>* keys) {
  ArrayReader arrays(record);
  AppendAll(arrays.Take<uint64_t>(record.size() / sizeof(uint64_t)), keys);
  return arrays.complete();
}

}  // namespace

TablePartWriter::TablePartWriter(RecordWriter writer, const RowLayout& layout,
                                 bool has_earlier_layers)
    : writer_(std::move(writer)),
      layout_(&layout),
      has_earlier_layers_(has_earlier_layers),
      head_screen_(layout, false),
      tail_screen_(layout, true) {}

Result<TablePartWriter> TablePartWriter::Create(FileSystem& files, const std::string& path,
                                                const RowLayout& layout, bool has_earlier_layers) {
  PSCTL_ASSIGN(RecordWriter writer, RecordWriter::Create(files, path, kTableFile));
  return TablePartWriter(std::move(writer), layout, has_earlier_layers);
}

Status TablePartWriter::AddBlock(uint32_t tag, const psctl_rows& rows, const uint8_t* row_flags) {
  const auto count = std::count_if(rows.tails, rows.tails + rows.count,
                                   [](const void* tail) { return tail != nullptr; });
  const BlockHeader header = {static_cast<uint32_t>(rows.count), static_cast<uint32_t>(count)};
  const size_t head_stride = layout_->head_stride();
  const size_t tail_stride = layout_->tail_stride();
  record_.assign(AsBytes(std::span(&header, 1)));
  record_.append(AsBytes(std::span(rows.keys, rows.count)));
  const size_t heads_begin = record_.size();
  record_.resize(heads_begin + rows.count * (head_stride + 1) + header.tails * tail_stride);
  char* const heads = record_.data() + heads_begin;
  char* const tails = heads + rows.count * head_stride;
  char* const flags = tails + header.tails * tail_stride;
  const size_t head_bytes = layout_->head_bytes;
  const size_t tail_bytes = layout_->tail_bytes;
  char* tail = tails;
  for (size_t i = 0; i < rows.count; ++i) {
    CopyRow(heads + i * head_stride, rows.heads[i], head_bytes);
    flags[i] = static_cast<char>(row_flags[i]);
    if (rows.tails[i] == nullptr) continue;
    CopyRow(tail, rows.tails[i], tail_bytes);
    tail += tail_stride;
    flags[i] |= kHasTail;
  }
  if (!head_screen_.Passes({heads, tails}) || !tail_screen_.Passes({tails, flags})) {
    PSCTL_TRY(CheckFinite(*layout_, rows));
  }
  return writer_.Add(tag, record_);
}

Status TablePartWriter::AddKeys(uint32_t tag, std::span<const uint64_t> keys) {
  for (size_t first = 0; first < keys.size_bytes(); first += kBlockBytes) {
    PSCTL_TRY(writer_.Add(tag, AsBytes(keys).substr(first, kBlockBytes)));
  }
  return {};
}

Status TablePartWriter::Add(size_t number, const StoredShard& shard, uint64_t size) {
  PSCTL_CHECK(shard.whole || has_earlier_layers_);
  const auto tag = static_cast<uint32_t>(number);
  if (shard.whole && has_earlier_layers_) PSCTL_TRY(writer_.Add(kWholeTag + tag, {}));
  PSCTL_TRY(AddKeys(kDeletedTag + tag, shard.deleted));
  const size_t most =
      kBlockBytes / (sizeof(uint64_t) + layout_->head_stride() + layout_->tail_stride()) + 1;
  for (size_t first = 0; first < shard.keys.size(); first += most) {
    const psctl_rows block = MakeRows(std::min(most, shard.keys.size() - first), &shard.keys[first],
                                      &shard.heads[first], &shard.tails[first]);
    PSCTL_TRY(AddBlock(kRowsTag + tag, block, &shard.flags[first]));
  }
  counts_.set_rows(counts_.rows() + shard.keys.size());
  counts_.set_deletions(counts_.deletions() + shard.deleted.size());
  counts_.set_keys(counts_.keys() + size);
  return AddKeys(kUnpublishedDeletionsTag + tag, shard.unpublished_deletions);
}

Result<proto::StoredFile> TablePartWriter::Finish() {
  PSCTL_ASSIGN(proto::StoredFile file, Seal(writer_));
  file.MergeFrom(counts_);
  return file;
}

Result<FetchedLayer> FetchLayer(RecordReader& part, size_t shard, StoredShard::Buffers* spare) {
  FetchedLayer layer;
  layer.part = &part;
  while (!part.done() && part.tag() % kShards < shard) PSCTL_TRY(part.Skip());
  while (!part.done() && part.tag() % kShards == shard) {
    std::vector<uint64_t>& buffer = layer.buffers.emplace_back();
    if (!spare->empty()) {
      buffer = std::move(spare->back());
      spare->pop_back();
    }
    layer.whole = layer.whole || part.tag() == kWholeTag + shard;
    layer.records.push_back({part.tag(), part.place(), {}});
    PSCTL_ASSIGN(layer.records.back().payload, part.ReadUnverified(&buffer));
  }
  return layer;
}

Result<StoredShard> UnpackLayer(FetchedLayer layer, const RowLayout& layout, size_t shard) {
  const RecordReader& part = *layer.part;
  StoredShard stored;
  stored.whole = layer.whole;
  stored.records = std::move(layer.buffers);
  size_t most_rows = 0;
  for (const FetchedLayer::Record& record : layer.records) {
    most_rows += record.payload.size() / (sizeof(uint64_t) + layout.head_stride() + 1);
  }
  stored.keys.reserve(most_rows);
  stored.heads.reserve(most_rows);
  stored.tails.reserve(most_rows);
  stored.flags.reserve(most_rows);
  for (const auto& [tag, place, record] : layer.records) {
    PSCTL_TRY(part.Verify(tag, place, record));
    const size_t kind = tag - shard;
    const bool sound = (kind == kRowsTag && AddStoredBlock(record, layout, &stored)) ||
                       (kind == kDeletedTag && AddStoredKeys(record, &stored.deleted)) ||
                       (kind == kUnpublishedDeletionsTag &&
                        AddStoredKeys(record, &stored.unpublished_deletions)) ||
                       kind == kWholeTag;
    if (!sound) return part.Damaged("a block of rows has the wrong size");
  }
  if (!AreAllOfShard(stored.keys, shard)) return part.Damaged("a row is out of place");
  return stored;
}

}  // namespace psctl
