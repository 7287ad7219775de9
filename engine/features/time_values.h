// Parses and formats times in cells. Everything is in UTC, whatever the machine's time zone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/features/datum.h"
#include "engine/job/job.h"

namespace psctl {

// Parses a date such as 2024-01-05, with an optional time ("T13:05" or " 13:05:09.25") and zone
// ("Z", "+02:00" or " UTC"). A time without a zone is in UTC.
std::optional<Instant> ParseIsoTime(std::string_view text);

// Parses `text` with the strptime `format`, which must match all of it.
std::optional<Instant> ParseTime(std::string_view text, const std::string& format);

// Interprets a number as seconds, milliseconds, microseconds or nanoseconds since 1970, choosing
// the first unit that gives a time before the year 5138.
Instant FromUnixTime(double number);

// Formats a time like "2024-01-05 13:05:09.25". A zero fraction is omitted, and so is the time of
// day at midnight.
std::string FormatTime(Instant time);

// Returns one part of a time. Hours count from 0, weekdays from 0 for Monday, and days and months
// from 1.
int PartOf(Instant time, IdSource::TimePart part);

}  // namespace psctl
