#include "engine/serving/json_rows.h"

#include <array>
#include <charconv>

#include "engine/base/text.h"
#include "engine/model/loss.h"

namespace psctl {

Status SetColumns(JsonValue row, JsonRow& members, const Workspace& workspace) {
  if (!row.is_object()) return BadData("expected an object of columns and their values");
  const simdjson::dom::object object = row.get_object().value_unsafe();
  PSCTL_ASSIGN(const size_t given, members.Set(object));
  // For a model of a table format, AddRow gives a better error, which names the missing column.
  if (given == 0 && object.size() > 0 && !workspace.HasOptionalColumns() &&
      !workspace.model.job().data.IsTable()) {
    return BadData("no member is a column of the model, such as {}",
                   Quote(workspace.fields.columns()[0]));
  }
  return {};
}

Status ReadRows(simdjson::dom::array rows, const char* name, Workspace& workspace,
                const SharedPart* shared) {
  JsonRow members(workspace.fields);
  const auto read = [&](JsonValue row) -> Status {
    PSCTL_TRY(SetColumns(row, members, workspace));
    return workspace.AddRow(shared);
  };
  workspace.batch.Clear();
  size_t index = 0;
  for (const JsonValue row : rows) {
    if (const Status status = read(row); !status.ok()) {
      return status.At(fmt::format("{}[{}]", name, index));
    }
    ++index;
  }
  return {};
}

std::string FormatScores(std::span<const double> scores, const Workspace& workspace) {
  const std::vector<std::string>& outputs = workspace.outputs;
  const int digits = PredictionDigits(workspace.model.job());
  std::vector<std::string> starts;
  starts.reserve(outputs.size());
  for (const std::string& name : outputs) {
    starts.push_back(outputs.size() == 1 ? ""
                                         : (starts.empty() ? "{" : "") + JsonString(name) + ":");
  }
  std::string text;
  std::array<char, 32> number = {};  // Enough for a sign, 17 digits, a point and an exponent.
  for (size_t i = 0; i < scores.size(); ++i) {
    const size_t output = i % outputs.size();
    if (i > 0) text += ',';
    text += starts[output];
    text.append(number.data(), std::to_chars(number.data(), number.data() + number.size(),
                                             scores[i], std::chars_format::general, digits)
                                   .ptr);
    if (output > 0 && output + 1 == outputs.size()) text += '}';
  }
  return text;
}

}  // namespace psctl
