// The calendar of an online job. Times are minutes since 1970, in the time zone of the folders'
// names. Every day has 24 hours.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psctl {

inline constexpr int64_t kDayMinutes = 24 * 60;

// "20141021" gives that day's first minute. The years are 1971 to 9999.
std::optional<int64_t> ParseDay(std::string_view name);

// "1405" gives 845.
std::optional<int64_t> ParseTimeOfDay(std::string_view name);

// Format a time as "20141021" and as "20141021/1405", respectively.
std::string DayName(int64_t minute);
std::string TimeSplitName(int64_t minute);

// The minutes from `begin` up to, but not including, `end`.
struct Period {
  // A day, "20141021"; a minute, "20141021/1405"; or two of these around "..", with both included.
  static std::optional<Period> Parse(std::string_view text);
  static constexpr const char* kExamples =
      "20141021, 20141021/1400 or 20141021/1400..20141021/1555";

  std::string ToString() const;
  bool Overlaps(Period other) const { return begin < other.end && other.begin < end; }
  bool OverlapsAny(const std::vector<Period>& others) const;
  bool operator==(const Period&) const = default;

  int64_t begin = 0;
  int64_t end = 0;
};

// Each day is cut into periods of `minutes`, of which the last may be shorter. Returns the one
// that `minute` is in.
Period PeriodAt(int64_t minute, int64_t minutes);

}  // namespace psctl
