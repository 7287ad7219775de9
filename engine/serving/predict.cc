// POST /predict.
#include "engine/base/text.h"
#include "engine/model/loss.h"
#include "engine/serving/protocols.h"

namespace psctl {
namespace {

Status ReadRows(simdjson::dom::array rows, Workspace& workspace) {
  JsonRow members(workspace.fields);
  const auto read = [&](JsonValue row) -> Status {
    if (!row.is_object()) return BadData("expected an object of columns and their values");
    const simdjson::dom::object object = row.get_object().value_unsafe();
    PSCTL_ASSIGN(const size_t given, members.Set(object));
    // For a model of a table format, AddRow gives a better error, which names the missing column.
    if (given == 0 && object.size() > 0 && !workspace.HasOptionalColumns() &&
        !workspace.model.job().data.IsTable()) {
      return BadData("no member is a column of the model, such as {}",
                     Quote(workspace.fields.columns()[0]));
    }
    return workspace.AddRow();
  };
  workspace.batch.Clear();
  size_t index = 0;
  for (const JsonValue row : rows) {
    if (const Status status = read(row); !status.ok()) {
      return status.At(fmt::format("rows[{}]", index));
    }
    ++index;
  }
  return {};
}

std::string FormatScores(std::span<const double> scores, const std::vector<std::string>& outputs,
                         int digits) {
  std::vector<std::string> starts;
  starts.reserve(outputs.size());
  for (const std::string& name : outputs) {
    starts.push_back(outputs.size() == 1 ? ""
                                         : (starts.empty() ? "{" : "") + JsonString(name) + ":");
  }
  std::string text;
  for (size_t i = 0; i < scores.size(); ++i) {
    const size_t output = i % outputs.size();
    fmt::format_to(std::back_inserter(text), "{}{}{:.{}g}{}", i > 0 ? "," : "", starts[output],
                   scores[i], digits, output > 0 && output + 1 == outputs.size() ? "}" : "");
  }
  return text;
}

}  // namespace

Result<Answer> Predict(const HttpRequest& request, Workspace& workspace) {
  PSCTL_ASSIGN(const auto body, ParseJsonObject(request.body, workspace.parser));
  PSCTL_ASSIGN(const auto rows,
               Member<simdjson::dom::array>(body, "", "rows", "a list of objects"));
  PSCTL_TRY(workspace.CheckRows("rows", rows.size()));
  PSCTL_TRY(ReadRows(rows, workspace));
  PSCTL_ASSIGN(const Model::Scored scored, workspace.Score());
  Answer answer;
  answer.version = scored.version->name;
  answer.rows = rows.size();
  answer.response.body = fmt::format(
      R"({{"scores":[{}],"version":"{}"}})",
      FormatScores(scored.predictions, workspace.outputs, PredictionDigits(workspace.model.job())),
      answer.version);
  return answer;
}

}  // namespace psctl
