// The interface of lib/psctl/modules/parquet.so, the only code that links Apache Arrow. The module
// and psctl are built together, so the interface may change freely.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/formats/typed_column.h"

namespace psctl {

// An open Parquet file. Not thread-safe. A read error is returned as the InputFile reported it. Any
// other failure is kBadData, and does not include the file name.
class ParquetFile {
 public:
  virtual ~ParquetFile() = default;

  virtual const std::vector<TypedColumn>& columns() const = 0;
  virtual const std::vector<uint64_t>& row_group_sizes() const = 0;

  // A hash of the file's size and row groups, to detect that the file has been replaced.
  virtual uint64_t Fingerprint() const = 0;

  // Starts reading `columns` at the start of a row group.
  // REQUIRES: `columns` is not empty, and every column in it is readable.
  virtual Status Start(size_t row_group, std::span<const size_t> columns) = 0;

  // Replaces `batch` with the next rows of the columns passed to Start, and returns the number of
  // rows, which is 0 only at the end of the row group. The values are valid until the next call.
  // REQUIRES: `batch` is as the last call left it, since it may hold dictionaries.
  virtual Result<size_t> ReadBatch(std::vector<ColumnValues>* batch) = 0;
};

struct ParquetModule {
  // `file` must offer ReadAt.
  Result<std::unique_ptr<ParquetFile>> (*open)(std::unique_ptr<InputFile> file, uint64_t bytes);
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::ParquetModule* PsctlParquetModule();
