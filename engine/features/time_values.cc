#include "engine/features/time_values.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr int64_t kDaySeconds = 86'400;

// Consumes a text from the front. ok() becomes false once an expected piece is missing or invalid.
class TimeScanner {
 public:
  explicit TimeScanner(std::string_view text) : rest_(text) {}

  bool ok() const { return ok_; }
  bool AtEnd() const { return rest_.empty(); }
  bool AtDigit() const { return !AtEnd() && rest_[0] >= '0' && rest_[0] <= '9'; }

  bool Skip(std::string_view piece) {
    const bool found = rest_.starts_with(piece);
    if (found) rest_.remove_prefix(piece.size());
    return found;
  }
  void Expect(std::string_view piece) { ok_ = Skip(piece) && ok_; }

  int Number(int digits, int most) {
    int number = 0;
    for (; digits > 0 && AtDigit(); --digits, rest_.remove_prefix(1)) {
      number = 10 * number + (rest_[0] - '0');
    }
    ok_ = ok_ && digits == 0 && number <= most;
    return number;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

void AddTimeOfDay(TimeScanner& scanner, Instant* time) {
  time->seconds += 3600 * scanner.Number(2, 23);
  scanner.Expect(":");
  time->seconds += 60 * scanner.Number(2, 59);
  if (scanner.Skip(":")) time->seconds += scanner.Number(2, 60);
  if (scanner.Skip(".")) {
    for (int32_t unit = 100'000'000; scanner.AtDigit(); unit /= 10) {
      time->nanoseconds += unit * scanner.Number(1, 9);
    }
  }
  scanner.Skip(" ");
  if (scanner.Skip("Z") || scanner.Skip("UTC")) return;
  const int sign = scanner.Skip("+") ? 1 : scanner.Skip("-") ? -1 : 0;
  if (sign == 0) return;
  time->seconds -= sign * 3600 * scanner.Number(2, 23);
  if (scanner.Skip(":") || scanner.AtDigit()) time->seconds -= sign * 60 * scanner.Number(2, 59);
}

std::tm Calendar(Instant time) {
  // Clamp the time, because a Parquet file can hold times whose year would overflow an int.
  constexpr int64_t kFarthest = int64_t{1} << 55;
  const std::time_t seconds = std::clamp(time.seconds, -kFarthest, kFarthest);
  std::tm calendar = {};
  gmtime_r(&seconds, &calendar);
  return calendar;
}

}  // namespace

std::optional<Instant> ParseIsoTime(std::string_view text) {
  TimeScanner scanner(text);
  const std::chrono::year year(scanner.Number(4, 9999));
  scanner.Expect("-");
  const int month = scanner.Number(2, 12);
  scanner.Expect("-");
  const std::chrono::year_month_day date = year / month / scanner.Number(2, 31);
  if (!scanner.ok() || !date.ok()) return std::nullopt;
  Instant time = {std::chrono::sys_days(date).time_since_epoch().count() * kDaySeconds};
  if (scanner.Skip("T") || scanner.Skip(" ")) AddTimeOfDay(scanner, &time);
  return scanner.ok() && scanner.AtEnd() ? std::optional(time) : std::nullopt;
}

std::optional<Instant> ParseTime(std::string_view text, const std::string& format) {
  const std::string terminated(text);
  std::tm calendar = {};
  calendar.tm_mday = 1;
  const char* end = strptime(terminated.c_str(), format.c_str(), &calendar);
  if (end != terminated.c_str() + terminated.size()) return std::nullopt;
  const int64_t offset = calendar.tm_gmtoff;  // From %z. timegm clears it.
  return Instant{timegm(&calendar) - offset};
}

Instant FromUnixTime(double number) {
  double unit = 1;
  while (std::abs(number) >= 1e11 * unit) unit *= 1000;
  return {static_cast<int64_t>(std::floor(number / unit))};
}

std::string FormatTime(Instant time) {
  const std::tm calendar = Calendar(time);
  std::string text = fmt::format("{:04}-{:02}-{:02}", int64_t{calendar.tm_year} + 1900,
                                 calendar.tm_mon + 1, calendar.tm_mday);
  if (time.seconds % kDaySeconds == 0 && time.nanoseconds == 0) return text;
  text += fmt::format(" {:02}:{:02}:{:02}", calendar.tm_hour, calendar.tm_min, calendar.tm_sec);
  if (time.nanoseconds == 0) return text;
  text += fmt::format(".{:09}", time.nanoseconds);
  text.resize(text.find_last_not_of('0') + 1);
  return text;
}

int PartOf(Instant time, IdSource::TimePart part) {
  const std::tm calendar = Calendar(time);
  if (part == IdSource::TimePart::kHour) return calendar.tm_hour;
  if (part == IdSource::TimePart::kWeekday) return (calendar.tm_wday + 6) % 7;
  return part == IdSource::TimePart::kDay ? calendar.tm_mday : calendar.tm_mon + 1;
}

}  // namespace psctl
