// POST /predict.
#include "engine/serving/json_rows.h"
#include "engine/serving/protocols.h"

namespace psctl {

Result<Answer> Predict(const HttpRequest& request, Workspace& workspace) {
  PSCTL_ASSIGN(const auto body, ParseJsonObject(request.body, workspace.parser));
  PSCTL_ASSIGN(const auto rows,
               Member<simdjson::dom::array>(body, "", "rows", "a list of objects"));
  PSCTL_TRY(workspace.CheckRows("rows", rows.size()));
  PSCTL_TRY(ReadRows(rows, "rows", workspace));
  PSCTL_ASSIGN(const Model::Scored scored, workspace.Score());
  Answer answer;
  answer.version = scored.version->name;
  answer.rows = rows.size();
  answer.response.body = fmt::format(R"({{"scores":[{}],"version":"{}"}})",
                                     FormatScores(scored.predictions, workspace), answer.version);
  return answer;
}

}  // namespace psctl
