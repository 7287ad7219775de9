#pragma once

#include "engine/job/job.h"
#include "engine/saved_model/shard_rows.h"

namespace psctl {

// The numbers are stored; never change one.
enum class Vectors { kFp32 = 0, kFp16 = 1, kInt8 = 2 };
const std::vector<std::string>& VectorsNames();

// How a model stores a pulled row. Counts and the scalar stay floats, and the vector is packed into
// the four-byte words that follow. A row of zero bytes is a row of zeros.
class RowCodec {
 public:
  RowCodec(const TableSpec& table, Vectors vectors);

  // The width of a row before and after encoding, in four-byte words.
  size_t pulled_width() const { return plain_ + dim_; }
  size_t stored_width() const { return stored_width_; }

  // Encodes the rows in place. Fails if a value is too large for the format.
  Status Encode(ShardRows* rows) const;
  // Decodes the rows in place.
  void Decode(ShardRows* rows) const;

  void DecodeRow(const float* stored, float* pulled) const;

 private:
  size_t plain_;
  size_t dim_;
  Vectors vectors_;
  size_t stored_width_;
};

}  // namespace psctl
