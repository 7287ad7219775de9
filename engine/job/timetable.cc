#include "engine/job/timetable.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "engine/base/text.h"

namespace psctl {
namespace {

std::optional<Period> ParseOne(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '/');
  const std::optional<int64_t> day = ParseDay(parts[0]);
  if (!day || parts.size() > 2) return std::nullopt;
  if (parts.size() == 1) return Period{*day, *day + kDayMinutes};
  const std::optional<int64_t> time = ParseTimeOfDay(parts[1]);
  return time ? std::optional(Period{*day + *time, *day + *time + 1}) : std::nullopt;
}

}  // namespace

std::optional<int64_t> ParseDay(std::string_view name) {
  const auto digits = static_cast<int>(name.size() == 8 ? ParseUnsigned(name).value_or(0) : 0);
  const auto date = std::chrono::year(digits / 10'000) / (digits / 100 % 100) / (digits % 100);
  if (digits < 1971'00'00 || !date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() * kDayMinutes;
}

std::optional<int64_t> ParseTimeOfDay(std::string_view name) {
  const std::optional<uint64_t> digits = ParseUnsigned(name);
  if (name.size() != 4 || !digits || *digits / 100 >= 24 || *digits % 100 >= 60) {
    return std::nullopt;
  }
  return *digits / 100 * 60 + *digits % 100;
}

std::string DayName(int64_t minute) {
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(minute / kDayMinutes))};
  return fmt::format("{}{:02}{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string TimeSplitName(int64_t minute) {
  return fmt::format("{}/{:02}{:02}", DayName(minute), minute % kDayMinutes / 60, minute % 60);
}

std::optional<Period> Period::Parse(std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return ParseOne(text);
  const std::optional<Period> first = ParseOne(text.substr(0, dots));
  const std::optional<Period> last = ParseOne(text.substr(dots + 2));
  if (!first || !last || first->begin >= last->end) return std::nullopt;
  return Period{first->begin, last->end};
}

std::string Period::ToString() const {
  return TimeSplitName(begin) + (end - begin > 1 ? ".." + TimeSplitName(end - 1) : "");
}

bool Period::OverlapsAny(const std::vector<Period>& others) const {
  return std::any_of(others.begin(), others.end(),
                     [this](Period other) { return Overlaps(other); });
}

Period PeriodAt(int64_t minute, int64_t minutes) {
  const int64_t midnight = minute - minute % kDayMinutes;
  const int64_t begin = minute - (minute - midnight) % minutes;
  return {begin, std::min(begin + minutes, midnight + kDayMinutes)};
}

}  // namespace psctl
