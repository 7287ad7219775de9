#include "engine/data/token_formats.h"

#include <algorithm>
#include <cmath>

#include "engine/base/text.h"

namespace psctl {
namespace {

using Format = DataSpec::Format;

bool IsSpace(char c) { return c == ' ' || c == '\t'; }

// Takes the next word from the front of `text`; empty at its end.
std::string_view TakeWord(std::string_view* text) {
  const auto begin = std::find_if_not(text->begin(), text->end(), IsSpace);
  const auto end = std::find_if(begin, text->end(), IsSpace);
  *text = {end, text->end()};
  return {begin, end};
}

// "a:b" as its two sides, which have no further colon on the left and are not empty.
bool CutAtColon(std::string_view word, std::string_view* left, std::string_view* right) {
  const size_t colon = word.find(':');
  if (colon == kNowhere) return false;
  *left = word.substr(0, colon);
  *right = word.substr(colon + 1);
  return !left->empty() && !right->empty();
}

Status NotA(std::string_view form, std::string_view word) {
  return BadRow("{} is not of the form {}", Quote(word), form);
}

Status ParseValue(std::string_view text, std::string_view word, double* value) {
  if (ParseNumber(text, '.', value)) return {};
  return BadRow("the value of {} is not a finite number within {} of zero", Quote(word),
                CellValues::kMaxMagnitude);
}

Status ParsePaddle(Format format, std::string_view line, TokenSink* sink) {
  const size_t tab = line.find('\t');
  if (tab != kNowhere && line.substr(0, tab).find_first_of(": ") == kNowhere) {
    sink->Add("id", {line.substr(0, tab), {}});
    line.remove_prefix(tab);
  }
  for (std::string_view word, slot, id; !(word = TakeWord(&line)).empty();) {
    if (!CutAtColon(word, &slot, &id)) {
      return NotA(format == Format::kSlotId ? "slot:id" : "id:slot", word);
    }
    if (format == Format::kIdSlot) std::swap(slot, id);
    sink->Add(slot, {id, {}});
  }
  return {};
}

Status ParseMultiSlot(const std::vector<std::string>& slots, std::string_view line,
                      TokenSink* sink) {
  for (const std::string& slot : slots) {
    const std::string_view word = TakeWord(&line);
    if (word.empty()) return BadRow("the line ends before slot {} of data.columns", Quote(slot));
    const std::optional<uint64_t> count = ParseUnsigned(word);
    if (!count) {
      return BadRow("slot {} begins with {}, which is not a count", Quote(slot), Quote(word));
    }
    for (uint64_t i = 0; i < *count; ++i) {
      const std::string_view value = TakeWord(&line);
      if (value.empty()) return BadRow("slot {} has {} of its {} values", Quote(slot), i, *count);
      sink->Add(slot, {value, {}});
    }
  }
  if (TakeWord(&line).empty()) return {};
  return BadRow("the line goes on after the {} slots of data.columns", slots.size());
}

// libsvm and libffm.
Status ParseIndexed(Format format, std::string_view line, TokenSink* sink) {
  std::string_view word = TakeWord(&line);
  if (word.find(':') == kNowhere) {
    sink->Add("label", {word, {}});
    word = TakeWord(&line);
  }
  for (; !word.empty() && word[0] != '#'; word = TakeWord(&line)) {
    std::string_view column;
    std::string_view rest;
    const bool cut = CutAtColon(word, &column, &rest);
    std::string_view id = column;
    if (cut && column == "qid") {
      sink->Add(column, {rest, {}});
      continue;
    }
    if (!cut ||
        (format == Format::kLibffm ? !CutAtColon(rest, &id, &rest) : rest.find(':') != kNowhere)) {
      return NotA(format == Format::kLibffm ? "field:index:value" : "index:value", word);
    }
    double value = 0;
    PSCTL_TRY(ParseValue(rest, word, &value));
    sink->AddFeature(column, "", {id, value});
  }
  return {};
}

// "[label [importance]] [tag]": a tag begins with an apostrophe, or touches the first bar.
Status ParseVwHead(std::string_view head, TokenSink* sink) {
  const size_t last = head.find_last_of(" \t") + 1;
  std::string_view tag = head.substr(last);
  // Vowpal Wabbit itself would take a lone "1|" as a tag, but whoever wrote it meant a label.
  if (double number = 0; last == 0 && ParseNumber(tag, '.', &number)) tag = {};
  head.remove_suffix(tag.size());
  size_t numbers = 0;
  for (std::string_view word; !(word = TakeWord(&head)).empty();) {
    if (word[0] == '\'' && tag.empty()) {
      tag = word;
    } else if (++numbers > 2) {
      return BadRow(
          "{} follows the label and the importance; an initial prediction is not supported",
          Quote(word));
    } else {
      sink->Add(numbers == 1 ? "label" : "weight", {word, {}});
    }
  }
  if (!tag.empty()) sink->Add("tag", {tag.substr(tag[0] == '\'' ? 1 : 0), {}});
  return {};
}

// "name" or "name:value". Only a namespace may have no name.
Status ParseVwWord(std::string_view word, std::string_view* name, double* value) {
  const size_t colon = word.find(':');
  *name = word.substr(0, colon);
  *value = 1;
  return colon == kNowhere ? Status() : ParseValue(word.substr(colon + 1), word, value);
}

Status ParseVwNamespace(std::string_view text, TokenSink* sink) {
  std::string_view space;
  double scale = 1;
  if (!text.empty() && !IsSpace(text[0])) PSCTL_TRY(ParseVwWord(TakeWord(&text), &space, &scale));
  // A namespace must not pass for one of the columns before the bar.
  const bool reserved = space == "label" || space == "weight" || space == "tag";
  const std::string_view column = reserved ? "" : space.empty() ? ":default" : space;
  for (std::string_view word, name; !(word = TakeWord(&text)).empty();) {
    double value = 1;
    PSCTL_TRY(ParseVwWord(word, &name, &value));
    if (name.empty()) return NotA("name or name:value", word);
    if (std::abs(value * scale) > CellValues::kMaxMagnitude) {
      return BadRow("the value of {} is too large once scaled", Quote(word));
    }
    sink->AddFeature(column, space, {name, value * scale});
  }
  return {};
}

Status ParseVw(std::string_view line, TokenSink* sink) {
  size_t bar = line.find('|');
  if (bar == kNowhere) return BadRow("no \"|\" begins the features");
  PSCTL_TRY(ParseVwHead(line.substr(0, bar), sink));
  while (bar != kNowhere) {
    line.remove_prefix(bar + 1);
    bar = line.find('|');
    PSCTL_TRY(ParseVwNamespace(line.substr(0, bar), sink));
  }
  return {};
}

}  // namespace

TokenSink::TokenSink(const std::vector<std::string>& columns) : tokens_(columns.size()) {
  for (size_t i = 0; i < columns.size(); ++i) {
    positions_[columns[i]] = i;
    if (columns[i] == "features") all_features_ = &tokens_[i];
  }
}

void TokenSink::Clear() {
  for (std::vector<Token>& column : tokens_) column.clear();
  joined_count_ = 0;
}

size_t TokenSink::CountFound() const {
  return std::count_if(tokens_.begin(), tokens_.end(),
                       [](const std::vector<Token>& column) { return !column.empty(); });
}

void TokenSink::AddFeature(std::string_view column, std::string_view prefix, const Token& token) {
  if (column != "features") Add(column, token);
  if (all_features_ == nullptr) return;
  all_features_->push_back(token);
  if (prefix.empty()) return;
  if (joined_count_ == joined_.size()) joined_.emplace_back();
  // A long name, repeated for each id, could otherwise take far more memory than the line.
  constexpr size_t kMaxPrefixBytes = 64;
  all_features_->back().text = joined_[joined_count_++]
                                   .assign(prefix.substr(0, kMaxPrefixBytes))
                                   .append("^")
                                   .append(token.text);
}

Result<bool> ParseTokens(Format format, const std::vector<std::string>& slots,
                         std::string_view line, TokenSink* sink) {
  if (Trim(line).empty() || Trim(line)[0] == '#') return false;
  if (format == Format::kVw) {
    PSCTL_TRY(ParseVw(line, sink));
  } else if (format == Format::kLibsvm || format == Format::kLibffm) {
    PSCTL_TRY(ParseIndexed(format, line, sink));
  } else {
    PSCTL_TRY(format == Format::kMultiSlot ? ParseMultiSlot(slots, line, sink)
                                           : ParsePaddle(format, line, sink));
  }
  return true;
}

}  // namespace psctl
