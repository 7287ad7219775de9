#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/base/status.h"

namespace psctl {

// A list as Python, NumPy or JSON writes it into a cell: [1, 2], ['a' 'b'] or ["a", null].
class ListCell {
 public:
  // A quick test that rules out most cells.
  static bool MayBe(std::string_view cell) {
    return cell.size() >= 2 && (cell.front() == '[' || cell.front() == '(' || cell.front() == '{');
  }

  // Parses the cell into items(). Returns false if it is not a list; "[deleted]" is not, for
  // example. A non-empty `separator` means that the feature is known to hold lists, so round or
  // curly brackets are accepted too, and so are unquoted words between separators, except in round
  // brackets. Numbers are rewritten with `decimal` as their decimal mark. Fails with kBadRow if the
  // list was printed abridged, with "...".
  Result<bool> Parse(std::string_view cell, std::string_view separator, char decimal);

  // A missing item is empty. The items are valid until the next Parse, and only while the cell is.
  const std::vector<std::string_view>& items() const { return items_; }

 private:
  bool ParseLiterals(std::string_view rest, char decimal);
  bool TakeString(std::string_view* rest);
  bool TakeWord(std::string_view* rest, char decimal);

  std::vector<std::string_view> items_;
  std::string texts_;  // Reserved in advance, so that appending never invalidates items_.
  bool abridged_ = false;
};

}  // namespace psctl
