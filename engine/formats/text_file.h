#pragma once

#include <memory>
#include <string>

#include "engine/base/file_system.h"

namespace psctl {

// Decoded text. Unlike other input files, it may return a short read before its end, so that the
// text before an error is delivered first. Only a read of 0 bytes means the end. Its kBadData
// errors include no file name or line.
class TextFile : public InputFile {
 public:
  // How many stored (possibly compressed) bytes have been decoded so far.
  virtual uint64_t stored_bytes_read() const = 0;
};

// Opens a file as UTF-8 text. Compression with gzip, zlib or zstd is detected from the first bytes.
// A byte order mark determines the encoding, and is dropped. Without one, `encoding` applies, and
// an empty `encoding` means UTF-8. Parquet and JSON, which are UTF-8 by definition, are never
// converted.
Result<std::unique_ptr<TextFile>> OpenText(std::unique_ptr<InputFile> stored,
                                           const std::string& name, const std::string& encoding);

// Whether a file is Parquet. `start` must be at least its first five bytes.
bool BeginsParquet(std::string_view start);

}  // namespace psctl
