#pragma once

#include <string_view>

namespace psctl {

// What a column holds, judging by the words in its name, such as "userId" or "num_views".
enum class NameHint { kNone, kId, kMeasure, kTime };
NameHint HintOfName(std::string_view name);

}  // namespace psctl
