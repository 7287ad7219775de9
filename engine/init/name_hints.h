#pragma once

#include <string_view>

namespace psctl {

// What a column holds, judging by the words in its name, such as "userId" or "num_views".
enum class NameHint { kNone, kId, kMeasure, kTime };
NameHint HintOfName(std::string_view name);

// Whether a list with this name, such as "recent_items", is likely to be in the order of time.
bool NamesHistory(std::string_view name);

}  // namespace psctl
