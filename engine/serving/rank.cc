// POST /rank.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/base/text.h"
#include "engine/serving/json_rows.h"
#include "engine/serving/protocols.h"

namespace psctl {
namespace {

struct RankRequest {
  std::optional<JsonValue> shared;
  simdjson::dom::array candidates;
  uint64_t top_k = UINT64_MAX;
  size_t sort_by = 0;  // A position among the outputs.
};

// An unknown member is refused, since a misspelt top_k or sort_by would change the answer unseen.
Result<RankRequest> ReadRankRequest(simdjson::dom::object body,
                                    const std::vector<std::string>& outputs) {
  const std::vector<std::string> names = {"shared", "candidates", "top_k", "sort_by"};
  std::vector<bool> seen(names.size());
  RankRequest request;
  for (const auto [name, value] : body) {
    const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
    if (index == names.size()) {
      return BadData("the body: {} is unknown; expected one of {}", Quote(name), Join(names, ", "));
    }
    if (seen[index]) return BadData("{}: it is given twice", name);
    seen[index] = true;
    if (value.is_null()) continue;
    if (name == "shared") request.shared = value;
    if (name == "top_k" && (value.get(request.top_k) != simdjson::SUCCESS || request.top_k == 0)) {
      return BadData("top_k: expected a whole number above 0");
    }
    if (name == "sort_by") {
      std::string_view output;
      const bool is_text = value.get(output) == simdjson::SUCCESS;
      request.sort_by = std::find(outputs.begin(), outputs.end(), output) - outputs.begin();
      if (!is_text || request.sort_by == outputs.size()) {
        return BadData("sort_by: expected one of {}", Join(outputs, ", "));
      }
    }
  }
  PSCTL_ASSIGN(request.candidates,
               Member<simdjson::dom::array>(body, "", "candidates", "a list of objects"));
  if (request.candidates.size() == 0) return BadData("candidates: expected at least one");
  return request;
}

Status ReadShared(const std::optional<JsonValue>& shared, Workspace& workspace) {
  workspace.fields.Clear();
  if (shared) {
    JsonRow members(workspace.fields);
    PSCTL_TRY(SetColumns(*shared, members, workspace));
  }
  return workspace.fields.Share(&workspace.shared);
}

// Each candidate is still combined with the shared ids, by attention and by crosses. Without this
// limit, a small body could ask for far more work than whole rows can.
Status CheckSharedIds(const SharedPart& shared, size_t candidates) {
  if (shared.ids * static_cast<double>(candidates) <= Workspace::kMaxValues) return {};
  return InvalidArgument(
      "shared: its {} ids for each of {} candidates are more than the limit of {} ids in a request",
      shared.ids, candidates, Workspace::kMaxValues);
}

// Returns the rows of scores[rows][width] that the request asks for, best first.
std::vector<size_t> FindBest(std::span<const double> scores, size_t width,
                             const RankRequest& request) {
  std::vector<size_t> rows(scores.size() / width);
  std::iota(rows.begin(), rows.end(), 0);
  const auto is_better = [&](size_t a, size_t b) {
    const double of_a = scores[a * width + request.sort_by];
    const double of_b = scores[b * width + request.sort_by];
    return of_a != of_b ? of_a > of_b : a < b;
  };
  if (request.top_k < rows.size()) {
    std::nth_element(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(request.top_k), rows.end(),
                     is_better);
    rows.resize(request.top_k);
  }
  std::sort(rows.begin(), rows.end(), is_better);
  return rows;
}

}  // namespace

Result<Answer> Rank(const HttpRequest& request, Workspace& workspace) {
  PSCTL_ASSIGN(const auto body, ParseJsonObject(request.body, workspace.parser));
  PSCTL_ASSIGN(const RankRequest asked, ReadRankRequest(body, workspace.outputs));
  const size_t count = asked.candidates.size();
  PSCTL_TRY(workspace.CheckRows("candidates", count));
  if (const Status status = ReadShared(asked.shared, workspace); !status.ok()) {
    return status.At("shared");
  }
  PSCTL_TRY(CheckSharedIds(workspace.shared, count));
  PSCTL_TRY(ReadRows(asked.candidates, "candidates", workspace, &workspace.shared));
  PSCTL_ASSIGN(const Model::Scored scored, workspace.ScoreCandidates());

  const size_t width = workspace.outputs.size();
  const std::vector<size_t> best = FindBest(scored.predictions, width, asked);
  std::vector<double> scores;
  scores.reserve(best.size() * width);
  for (const size_t row : best) {
    const std::span<const double> own = scored.predictions.subspan(row * width, width);
    scores.insert(scores.end(), own.begin(), own.end());
  }
  Answer answer;
  answer.version = scored.version->name;
  answer.rows = count;
  answer.response.body =
      fmt::format(R"({{"indices":[{}],"scores":[{}],"version":"{}"}})", fmt::join(best, ","),
                  FormatScores(scores, workspace), answer.version);
  return answer;
}

}  // namespace psctl
