#include "engine/graph/graph_assembler.h"

#include <algorithm>

#include "engine/base/text.h"

namespace psctl {
namespace {

// Keeps every size of an array well within 64 bits.
constexpr size_t kMaxWidth = NetShape::kMaxWeights;

int64_t LastOf(size_t count) { return static_cast<int64_t>(count) - 1; }

}  // namespace

std::vector<size_t> NodeDefinition::ReadPositions(std::string_view key, size_t end) {
  const std::vector<int64_t> positions = attributes().Integers(key, {}, 0, LastOf(end));
  std::vector<int64_t> sorted = positions;
  std::ranges::sort(sorted);
  if (sorted.empty() || std::ranges::adjacent_find(sorted) != sorted.end()) {
    attributes().Fail(key, "expected some numbers, each once");
  }
  return {positions.begin(), positions.end()};
}

ItemAxis NodeDefinition::ItemsOfInput(size_t i) {
  const std::optional<ItemAxis>& items = inputs()[i].items;
  if (!items) Fail("the input must have a row for each item");
  return items.value_or(ItemAxis{std::nullopt, 1});
}

void NodeDefinition::SetOutputInFields(size_t width) {
  const size_t fields = attributes().Integer("fields", 1, 1, INT64_MAX);
  if (width % fields != 0) Fail(fmt::format("{} columns do not make {} fields", width, fields));
  SetOutput({fields, width / fields});
}

Operand GraphAssembler::Add(Value description, const std::string& place) {
  node_ = {};
  node_.shape = {1, 1};
  place_ = place;
  Section section(&description, fmt::format("nodes.{}", graph_.nodes.size()), &faults_);
  attributes_ = &section;
  DefineNode();
  attributes_ = nullptr;
  node_.description = std::move(description);
  graph_.nodes.push_back(std::move(node_));
  return {graph_.nodes.size() - 1, graph_.nodes.back().shape};
}

void GraphAssembler::DefineNode() {
  const std::string name = attributes().String("op", std::nullopt);
  const auto type = std::ranges::find(types_, name, &OpType::name);
  if (type == types_.end()) return attributes().Fail("op", "this psctl has no op " + Quote(name));
  node_.type = &*type;
  inputs_.clear();
  for (const int64_t input : attributes().Integers("inputs", {}, 0, LastOf(graph_.nodes.size()))) {
    node_.inputs.push_back(input);
    inputs_.push_back(graph_.nodes[input].shape);
  }
  if (inputs_.size() < type->min_inputs || inputs_.size() > type->max_inputs) {
    return attributes().Fail("inputs", fmt::format("{} cannot take {}", name, inputs_.size()));
  }
  node_.layer = attributes().OptionalString("layer").value_or("");
  node_.head = attributes().OptionalInteger("head", 0, LastOf(job_.heads.size()));
  node_.op = type->define(*this);
  // After a fault, an op may not have read all of its attributes.
  if (faults_.ok()) attributes().Finish();
  for (size_t i = 0; i < inputs_.size() && !type->regroups_rows; ++i) {
    node_.shape.items = inputs_[0].items;
    if (inputs_[i].items != inputs_[0].items) Fail("the inputs must have the same rows");
  }
  const auto [fields, dim, items] = node_.shape;
  if (fields == 0 || dim == 0 || fields > kMaxWidth / dim) {
    Fail(fmt::format("the output would have {} numbers for each row, and the limit is {}",
                     node_.shape.ToString(), kMaxWidth));
    node_.shape = {1, 1};
  }
}

Shape GraphAssembler::SetOutputLikeAnotherNode() {
  node_.columns_of = attributes().OptionalInteger("columns_of", 0, LastOf(graph_.nodes.size()));
  if (node_.columns_of) node_.shape = {1, graph_.nodes[*node_.columns_of].shape.width()};
  return node_.shape;
}

void GraphAssembler::ClaimName(const std::string& name) {
  const auto is_plain = [](std::string_view part) { return IsPlainName(part); };
  if (!std::ranges::all_of(Split(name, '.'), is_plain)) Fail(Quote(name) + " cannot name a tensor");
  if (!names_.insert(name).second) {
    Fail(fmt::format("two tensors would be named {}; rename a layer", Quote(name)));
  }
}

Tensor GraphAssembler::AddTensor(const std::string& name, Tensor::Role role, size_t rows,
                                 size_t columns, Tensor::Split split) {
  ClaimName(name);
  NetShape& shape = graph_.shape;
  Tensor tensor = {name, role, shape.weight_count, rows, columns};
  if (split != Tensor::Split::kNone && rank_.count > 1) {
    const size_t side = split == Tensor::Split::kRows ? rows : columns;
    tensor.split = split;
    tensor.first_held = rank_.SliceBegin(side);
    tensor.held = rank_.SliceSize(side);
  }
  shape.weight_count += tensor.size();
  total_weights_ += static_cast<double>(rows) * static_cast<double>(columns);
  shape.tensors.push_back(tensor);
  node_.tensors.push_back(tensor);
  return tensor;
}

NormBuffer GraphAssembler::AddNorm(const std::string& name, size_t width,
                                   NormBuffer::Memory memory) {
  ClaimName(name);
  NormBuffer norm = {name, graph_.shape.norm_stats_size, width, memory};
  graph_.shape.norm_stats_size += norm.size();
  graph_.shape.norms.push_back(norm);
  node_.norm = norm;
  return norm;
}

void GraphAssembler::FailAt(const std::string& place, std::string_view cause) {
  faults_.Add(InvalidArgument("{}: {}", place, cause));
}

Result<Graph> GraphAssembler::Finish(const std::string& place) {
  if (total_weights_ > NetShape::kMaxWeights) {
    const double bytes = total_weights_ * sizeof(float);
    return InvalidArgument(
        "{}: this net has {:.0f} weights, which need {:.0f} bytes ({}); the limit is {} weights",
        place, total_weights_, bytes, HumanBytes(bytes), NetShape::kMaxWeights);
  }
  PSCTL_TRY(faults_.status());
  std::vector<size_t>& biases = graph_.shape.head_biases;
  biases.assign(job_.heads.size(), SIZE_MAX);
  for (const Node& node : graph_.nodes) {
    for (const Tensor& tensor : node.tensors) {
      if (node.head && tensor.role == Tensor::Role::kOutputBias) biases[*node.head] = tensor.offset;
    }
  }
  if (graph_.nodes.empty() || graph_.nodes.back().shape.width() != biases.size() ||
      graph_.nodes.back().shape.items || std::ranges::count(biases, SIZE_MAX) > 0) {
    return InvalidArgument("{}: the graph does not end in an output for each head", place);
  }
  return std::move(graph_);
}

}  // namespace psctl
