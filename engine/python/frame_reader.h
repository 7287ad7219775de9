#pragma once

#include "engine/formats/arrow_abi.h"
#include "engine/formats/typed_rows.h"

namespace psctl {

// Reads the rows of a data frame from an Arrow stream, as those of a Parquet file with the same
// columns would be read. Not thread-safe.
class FrameReader {
 public:
  // `stream` and `builder` must outlive the reader, which does not release the stream.
  FrameReader(ArrowArrayStream& stream, const RowBuilder& builder)
      : stream_(stream), rows_(builder, "") {}

  // Finds the job's columns. Call it once, before Next.
  Status Open();

  // Adds the next row to `rows`; false at the end. A failure names the row.
  Result<bool> Next(Rows* rows);

  // How many rows Next can add without a call to the stream.
  size_t rows_in_hand() const {
    return ended_ ? 0 : chunk_->length - converted_ + batch_rows_ - next_in_batch_;
  }

  // The last row that was read, for messages.
  std::string Place() const { return PlaceOf(rows_read_); }

 private:
  static std::string PlaceOf(uint64_t row) { return fmt::format("frame: row {}", row); }

  void AddColumns(const ArrowSchema& type, const std::string& name, std::vector<size_t> fields,
                  int lists);
  Status StreamStatus(int error);
  Result<bool> ReadBatch();

  ArrowArrayStream& stream_;
  TypedRows rows_;
  ArrowOwner<ArrowSchema> schema_;
  std::vector<TypedColumn> columns_;
  std::vector<std::vector<size_t>> fields_;  // For each column, as for ReadArrowValues.

  // A producer's chunk may be the whole frame, so it is converted a batch at a time.
  ArrowOwner<ArrowArray> chunk_;
  int64_t converted_ = 0;  // The rows of chunk_ up to the end of batch_.
  std::vector<ColumnValues> batch_;
  int64_t batch_rows_ = 0;
  int64_t next_in_batch_ = 0;
  uint64_t rows_read_ = 0;
  bool ended_ = false;
};

}  // namespace psctl
