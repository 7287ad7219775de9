#pragma once

#include <optional>
#include <vector>

namespace psctl {

// Which of an earlier job's tables, phases or heads goes on as `now[index]`: the one of that name,
// or, if each job has but one, that one.
template <typename Named>
std::optional<size_t> FindNamesake(const std::vector<Named>& before, const std::vector<Named>& now,
                                   size_t index) {
  if (before.size() == 1 && now.size() == 1) return 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i].name == now[index].name) return i;
  }
  return std::nullopt;
}

}  // namespace psctl
