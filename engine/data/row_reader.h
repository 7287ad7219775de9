#pragma once

#include <memory>
#include <string>

#include "engine/data/line_reader.h"
#include "engine/data/row_builder.h"
#include "engine/data/rows.h"

namespace psctl {

// Streams the rows of one file. There is one implementation for each family of formats.
class RowReader {
 public:
  // `job` and `builder` must outlive the reader.
  static Result<std::unique_ptr<RowReader>> Open(FileSystem& files, const std::string& path,
                                                 const Job& job, const RowBuilder& builder);

  virtual ~RowReader() = default;

  // Adds the next row to `rows`; false at the end of the file. A failure names the file and line,
  // and leaves `rows` fit only for Clear.
  virtual Result<bool> Next(Rows* rows) = 0;

  // Where reading has got to. REQUIRES: Next has been called.
  virtual LineMark mark() const = 0;

  // About how much of the file, as it is stored, lies before the next row.
  virtual uint64_t stored_bytes_read() const = 0;

  // Goes on after an earlier reader's mark. REQUIRES: Next has not been called.
  virtual Status Resume(const LineMark& mark) = 0;
};

}  // namespace psctl
