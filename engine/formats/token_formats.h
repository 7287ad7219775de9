// The formats in which a row is a list of tokens that say which column they belong to.
// man/psctl-data.7.md gives their syntax, and the names of their columns.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/features/cell_values.h"

namespace psctl {

// Collects the tokens of one line, by column. Tokens of unwanted columns are dropped.
class TokenSink {
 public:
  // `columns` must outlive the sink.
  explicit TokenSink(const std::vector<std::string>& columns);

  void Clear();

  void Add(std::string_view column, const Token& token) {
    const auto found = positions_.find(column);
    if (found != positions_.end()) tokens_[found->second].push_back(token);
  }

  // Adds an id from a format with values both to its own column and to the column "features". In
  // "features", the id becomes "prefix^id" if `prefix` is not empty.
  void AddFeature(std::string_view column, std::string_view prefix, const Token& token);

  // Adds one of the numbers that precede the first "|" in Vowpal Wabbit's format.
  void AddHead(std::string_view column, std::string_view text);

  // Whether an initial prediction has been dropped from any line, because that column is not
  // wanted.
  bool dropped_initial() const { return dropped_initial_; }

  // Returns a copy of `text` that lasts until Clear.
  std::string& Keep(std::string_view text);

  const std::vector<std::vector<Token>>& tokens() const { return tokens_; }

  // How many of the wanted columns have a token.
  size_t CountFound() const;

 private:
  std::unordered_map<std::string_view, size_t> positions_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<Token>* all_features_ = nullptr;
  std::deque<std::string> kept_;  // The first kept_count_ hold texts of this line's tokens.
  size_t kept_count_ = 0;
  bool dropped_initial_ = false;
};

// Splits a line into `sink`, which must have been cleared. The tokens may point into the line.
// Returns false if the line is blank or a comment. Failures are kBadRow.
Result<bool> ParseTokens(const DataSpec& data, std::string_view line, TokenSink* sink);

// Reads one word of a column, as a request gives it: an id, or in the formats with values, also
// "id:value". A failure is kBadRow.
Result<Token> ParseColumnWord(const DataSpec& data, std::string_view word);

}  // namespace psctl
