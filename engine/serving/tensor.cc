#include "engine/serving/tensor.h"

#include "engine/base/bytes.h"
#include "engine/base/half.h"
#include "engine/base/text.h"
#include "engine/serving/workspace.h"

namespace psctl {
namespace {

struct DataType {
  enum class Kind { kBytes, kBool, kSigned, kUnsigned, kFloat };

  std::string_view name;
  Kind kind;
  size_t bytes;  // The size of a binary value or, for BYTES, of its length prefix.
};

using Kind = DataType::Kind;

constexpr std::array<DataType, 13> kTypes = {{{"BYTES", Kind::kBytes, 4},
                                              {"BOOL", Kind::kBool, 1},
                                              {"INT8", Kind::kSigned, 1},
                                              {"INT16", Kind::kSigned, 2},
                                              {"INT32", Kind::kSigned, 4},
                                              {"INT64", Kind::kSigned, 8},
                                              {"UINT8", Kind::kUnsigned, 1},
                                              {"UINT16", Kind::kUnsigned, 2},
                                              {"UINT32", Kind::kUnsigned, 4},
                                              {"UINT64", Kind::kUnsigned, 8},
                                              {"FP16", Kind::kFloat, 2},
                                              {"FP32", Kind::kFloat, 4},
                                              {"FP64", Kind::kFloat, 8}}};

Result<DataType> FindType(std::string_view name) {
  std::vector<std::string> names;
  for (const DataType& type : kTypes) {
    if (type.name == name) return type;
  }
  names.reserve(kTypes.size());
  for (const DataType& type : kTypes) names.emplace_back(type.name);
  return BadData("{} is not one of {}", Quote(name), Join(names, ", "));
}

Status ReadShape(simdjson::dom::array shape, size_t max_values, InputTensor* tensor) {
  if (shape.size() < 1 || shape.size() > 2 || shape.at(0).get(tensor->rows) != simdjson::SUCCESS ||
      (shape.size() == 2 && shape.at(1).get(tensor->width) != simdjson::SUCCESS)) {
    return BadData("expected [rows] or [rows, values in a row], as whole numbers");
  }
  if (tensor->width == 0 || tensor->rows <= max_values / tensor->width) return {};
  return InvalidArgument("the inputs have more than the limit of {} values", Workspace::kMaxValues);
}

std::optional<Datum> FromJson(JsonValue value, const DataType& type) {
  if (value.is_null()) return std::string_view();
  if (type.kind == Kind::kFloat && value.is_number()) {
    const double number = value.get_double().value_unsafe();
    const bool narrow =
        type.bytes < sizeof number && std::abs(number) <= std::numeric_limits<float>::max();
    return narrow ? Datum(static_cast<float>(number)) : Datum(number);
  }
  const bool fits = (type.kind == Kind::kBytes && value.is_string()) ||
                    (type.kind == Kind::kBool && value.is_bool()) ||
                    (type.kind == Kind::kSigned && value.is_int64()) ||
                    (type.kind == Kind::kUnsigned && value.is_uint64());
  return fits ? ToDatum(value) : std::nullopt;
}

// The data is flat, or a list for each row.
Status ReadJson(simdjson::dom::array data, const DataType& type, InputTensor* tensor) {
  const auto add = [&](JsonValue value) -> Status {
    const std::optional<Datum> datum = FromJson(value, type);
    if (!datum) {
      return BadData("value {} is not of the datatype {}", tensor->values.size(), type.name);
    }
    if (tensor->values.size() == tensor->rows * tensor->width) {
      return BadData("it has more than the {} values of its shape", tensor->values.size());
    }
    tensor->values.push_back(*datum);
    return {};
  };
  for (const JsonValue item : data) {
    simdjson::dom::array row;
    if (item.get(row) != simdjson::SUCCESS) {
      PSCTL_TRY(add(item));
      continue;
    }
    if (row.size() != tensor->width) {
      return BadData("a row has {} values, and not the {} of its shape", row.size(), tensor->width);
    }
    for (const JsonValue value : row) PSCTL_TRY(add(value));
  }
  if (tensor->values.size() == tensor->rows * tensor->width) return {};
  return BadData("it has {} values, and not the {} of its shape", tensor->values.size(),
                 tensor->rows * tensor->width);
}

Datum FromBits(uint64_t bits, const DataType& type) {
  const size_t unused = 64 - 8 * type.bytes;
  if (type.kind == Kind::kBool) return std::string_view(bits != 0 ? "true" : "false");
  if (type.kind == Kind::kSigned) return static_cast<int64_t>(bits << unused) >> unused;
  if (type.kind == Kind::kUnsigned) return bits;
  if (type.bytes == 2) return FromHalf(static_cast<uint16_t>(bits));
  return type.bytes == 4 ? Datum(Load<float>(&bits)) : Datum(Load<double>(&bits));
}

Status ReadBinary(std::string_view bytes, const DataType& type, InputTensor* tensor) {
  const uint64_t count = tensor->rows * tensor->width;
  while (tensor->values.size() < count && bytes.size() >= type.bytes) {
    uint64_t bits = 0;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&bits), type.bytes));
    if (type.kind != Kind::kBytes) {
      tensor->values.push_back(FromBits(bits, type));
      continue;
    }
    if (bits > bytes.size()) break;
    tensor->values.emplace_back(bytes.substr(0, bits));
    bytes.remove_prefix(bits);
  }
  if (tensor->values.size() == count && bytes.empty()) return {};
  return BadData("these bytes are not the {} values of its shape and datatype", count);
}

}  // namespace

Result<InputTensor> InputTensor::Read(simdjson::dom::object input, const std::string& place,
                                      size_t max_values, std::string_view* binary) {
  InputTensor tensor;
  PSCTL_ASSIGN(const auto shape, Member<simdjson::dom::array>(input, place, "shape", "a list"));
  PSCTL_TRY(ReadShape(shape, max_values, &tensor).At(place + "shape"));
  PSCTL_ASSIGN(const auto name, Member<std::string_view>(input, place, "datatype", "a string"));
  auto type = FindType(name);
  PSCTL_TRY(type.status().At(place + "datatype"));

  JsonValue size;
  if (input["parameters"]["binary_data_size"].get(size) != simdjson::SUCCESS) {
    PSCTL_ASSIGN(const auto data, Member<simdjson::dom::array>(input, place, "data", "a list"));
    PSCTL_TRY(ReadJson(data, *type, &tensor).At(place + "data"));
    return tensor;
  }
  const std::string field = place + "parameters.binary_data_size";
  uint64_t bytes = 0;
  if (size.get(bytes) != simdjson::SUCCESS || bytes > binary->size()) {
    return BadData("{}: expected a whole number up to the {} bytes that are left of the body",
                   field, binary->size());
  }
  PSCTL_TRY(ReadBinary(binary->substr(0, bytes), *type, &tensor).At(field));
  binary->remove_prefix(bytes);
  return tensor;
}

}  // namespace psctl
