#include "engine/formats/token_formats.h"

#include <algorithm>
#include <array>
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

// Splits "a:b" at its first colon. Returns false if there is no colon, or if either side is empty.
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

// Parses the value of `word`. Returns false if the value is missing, which in these formats means
// that the word is left out.
Result<bool> ParseValue(const DataSpec& data, std::string_view text, std::string_view word,
                        double* value) {
  if (ParseNumber(text, '.', value)) return true;
  if (IsNan(text) || std::ranges::count(data.missing, text) > 0) return false;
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
Status ParseIndexed(const DataSpec& data, std::string_view line, TokenSink* sink) {
  const Format format = data.format;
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
    PSCTL_ASSIGN(const bool has_value, ParseValue(data, rest, word, &value));
    if (has_value) sink->AddFeature(column, "", {id, value});
  }
  return {};
}

// "[label [importance [initial]]] [tag]": a tag begins with an apostrophe, or touches the first
// bar.
Status ParseVwHead(const DataSpec& data, std::string_view head, TokenSink* sink) {
  constexpr std::array kNumbers = {"label", "weight", "initial"};
  // Vowpal Wabbit ignores the text before a tab. But if no number follows the tab, that text is the
  // label, so keep it.
  if (const size_t tab = head.find('\t'); data.canonical && tab != kNowhere) {
    std::string_view rest = head.substr(tab + 1);
    if (double number = 0; ParseNumber(TakeWord(&rest), '.', &number)) head.remove_prefix(tab + 1);
  }
  const size_t last = head.find_last_of(" \t") + 1;
  std::string_view tag = head.substr(last);
  // Vowpal Wabbit itself would take a lone "1|" as a tag, but whoever wrote it meant a label.
  if (double number = 0; last == 0 && ParseNumber(tag, '.', &number)) tag = {};
  head.remove_suffix(tag.size());
  size_t numbers = 0;
  for (std::string_view word; !(word = TakeWord(&head)).empty();) {
    if (word[0] == '\'' && tag.empty()) {
      tag = word;
    } else if (numbers == kNumbers.size()) {
      return BadRow("{} follows the label, the importance and the initial prediction", Quote(word));
    } else {
      sink->AddHead(kNumbers[numbers++], word);
    }
  }
  if (!tag.empty()) sink->Add("tag", {tag.substr(tag[0] == '\'' ? 1 : 0), {}});
  return {};
}

// "name", "name:value" or ":value". Text in place of the value is part of the name. A value that is
// NaN counts as 0, as it does in Vowpal Wabbit.
Result<Token> ParseVwWord(const DataSpec& data, std::string_view word) {
  const size_t colon = word.find(':');
  if (colon == kNowhere) return Token{word, 1};
  const std::string_view text = word.substr(colon + 1);
  if (text.empty() || std::string_view("+-.0123456789").find(text[0]) == kNowhere) {
    return IsNan(text) ? Token{word.substr(0, colon), 0} : Token{word, 1};
  }
  double value = 0;
  PSCTL_ASSIGN(const bool has_value, ParseValue(data, text, word, &value));
  return Token{word.substr(0, colon), has_value ? value : 0};
}

Status ParseVwNamespace(const DataSpec& data, std::string_view text, TokenSink* sink) {
  Token space = {"", 1};
  if (!text.empty() && !IsSpace(text[0])) {
    PSCTL_ASSIGN(space, ParseVwWord(data, TakeWord(&text)));
  }
  // A namespace must not be confused with the label, weight or tag column.
  const std::string_view name = space.text;
  const bool reserved = name == "label" || name == "weight" || name == "tag";
  const std::string_view column = reserved ? "" : name.empty() ? ":default" : name;
  size_t nameless = 0;
  for (std::string_view word; !(word = TakeWord(&text)).empty();) {
    PSCTL_ASSIGN(Token token, ParseVwWord(data, word));
    if (token.text.empty()) token.text = sink->Keep(std::to_string(nameless++));
    const double value = token.value.value_or(1) * space.value.value_or(1);
    if (std::abs(value) > CellValues::kMaxMagnitude) {
      return BadRow("the value of {} is too large once scaled", Quote(word));
    }
    sink->AddFeature(column, name, {token.text, value});
  }
  return {};
}

Status ParseVw(const DataSpec& data, std::string_view line, TokenSink* sink) {
  size_t bar = line.find('|');
  if (bar == kNowhere) return BadRow("no \"|\" begins the features");
  PSCTL_TRY(ParseVwHead(data, line.substr(0, bar), sink));
  while (bar != kNowhere) {
    line.remove_prefix(bar + 1);
    bar = line.find('|');
    PSCTL_TRY(ParseVwNamespace(data, line.substr(0, bar), sink));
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
  kept_count_ = 0;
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
  // Truncate the prefix: a long namespace, repeated for each id, could use far more memory than the
  // line.
  constexpr size_t kMaxPrefixBytes = 64;
  all_features_->back().text =
      Keep(prefix.substr(0, kMaxPrefixBytes)).append("^").append(token.text);
}

void TokenSink::AddHead(std::string_view column, std::string_view text) {
  Add(column, {text, {}});
  if (column == "initial" && !positions_.contains(column)) dropped_initial_ = true;
}

std::string& TokenSink::Keep(std::string_view text) {
  if (kept_count_ == kept_.size()) kept_.emplace_back();
  return kept_[kept_count_++].assign(text);
}

Result<Token> ParseColumnWord(const DataSpec& data, std::string_view word) {
  const size_t colon = word.rfind(':');
  if (data.format == Format::kVw && word.starts_with('|')) {
    return BadRow("{} begins a namespace; give each feature as namespace^name", Quote(word));
  }
  if (colon == kNowhere || !data.HasValues()) return Token{word, {}};
  if (data.format == Format::kVw) return ParseVwWord(data, word);
  double value = 0;
  PSCTL_ASSIGN(const bool has_value, ParseValue(data, word.substr(colon + 1), word, &value));
  return has_value ? Token{word.substr(0, colon), value} : Token();
}

Result<bool> ParseTokens(const DataSpec& data, std::string_view line, TokenSink* sink) {
  const Format format = data.format;
  if (Trim(line).empty() || Trim(line)[0] == '#') return false;
  if (format == Format::kVw) {
    PSCTL_TRY(ParseVw(data, line, sink));
  } else if (format == Format::kLibsvm || format == Format::kLibffm) {
    PSCTL_TRY(ParseIndexed(data, line, sink));
  } else {
    PSCTL_TRY(format == Format::kMultiSlot ? ParseMultiSlot(data.columns, line, sink)
                                           : ParsePaddle(format, line, sink));
  }
  return true;
}

}  // namespace psctl
