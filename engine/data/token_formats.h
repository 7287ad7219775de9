// The formats in which a row is a list of tokens that say which column they belong to.
// man/psctl-data.7.md gives their syntax, and the names of their columns.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/data/cell_values.h"

namespace psctl {

// The tokens of one line, by wanted column. The others are dropped.
class TokenSink {
 public:
  // `columns` must outlive the sink.
  explicit TokenSink(const std::vector<std::string>& columns);

  void Clear();

  void Add(std::string_view column, const Token& token) {
    const auto found = positions_.find(column);
    if (found != positions_.end()) tokens_[found->second].push_back(token);
  }

  // In formats with values, an id is in its own column, and in the column "features". There it
  // gets `prefix` and "^" before it, if that is not empty.
  void AddFeature(std::string_view column, std::string_view prefix, const Token& token);

  const std::vector<std::vector<Token>>& tokens() const { return tokens_; }

  // How many of the wanted columns have a token.
  size_t CountFound() const;

 private:
  std::unordered_map<std::string_view, size_t> positions_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<Token>* all_features_ = nullptr;
  std::deque<std::string> joined_;  // The first joined_count_ hold texts of this line's tokens.
  size_t joined_count_ = 0;
};

// Splits a line into a cleared sink, whose tokens may point into the line. Returns false if it is
// blank or a comment. A failure is kBadRow. `slots` is data.columns.
Result<bool> ParseTokens(DataSpec::Format format, const std::vector<std::string>& slots,
                         std::string_view line, TokenSink* sink);

}  // namespace psctl
