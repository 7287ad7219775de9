// The Open Inference Protocol, with the binary data that Triton's and KServe's clients prefer.
#include <fmt/format.h>

#include "engine/base/bytes.h"
#include "engine/base/text.h"
#include "engine/serving/protocols.h"
#include "engine/serving/tensor.h"

namespace psctl {
namespace {

constexpr const char* kJsonLength = "Inference-Header-Content-Length";

struct Input {
  size_t column;
  InputTensor tensor;
};

struct Inputs {
  std::vector<Input> columns;
  uint64_t rows = 0;
};

struct Output {
  size_t index;
  bool binary;
};

// Inputs that match no column of the model are validated and then dropped.
Result<Inputs> ReadInputs(simdjson::dom::object body, std::string_view binary,
                          const Workspace& workspace) {
  PSCTL_ASSIGN(const auto list, Member<simdjson::dom::array>(body, "", "inputs", "a list"));
  std::vector<Input> inputs;
  uint64_t rows = 0;
  size_t values = 0;
  size_t index = 0;
  for (const JsonValue item : list) {
    std::string place = fmt::format("inputs[{}]", index++);
    simdjson::dom::object input;
    if (item.get(input) != simdjson::SUCCESS) return BadData("{}: expected an object", place);
    PSCTL_ASSIGN(const auto name, Member<std::string_view>(input, place + ".", "name", "a string"));
    place = fmt::format("input {}: ", Quote(name));
    PSCTL_ASSIGN(InputTensor tensor,
                 InputTensor::Read(input, place, Workspace::kMaxValues - values, &binary));
    values += tensor.values.size();
    PSCTL_TRY(workspace.CheckRows(place + "shape", tensor.rows));
    const std::optional<size_t> column = workspace.fields.FindColumn(name);
    if (inputs.empty()) rows = tensor.rows;
    if (!column) continue;
    if (!inputs.empty() && tensor.rows != inputs[0].tensor.rows) {
      return BadData("{}shape: it has {} rows, but input {} has {}", place, tensor.rows,
                     Quote(workspace.fields.columns()[inputs[0].column]), inputs[0].tensor.rows);
    }
    inputs.push_back({*column, std::move(tensor)});
  }
  if (!binary.empty()) {
    return BadData("inputs: none claims the body's last {} bytes", binary.size());
  }
  if (!inputs.empty() || (index > 0 && workspace.HasOptionalColumns())) {
    return Inputs{std::move(inputs), rows};
  }
  return BadData("inputs: none is a column of the model, such as {}",
                 Quote(workspace.fields.columns()[0]));
}

Result<std::vector<Output>> ReadOutputs(simdjson::dom::object body,
                                        const std::vector<std::string>& names) {
  const auto flag = [](simdjson::simdjson_result<JsonValue> value, bool fallback) {
    return value.get_bool().error() == simdjson::SUCCESS ? value.get_bool().value_unsafe()
                                                         : fallback;
  };
  const bool all_binary = flag(body["parameters"]["binary_data_output"], false);
  std::vector<Output> outputs;
  if (JsonValue given; body["outputs"].get(given) == simdjson::SUCCESS && !given.is_null()) {
    PSCTL_ASSIGN(const auto list, Member<simdjson::dom::array>(body, "", "outputs", "a list"));
    if (list.size() > names.size()) return BadData("outputs: the model has only {}", names.size());
    for (const JsonValue item : list) {
      std::string_view name;
      const bool named = item["name"].get(name) == simdjson::SUCCESS;
      const size_t index = std::find(names.begin(), names.end(), name) - names.begin();
      if (!named || index == names.size()) {
        return BadData("outputs[{}].name: expected one of {}", outputs.size(), Join(names, ", "));
      }
      outputs.push_back({index, flag(item["parameters"]["binary_data"], all_binary)});
    }
  }
  if (!outputs.empty()) return outputs;
  for (size_t i = 0; i < names.size(); ++i) outputs.push_back({i, all_binary});
  return outputs;
}

Status BuildRows(const Inputs& inputs, Workspace& workspace) {
  RowFields& fields = workspace.fields;
  const auto build = [&](size_t row) -> Status {
    fields.Clear();
    for (const auto& [column, tensor] : inputs.columns) {
      const auto values = std::span(tensor.values).subspan(row * tensor.width, tensor.width);
      PSCTL_TRY(values.size() == 1 ? fields.SetCell(column, values[0])
                                   : fields.SetList(column, values));
    }
    return workspace.AddRow();
  };
  workspace.batch.Clear();
  for (size_t row = 0; row < inputs.rows; ++row) {
    if (const Status status = build(row); !status.ok()) {
      return status.At(fmt::format("inputs: row {}", row));
    }
  }
  return {};
}

// `json` holds the response's other members.
HttpResponse FormatAnswer(std::string json, const std::vector<Output>& outputs,
                          const std::vector<std::string>& names, std::span<const double> scores) {
  std::vector<float> column(scores.size() / names.size());
  std::vector<std::string> tensors;
  std::string binary;
  for (const Output& output : outputs) {
    for (size_t row = 0; row < column.size(); ++row) {
      column[row] = static_cast<float>(scores[row * names.size() + output.index]);
    }
    tensors.push_back(fmt::format(
        R"({{"name":{},"datatype":"FP32","shape":[{}],{}}})", JsonString(names[output.index]),
        column.size(),
        output.binary
            ? fmt::format(R"("parameters":{{"binary_data_size":{}}})", AsBytes(column).size())
            : fmt::format(R"("data":[{}])", fmt::join(column, ","))));
    if (output.binary) binary += AsBytes(column);
  }
  json = fmt::format(R"({{{},"outputs":[{}]}})", json, fmt::join(tensors, ","));
  if (std::none_of(outputs.begin(), outputs.end(), [](Output output) { return output.binary; })) {
    return {200, std::move(json)};
  }
  return {
      200, json + binary, "application/octet-stream", {{kJsonLength, std::to_string(json.size())}}};
}

std::string DescribeTensor(const std::string& name, const char* type, size_t width,
                           bool optional = false) {
  return fmt::format(R"({{"name":{},"datatype":"{}","shape":[-1{}]{}}})", JsonString(name), type,
                     width > 1 ? fmt::format(",{}", width) : "",
                     optional ? R"(,"parameters":{"optional":true})" : "");
}

}  // namespace

Result<Answer> Infer(const HttpRequest& request, const std::string& model_name,
                     Workspace& workspace) {
  const std::string_view bytes = request.body;
  const std::optional<std::string_view> header = request.Header(kJsonLength);
  const std::optional<uint64_t> length = header ? ParseUnsigned(*header) : bytes.size();
  if (!length || *length > bytes.size()) {
    return BadData("{}: expected a whole number up to the body's {} bytes", kJsonLength,
                   bytes.size());
  }
  PSCTL_ASSIGN(const auto body, ParseJsonObject(bytes.substr(0, *length), workspace.parser));
  std::string id;
  if (JsonValue given; body["id"].get(given) == simdjson::SUCCESS && !given.is_null()) {
    PSCTL_ASSIGN(const auto text, Member<std::string_view>(body, "", "id", "a string"));
    id = R"(,"id":)" + JsonString(text);
  }
  PSCTL_ASSIGN(const auto outputs, ReadOutputs(body, workspace.outputs));
  PSCTL_ASSIGN(const auto inputs, ReadInputs(body, bytes.substr(*length), workspace));
  PSCTL_TRY(BuildRows(inputs, workspace));
  PSCTL_ASSIGN(const Model::Scored scored, workspace.Score());
  const std::string& version = scored.version->name;
  return Answer{FormatAnswer(fmt::format(R"("model_name":{},"model_version":"{}"{})",
                                         JsonString(model_name), version, id),
                             outputs, workspace.outputs, scored.predictions),
                version, inputs.rows};
}

HttpResponse DescribeModel(const Model& model, const std::string& name) {
  const Job& job = model.job();
  std::unordered_map<std::string_view, size_t> widths;  // The widths of purely numeric columns.
  for (const DenseFeature& feature : job.dense) widths[feature.column] = feature.width;
  for (const Slot& slot : job.slots) {
    for (const IdSource& source : slot.sources) {
      if (source.buckets != IdSource::Buckets::kFitted) widths.erase(source.column);
    }
  }
  const RowBuilder builder(job, Purpose::kScoring);
  std::vector<std::string> inputs;
  for (const std::string& column : builder.columns()) {
    const bool dense = widths.contains(column);
    inputs.push_back(DescribeTensor(column, dense ? "FP32" : "BYTES", dense ? widths[column] : 1,
                                    job.data.optional_columns.contains(column)));
  }
  std::vector<std::string> outputs;
  for (const std::string& output : OutputNames(job)) {
    outputs.push_back(DescribeTensor(output, "FP32", 1));
  }
  return {200,
          fmt::format(
              R"({{"name":{},"versions":["{}"],"platform":"psctl","inputs":[{}],"outputs":[{}]}})",
              JsonString(name), model.version()->name, fmt::join(inputs, ","),
              fmt::join(outputs, ","))};
}

}  // namespace psctl
