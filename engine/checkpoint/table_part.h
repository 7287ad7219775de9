// One file of a table in a checkpoint: one server's part of one layer. man/psctl-formats.5.md gives
// the layout.
#pragma once

#include <string>

#include "engine/checkpoint/stored_files.h"
#include "engine/checkpoint/stored_shard.h"
#include "engine/plugin/finite.h"

namespace psctl {

inline constexpr FileType kTableFile = {"PSCTLROW", 2, "checkpoint table"};

class TablePartWriter {
 public:
  // `layout` must outlive the writer. Without `has_earlier_layers`, every shard must be whole.
  static Result<TablePartWriter> Create(FileSystem& files, const std::string& path,
                                        const RowLayout& layout, bool has_earlier_layers);

  // Adds a shard that has `size` rows with all its layers. Fails with kDiverged if a value is not
  // finite. REQUIRES: shards come in ascending order.
  Status Add(size_t number, const StoredShard& shard, uint64_t size);

  Result<proto::StoredFile> Finish();

 private:
  TablePartWriter(RecordWriter writer, const RowLayout& layout, bool has_earlier_layers);
  Status AddBlock(uint32_t tag, const psctl_rows& rows, const uint8_t* row_flags);
  Status AddKeys(uint32_t tag, std::span<const uint64_t> keys);

  RecordWriter writer_;
  const RowLayout* layout_;
  bool has_earlier_layers_;
  FastFiniteCheck head_screen_;
  FastFiniteCheck tail_screen_;
  std::string record_;
  proto::StoredFile counts_;
};

// One shard's records in one file, as they were read. They have not been verified.
struct FetchedLayer {
  struct Record {
    uint32_t tag;
    RecordReader::Place place;
    std::string_view payload;  // In one of the buffers.
  };

  const RecordReader* part = nullptr;
  std::vector<Record> records;
  StoredShard::Buffers buffers;
  bool whole = false;  // As in StoredShard.
};

// Reads the records of one shard, and skips those of earlier shards. It takes buffers from `spare`
// while there are any, since fresh memory is slow to fill. `part` must outlive the result.
Result<FetchedLayer> FetchLayer(RecordReader& part, size_t shard, StoredShard::Buffers* spare);

// Verifies a layer's records, and finds their rows. It needs no plugin, and may run while another
// thread goes on reading the file.
Result<StoredShard> UnpackLayer(FetchedLayer layer, const RowLayout& layout, size_t shard);

}  // namespace psctl
