#pragma once

#include <optional>
#include <vector>

namespace psctl {

// Returns the index of the earlier job's table, phase or head that corresponds to `now[index]`.
// They are matched by name, except that if each job has exactly one, those two always match.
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
