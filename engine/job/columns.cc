// Settings that name columns.
#include <algorithm>
#include <set>

#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

// Expands the first range in `pattern`, such as C{1..26} or day{01..12}, then the others.
// Returns false if that makes too many names, or a range runs backwards.
bool ExpandRanges(const std::string& pattern, std::vector<std::string>* names) {
  for (size_t open = 0; (open = pattern.find('{', open)) != std::string::npos; ++open) {
    const size_t close = pattern.find('}', open);
    if (close == std::string::npos) break;
    const std::string_view range = std::string_view(pattern).substr(open + 1, close - open - 1);
    const size_t dots = range.find("..");
    if (dots == std::string_view::npos) continue;
    const auto first = ParseUnsigned(range.substr(0, dots));
    const auto last = ParseUnsigned(range.substr(dots + 2));
    if (!first || !last) continue;
    if (*last < *first || *last - *first >= kMaxColumns) return false;
    const size_t width = range.starts_with('0') ? dots : 1;
    for (uint64_t i = 0; i <= *last - *first; ++i) {
      const std::string name = fmt::format("{}{:0{}}{}", pattern.substr(0, open), *first + i, width,
                                           pattern.substr(close + 1));
      if (!ExpandRanges(name, names)) return false;
    }
    return true;
  }
  names->push_back(pattern);
  return names->size() <= kMaxColumns;
}

}  // namespace

std::vector<std::string> ReadColumns(Section& section, std::string_view key) {
  constexpr size_t kMaxNameBytes = 1024;
  std::vector<std::string> names;
  for (const std::string& pattern : section.Strings(key, {})) {
    if (pattern.empty() || pattern.size() > kMaxNameBytes) {
      section.Fail(key, fmt::format("a name must have 1 to {} bytes", kMaxNameBytes));
    } else if (!ExpandRanges(pattern, &names)) {
      section.Fail(key, fmt::format("{}: a range must ascend, and give at most {} columns",
                                    Quote(pattern), kMaxColumns));
    }
    if (!section.ok()) return {};
  }
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) section.Fail(key, Quote(name) + " is listed twice");
  }
  section.Rewrite(key, names);
  return names;
}

void CheckListed(Section& section, std::string_view key, const std::string& column,
                 const DataSpec& data) {
  if (column.empty()) section.Fail(key, "name a column");
  if (!section.ok() || data.columns.empty()) return;
  if (std::find(data.columns.begin(), data.columns.end(), column) != data.columns.end()) return;
  section.Fail(
      key, fmt::format("data.columns has no {}; {}", Quote(column), Suggest(column, data.columns)));
}

size_t AddTarget(Target target, Job* job) {
  for (size_t i = 0; i < job->targets.size(); ++i) {
    const Target& known = job->targets[i];
    if (known.column == target.column && known.kind == target.kind &&
        known.positive == target.positive && known.max == target.max) {
      return i;
    }
  }
  job->targets.push_back(std::move(target));
  return job->targets.size() - 1;
}

size_t AddText(Section& section, std::string_view key, const std::string& column, Job* job) {
  constexpr size_t kMaxTexts = 256;
  CheckListed(section, key, column, job->data);
  std::vector<std::string>& texts = job->texts;
  const size_t position = std::find(texts.begin(), texts.end(), column) - texts.begin();
  if (position == texts.size()) texts.push_back(column);
  if (texts.size() > kMaxTexts) {
    section.Fail(key,
                 fmt::format("at most {} columns may be dumped, sliced by and so on", kMaxTexts));
  }
  return position;
}

}  // namespace psctl
