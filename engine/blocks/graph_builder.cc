#include "engine/blocks/graph_builder.h"

namespace psctl {

std::string Shape::ToString() const {
  return fields == 1 ? std::to_string(dim) : fmt::format("{} x {}", fields, dim);
}

Attribute::Attribute(std::string_view key, Value any) : value(std::move(any)) { value.key = key; }

Attribute::Attribute(std::string_view key, size_t number)
    : Attribute(key, Value::Integer(static_cast<int64_t>(number))) {}

Attribute::Attribute(std::string_view key, std::string_view text)
    : Attribute(key, Value::String(text)) {}

Attribute::Attribute(std::string_view key, const std::vector<size_t>& numbers)
    : Attribute(key, Value::Array({})) {
  for (const size_t number : numbers) {
    value.items.push_back(Value::Integer(static_cast<int64_t>(number)));
  }
}

Operand GraphBuilder::Linear(const std::optional<Operand>& x, const LinearSpec& layer) {
  std::vector<Attribute> attributes;
  if (x) attributes.emplace_back("weights", layer.weights);
  if (!layer.bias.empty()) attributes.emplace_back("bias", layer.bias);
  attributes.push_back(layer.columns_of ? Attribute("columns_of", layer.columns_of->node)
                                        : Attribute("outputs", layer.outputs));
  attributes.emplace_back("role", layer.role);
  if (for_training() && layer.split != "none") attributes.emplace_back("split", layer.split);
  return Apply("linear", x ? Operands{*x} : Operands(), attributes);
}

Operand GraphBuilder::Dropout(const Operand& x, float rate, const std::string& stream) {
  if (rate == 0 || !for_training()) return x;
  return Apply("dropout", {x}, {{"rate", Value::Float(rate)}, {"stream", stream}});
}

Operand GraphBuilder::Add(const Operands& operands) {
  return operands.size() == 1 ? operands[0] : Apply("add", operands);
}

Operand GraphBuilder::Multiply(const Operands& operands) {
  Operand product = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) product = Apply("multiply", {product, operands[i]});
  return product;
}

Operand GraphBuilder::Concat(const Operands& operands) {
  return operands.size() == 1 ? operands[0] : Apply("concat", operands);
}

Operand GraphBuilder::Select(const Operand& x, const std::vector<size_t>& columns, size_t fields) {
  if (columns.size() == x.shape.width() && fields == x.shape.fields) return x;
  return Apply("select", {x}, {{"columns", columns}, {"fields", fields}});
}

Operand GraphBuilder::Activate(const Operand& x, std::string_view function) {
  return Apply("activation", {x}, {{"function", function}});
}

Operand GraphBuilder::SumColumns(const Operand& x) {
  return Apply("sum", {x}, {{"columns", AllPositions(x.shape.width())}});
}

Operand GraphBuilder::Unstack(const Operand& x, size_t items) {
  return Apply("unstack", {x}, {{"items", items}});
}

std::vector<size_t> AllPositions(size_t count) {
  std::vector<size_t> positions;
  AppendRange(0, count, &positions);
  return positions;
}

void AppendRange(size_t first, size_t end, std::vector<size_t>* numbers) {
  for (; first < end; ++first) numbers->push_back(first);
}

}  // namespace psctl
