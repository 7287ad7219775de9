#pragma once

#include "engine/formats/parquet_module.h"
#include "engine/formats/row_reader.h"

namespace psctl {

// In each function here, `lines` is the result of OpenLines for the path, and must not have been
// read.

// Whether to read the file as Parquet. Also true if only its name or data.format says so, so that
// it is then rejected as a damaged Parquet file.
bool HoldsParquet(const DataSpec& data, const LineReader& lines);

Result<std::unique_ptr<RowReader>> NewParquetReader(const ReaderEnv& env, const std::string& path,
                                                    LineReader& lines, const RowBuilder& builder);

Result<std::vector<TypedColumn>> ListParquetColumns(const ReaderEnv& env, const DataSpec& data,
                                                    const std::string& path, LineReader& lines);

}  // namespace psctl
