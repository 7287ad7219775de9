// The readers of the formats that are lines of text, for RowReader::Open.
#pragma once

#include "engine/formats/row_reader.h"

namespace psctl {

class TextRowReader : public RowReader {
 public:
  std::string Place() const final { return lines_.Place(lines_.number()); }
  uint64_t stored_bytes_read() const final { return lines_.stored_bytes_read(); }

 protected:
  explicit TextRowReader(LineReader lines) : lines_(std::move(lines)) {}

  // Moves to the next line, unless the current line has been put back.
  Result<bool> NextLine() { return std::exchange(put_back_, false) ? true : lines_.Next(); }
  void PutLineBack() { put_back_ = true; }
  LineReader& lines() { return lines_; }

  // The methods below let a BlockReader parse the rows on other threads.

  // Whether the rows from here on can be parsed without knowing the rows between. Once this is
  // true, it must stay so.
  virtual bool CanFork() const { return false; }

  // Returns a reader that parses an excerpt of later lines as this one would, but logs nothing. So
  // this one must log the same whether it parses or skips a row. REQUIRES: CanFork()
  virtual std::unique_ptr<TextRowReader> Fork(LineReader /*excerpt*/) const { return nullptr; }

  // A quick test. True means that Read would take this line, and no other, as a good or bad row,
  // or else would fail for good.
  virtual bool IsWholeRow(std::string_view /*line*/) const { return false; }

  // As for RowBuilder::Add. They are the one exception to CanFork: a BlockReader compares those of
  // its forks. Skipping a row must not use them.
  virtual std::span<char> decimal_marks() { return {}; }

 private:
  friend class BlockReader;

  LineMark line_mark() const final { return lines_.mark(); }

  Status MoveTo(const LineMark& mark) final {
    if (mark.number < lines_.number()) return {};
    put_back_ = false;
    return lines_.MoveTo(mark);
  }

  LineReader lines_;
  bool put_back_ = false;
};

// Fails with kBadRow, suggesting data.encoding, if `value` is not UTF-8. Such a value could never
// match a value in a prediction request.
Status CheckUtf8(const std::string& column, std::string_view value);

// Whether to read a table that begins with `start` as JSON. The text decides only if data.format is
// auto.
bool BeginsJson(const DataSpec& data, std::string_view start);

Result<std::unique_ptr<RowReader>> NewDelimitedReader(LineReader lines, const RowBuilder& builder,
                                                      Logger* logger);
std::unique_ptr<RowReader> NewJsonLinesReader(LineReader lines, const RowBuilder& builder,
                                              Logger* logger);
std::unique_ptr<RowReader> NewTokenReader(LineReader lines, const RowBuilder& builder,
                                          Logger* logger);

// Returns the columns of the first objects in a JSON Lines file, in order of first appearance.
Result<std::vector<std::string>> ListJsonColumns(LineReader& lines);

}  // namespace psctl
