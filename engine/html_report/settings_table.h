#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/html_report/page_data.h"
#include "engine/settings/value.h"

namespace psctl {

using FlatSettings = std::map<std::string, std::string>;

// Lists a resolved job's settings by the names that --set has for them. Features are listed by
// kind and column instead, so that a removed one does not shift the others.
FlatSettings FlattenSettings(const Value& job);

// Returns a row for each setting, with each run's value. Values that may hold a secret are hidden,
// so each run also gets a number that it shares with the runs that have the same value.
PageData CompareSettings(const std::vector<FlatSettings>& runs);

// Hides the user, password and query of each URL in `text`.
std::string WithoutUrlSecrets(std::string text);

}  // namespace psctl
