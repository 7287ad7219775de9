#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/base/logger.h"
#include "engine/features/row_builder.h"
#include "engine/features/rows.h"
#include "engine/formats/line_reader.h"
#include "engine/formats/reader_status.h"

namespace psctl {

// The services that a reader uses.
struct ReaderEnv {
  FileSystem& files;
  Logger* logger = nullptr;  // For warnings about input that is valid but suspicious.
  std::function<bool()> cancelled = nullptr;
  ReaderStatus* status = nullptr;
  std::string modules = {};  // The folder of psctl's modules, one of which reads Parquet.

  // Whether `cancelled` also ends a wait for a pipe or for standard input. That costs a thread, and
  // is needed where a read may be made for rows that then turn out not to be wanted.
  bool cancels_reads = false;
};

// A reader's position in its file.
struct RowMark {
  bool operator==(const RowMark&) const = default;

  // For Parquet, line.number equals `rows`, line.offset is the row group, and line.hash is the
  // file's fingerprint.
  LineMark line;
  uint64_t rows = 0;  // The rows before this position, including bad and skipped rows.
};

// Opens a data file as lines. They come from the file itself, from standard input, or from the
// output of data.command.
Result<LineReader> OpenLines(const ReaderEnv& env, const DataSpec& data, const std::string& path);

// Streams the rows of one file. There is one implementation for each family of formats.
class RowReader {
 public:
  // `builder` must outlive the reader.
  static Result<std::unique_ptr<RowReader>> Open(const ReaderEnv& env, const std::string& path,
                                                 const RowBuilder& builder);

  virtual ~RowReader() = default;

  // Makes Next skip each row for which `wanted` returns false. Rows are numbered from 0 in the
  // file.
  void Select(std::function<bool(uint64_t row)> wanted) { wanted_ = std::move(wanted); }

  // Adds the next row to `rows`; false at the end of the file. A failure names the file and the
  // line or row, and leaves `rows` as it was. After kBadRow, the next row may be read.
  Result<bool> Next(Rows* rows);

  // REQUIRES: Next has been called.
  RowMark mark() const { return {line_mark(), rows_read_}; }

  // The file and the last line or row that was read, for messages.
  virtual std::string Place() const = 0;

  // Estimates how many stored (possibly compressed) bytes precede the next row.
  virtual uint64_t stored_bytes_read() const = 0;

  // Whether the file states how many rows it has. If so, stored_bytes_read() is in exact proportion
  // to the rows that have been read.
  virtual bool StatesRowCount() const { return false; }

  // Continues after a mark from an earlier reader of the file. REQUIRES: Next has not been called.
  Status Resume(const RowMark& mark);

  // A part is a section of a file that can be read independently. A Parquet file that is read in
  // place has a part for each row group; any other file is a single part.
  virtual size_t CountParts() const { return 1; }
  virtual size_t part() const { return 0; }

  // Seeks to the start of `part`, unless the reader is already in it, and makes Next stop at its
  // end.
  // REQUIRES: this->part() <= part < CountParts()
  virtual void ReadOnlyPart(size_t /*part*/) {}

 protected:
  // Like Next, but ignores Select. If `rows` is null, the row is skipped.
  virtual Result<bool> Read(Rows* rows) = 0;

  virtual LineMark line_mark() const = 0;
  virtual Status MoveTo(const LineMark& mark) = 0;

  uint64_t rows_read() const { return rows_read_; }
  void set_rows_read(uint64_t rows) { rows_read_ = rows; }

 private:
  friend class BlockReader;

  std::function<bool(uint64_t row)> wanted_;
  uint64_t rows_read_ = 0;
};

// Whether a file may have several parts. This is cheaper than opening a reader.
Result<bool> MayHaveParts(const ReaderEnv& env, const DataSpec& data, const std::string& path);

}  // namespace psctl
