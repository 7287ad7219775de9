#include "engine/export/onnx_graph.h"

#include "engine/base/bytes.h"
#include "engine/graph/op.h"
#include "engine/inference/scorer.h"
#include "engine/model/loss.h"

namespace psctl {
namespace {

// An OnnxBuilder that writes nodes into an onnx::GraphProto.
class ProtoBuilder final : public OnnxBuilder {
 public:
  ProtoBuilder(const Job& job, const DenseValues& values, onnx::GraphProto* graph)
      : OnnxBuilder(job, values), graph_(*graph) {}

  std::string Input(const std::string& name, Type type, const std::vector<Size>& sizes) override {
    Declare(name, type, sizes, graph_.add_input());
    return name;
  }

  std::string Apply(const char* op, const Names& inputs, const char* attribute = nullptr,
                    const std::variant<int64_t, Ints>& value = {}) override {
    onnx::NodeProto* node = graph_.add_node();
    node->set_op_type(op);
    for (const std::string& input : inputs) node->add_input(input);
    node->add_output(fmt::format("/{}{}", op, graph_.node_size()));
    if (attribute == nullptr) return node->output(0);
    onnx::AttributeProto* added = node->add_attribute();
    added->set_name(attribute);
    if (const Ints* list = std::get_if<Ints>(&value)) {
      added->set_type(onnx::AttributeProto::INTS);
      added->mutable_ints()->Assign(list->begin(), list->end());
    } else {
      added->set_type(onnx::AttributeProto::INT);
      added->set_i(std::get<int64_t>(value));
    }
    return node->output(0);
  }

  std::string Constant(Type type, std::string_view bytes, const Ints& sizes) override {
    onnx::TensorProto* tensor = graph_.add_initializer();
    tensor->set_name(fmt::format("/constant{}", graph_.initializer_size()));
    tensor->set_data_type(static_cast<int32_t>(type));
    tensor->mutable_dims()->Assign(sizes.begin(), sizes.end());
    tensor->set_raw_data(std::string(bytes));
    return tensor->name();
  }

  void Output(const std::string& name, const std::string& column) {
    Apply("Reshape", {column, Integers({-1})});
    graph_.mutable_node()->rbegin()->set_output(0, name);
    Declare(name, Type::kFloat, {"rows"}, graph_.add_output());
  }

 private:
  static void Declare(const std::string& name, Type type, const std::vector<Size>& sizes,
                      onnx::ValueInfoProto* value) {
    value->set_name(name);
    onnx::TypeProto::Tensor* tensor = value->mutable_type()->mutable_tensor_type();
    tensor->set_elem_type(static_cast<int32_t>(type));
    for (const Size& size : sizes) {
      onnx::TensorShapeProto::Dimension* dim = tensor->mutable_shape()->add_dim();
      if (const size_t* number = std::get_if<size_t>(&size)) {
        dim->set_dim_value(static_cast<int64_t>(*number));
      } else {
        dim->set_dim_param(std::get<std::string>(size));
      }
    }
  }

  onnx::GraphProto& graph_;
};

// The ONNX form of ApplyLink.
std::string AddLink(const Head& head, const std::string& output, ProtoBuilder& onnx) {
  if (!head.IsNumeric()) return onnx.Apply("Sigmoid", {output});
  const auto constant = [&onnx](double value) { return onnx.Floats({static_cast<float>(value)}); };
  const std::string center = constant(head.scale().center);
  const std::string scaled = onnx.Mul(output, constant(LinkSlope(head)));
  if (head.link() == Head::Link::kIdentity) return onnx.Add(scaled, center);
  const std::string raised = onnx.Apply("Max", {scaled, constant(-kMaxLinkExponent)});
  const std::string exponent = onnx.Apply("Min", {raised, constant(kMaxLinkExponent)});
  return onnx.Mul(onnx.Apply("Exp", {exponent}), center);
}

// `logits` is [rows][heads].
void AddOutputs(const Job& job, const std::string& logits, ProtoBuilder& onnx) {
  OnnxBuilder::Names predictions;
  OnnxBuilder::Names conditionals;
  for (size_t i = 0; i < job.heads.size(); ++i) {
    const std::string own =
        AddLink(job.heads[i], job.heads.size() == 1 ? logits : onnx.Slice(logits, i, i + 1), onnx);
    const std::optional<size_t> given = job.heads[i].given;
    predictions.push_back(given ? onnx.Mul(predictions[*given], own) : own);
    if (given) conditionals.push_back(own);
  }
  AppendAll(conditionals, &predictions);
  const OnnxBuilder::Names names = OutputNames(job);
  for (size_t i = 0; i < names.size(); ++i) onnx.Output(names[i], predictions[i]);
}

}  // namespace

onnx::ModelProto BuildOnnxModel(const Job& job, size_t phase, const Graph& graph,
                                const DenseValues& values) {
  onnx::ModelProto model;
  model.set_ir_version(7);
  model.add_opset_import()->set_version(13);
  model.set_producer_name("psctl");
  model.mutable_graph()->set_name(job.phases[phase].name);
  ProtoBuilder onnx(job, values, model.mutable_graph());
  OnnxBuilder::Names outputs;
  for (const Node& node : graph.nodes) {
    OnnxBuilder::Names inputs;
    for (const size_t input : node.inputs) inputs.push_back(outputs[input]);
    outputs.push_back(node.op->ToOnnx(onnx, inputs));
  }
  AddOutputs(job, outputs.back(), onnx);
  return model;
}

}  // namespace psctl
