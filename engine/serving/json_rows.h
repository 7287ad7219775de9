// Rows and scores in JSON, as /predict and /rank have them.
#pragma once

#include "engine/serving/workspace.h"

namespace psctl {

// Sets the workspace's fields to the members of `row`. `members` must be of those fields.
Status SetColumns(JsonValue row, JsonRow& members, const Workspace& workspace);

// Makes the workspace's batch of `rows`. Errors call that list `name`. `shared` is as for
// Workspace::AddRow.
Status ReadRows(simdjson::dom::array rows, const char* name, Workspace& workspace,
                const SharedPart* shared = nullptr);

// Returns the items of a JSON list, one for each row of scores[rows][the workspace's outputs].
std::string FormatScores(std::span<const double> scores, const Workspace& workspace);

}  // namespace psctl
