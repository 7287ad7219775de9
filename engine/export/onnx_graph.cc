#include "engine/export/onnx_graph.h"

#include <numeric>

#include "engine/base/bytes.h"
#include "engine/inference/scorer.h"
#include "engine/model/data_norm.h"

namespace psctl {
namespace {

using Names = std::vector<std::string>;
using Ints = std::vector<int64_t>;
using Type = onnx::TensorProto;

// Adds nodes to a graph. Each method returns the name of the value that it makes.
class Nodes {
 public:
  explicit Nodes(onnx::GraphProto* graph) : graph_(*graph) {}

  // A size that is not a number is a name.
  using Size = std::variant<size_t, std::string>;

  std::string Input(const std::string& name, Type::DataType type, const std::vector<Size>& sizes) {
    Declare(name, type, sizes, graph_.add_input());
    return name;
  }

  void Output(const std::string& name, const std::string& column) {
    Op("Reshape", {column, Constant(Ints{-1})});
    graph_.mutable_node()->rbegin()->set_output(0, name);
    Declare(name, Type::FLOAT, {"rows"}, graph_.add_output());
  }

  std::string Op(const char* type, const Names& inputs, const char* attribute = nullptr,
                 int64_t value = 0) {
    onnx::NodeProto* node = graph_.add_node();
    node->set_op_type(type);
    for (const std::string& input : inputs) node->add_input(input);
    node->add_output(fmt::format("/{}{}", type, graph_.node_size()));
    if (attribute != nullptr) {
      onnx::AttributeProto* added = node->add_attribute();
      added->set_name(attribute);
      added->set_type(onnx::AttributeProto::INT);
      added->set_i(value);
    }
    return node->output(0);
  }

  // By default it has one dimension.
  template <typename T>
  std::string Constant(const std::vector<T>& values, const Ints& sizes = {}) {
    onnx::TensorProto* tensor = graph_.add_initializer();
    tensor->set_name(fmt::format("/constant{}", graph_.initializer_size()));
    tensor->set_data_type(std::is_same_v<T, float> ? Type::FLOAT : Type::INT64);
    if (sizes.empty()) tensor->add_dims(static_cast<int64_t>(values.size()));
    for (const int64_t size : sizes) tensor->add_dims(size);
    tensor->set_raw_data(std::string(AsBytes(values)));
    return tensor->name();
  }

  std::string Number(float value) { return Constant(std::vector{value}); }
  std::string Mul(const std::string& a, const std::string& b) { return Op("Mul", {a, b}); }

  // An empty name stands for zero.
  std::string Add(const std::string& a, const std::string& b) {
    return a.empty() || b.empty() ? a + b : Op("Add", {a, b});
  }

  std::string Sum(const std::string& x, const Ints& axes, bool keep_dims = false) {
    return Op("ReduceSum", {x, Constant(axes)}, "keepdims", keep_dims ? 1 : 0);
  }

  std::string Unsqueeze(const std::string& x) { return Op("Unsqueeze", {x, Constant(Ints{-1})}); }

  // Along the last axis.
  std::string Slice(const std::string& x, size_t begin, size_t end) {
    return Op("Slice", {x, Constant(Ints{static_cast<int64_t>(begin)}),
                        Constant(Ints{static_cast<int64_t>(end)}), Constant(Ints{-1})});
  }

  std::string Columns(const std::string& x, const std::vector<size_t>& columns) {
    return Op("Gather", {x, Constant(Ints(columns.begin(), columns.end()))}, "axis", 1);
  }

 private:
  static void Declare(const std::string& name, Type::DataType type, const std::vector<Size>& sizes,
                      onnx::ValueInfoProto* value) {
    value->set_name(name);
    onnx::TypeProto::Tensor* tensor = value->mutable_type()->mutable_tensor_type();
    tensor->set_elem_type(type);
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

// Mirrors CpuNet::Forward. Until they are pooled, a table's ids are [rows][slots][ids].
class Forward : Nodes {
 public:
  Forward(const ModelSource& source, onnx::GraphProto* graph)
      : Nodes(graph),
        source_(source),
        job_(source.job),
        phase_(source.job.phases[source.phase]),
        shape_(source.shape) {}

  void Build() {
    std::string x = Normalize(Pool());
    const std::string terms = phase_.model.HasLinearTerm() ? ShallowTerms(x) : "";
    const std::string x0 = x;
    for (const CrossShape& layer : shape_.cross) {
      x = Add(Mul(x0, Linear(layer.up, layer.down ? Linear(*layer.down, x) : x)), x);
    }
    x = Hidden(shape_.hidden, x);

    Names probabilities;
    Names conditionals;
    for (size_t i = 0; i < job_.heads.size(); ++i) {
      const HeadShape& head = shape_.heads[i];
      const std::string logit = Add(Linear(head.output, Hidden(head.hidden, x)),
                                    head.scale ? Mul(terms, OnnxName(*head.scale)) : terms);
      const std::string own = Op("Sigmoid", {logit});
      const std::optional<size_t> given = job_.heads[i].given;
      probabilities.push_back(given ? Mul(probabilities[*given], own) : own);
      if (given) conditionals.push_back(own);
    }
    AppendAll(conditionals, &probabilities);
    const Names names = OutputNames(job_);
    for (size_t i = 0; i < names.size(); ++i) Output(names[i], probabilities[i]);
  }

 private:
  // In slots that take a mean, divides by the sum of the sizes.
  std::string Factors(const std::string& weights, const std::vector<float>& means) {
    if (std::count(means.begin(), means.end(), 1.0F) == 0) return Unsqueeze(weights);
    const std::string total = Sum(Op("Abs", {weights}), {2}, true);
    const std::string inverse =
        Op("Where", {Op("Greater", {total, Number(1e-30F)}), Op("Reciprocal", {total}), Number(0)});
    const std::string is_mean =
        Op("Greater", {Constant(means, {static_cast<int64_t>(means.size()), 1}), Number(0)});
    return Unsqueeze(Mul(weights, Op("Where", {is_mean, inverse, Number(1)})));
  }

  std::string PoolCounts(const std::string& ids, const std::string& pulled, size_t columns,
                         const std::vector<float>& means) {
    const std::string present =
        Op("Cast", {Op("Greater", {ids, Constant(Ints{0})})}, "to", Type::FLOAT);
    const std::string counts = Sum(Mul(Slice(pulled, 0, columns), Factors(present, means)), {2});
    const std::string logs = Op("Log", {Add(counts, Number(1))});
    std::vector<float> is_rate(columns, 1);
    is_rate[0] = 0;
    return Op("Sub", {logs, Mul(Slice(logs, 0, 1), Constant(is_rate))});
  }

  // Returns [rows][the table's columns of the input], and lists where those belong.
  std::string PoolTable(size_t index, std::vector<size_t>* places) {
    const TableSpec& table = job_.tables[index];
    const size_t counts = phase_.counts ? table.count_columns : 0;
    const size_t width = counts + table.weight_width();
    std::vector<float> means;
    for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
      if (job_.slots[slot].table != index) continue;
      means.push_back(job_.slots[slot].pooling == Slot::Pooling::kMean ? 1 : 0);
      for (size_t i = 0; i < width; ++i) places->push_back(shape_.slot_offsets[slot] + i);
    }
    const std::vector<Size> sizes = {"rows", means.size(), table.name + "_ids"};
    const std::string ids = Input(table.name + ".rows", Type::INT64, sizes);
    const std::string weights = Input(table.name + ".weights", Type::FLOAT, sizes);
    const std::string pulled = Op("Gather", {OnnxName(table), ids});
    const std::string weighted = Mul(
        table.count_columns > 0 ? Slice(pulled, table.count_columns, table.pull_width()) : pulled,
        Factors(weights, means));
    std::string pooled = Sum(weighted, {2});

    if (phase_.model.HasLinearTerm()) scalars_ = Add(scalars_, Sum(Slice(pooled, 0, 1), {1}));
    if (phase_.model.HasPairTerm() && table.dim > 0) {
      const std::string vectors = Slice(weighted, 1, table.weight_width());
      vector_sums_ = Add(vector_sums_, Sum(vectors, {1, 2}));
      vector_squares_ = Add(vector_squares_, Sum(Mul(vectors, vectors), {1, 2}));
    }
    if (counts > 0) {
      pooled = Op("Concat", {PoolCounts(ids, pulled, counts, means), pooled}, "axis", 2);
    }
    return Op("Flatten", {pooled});
  }

  std::string Pool() {
    Names blocks;
    std::vector<size_t> places;
    for (size_t i = 0; i < job_.tables.size(); ++i) blocks.push_back(PoolTable(i, &places));
    if (job_.DenseWidth() > 0) {
      blocks.push_back(Input("dense.values", Type::FLOAT, {"rows", job_.DenseWidth()}));
    }
    std::string x = Op("Concat", blocks, "axis", 1);
    if (std::is_sorted(places.begin(), places.end())) return x;
    std::vector<size_t> order(shape_.input_width);
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 0; i < places.size(); ++i) order[places[i]] = i;
    return Columns(x, order);
  }

  std::string Normalize(const std::string& x) {
    if (!phase_.data_norm) return x;
    DataNorm norm;
    norm.Prepare(source_.net.norm_stats);
    return Mul(Op("Sub", {x, Constant(norm.means())}), Constant(norm.scales()));
  }

  std::string ShallowTerms(const std::string& x) {
    std::string terms = scalars_;
    if (!vector_sums_.empty()) {
      const std::string twice = Op("Sub", {Mul(vector_sums_, vector_sums_), vector_squares_});
      terms = Add(terms, Mul(Sum(twice, {1}, true), Number(0.5F)));
    }
    if (shape_.side_columns.empty()) return terms;
    return Add(terms,
               Op("MatMul", {Columns(x, shape_.side_columns), OnnxName(shape_.side_weights)}));
  }

  // A layer without inputs is its bias, which the terms that are added later give their rows.
  std::string Linear(const LinearShape& layer, const std::string& x) {
    if (layer.inputs() == 0) return OnnxName(layer.bias);
    if (layer.bias.size() == 0) return Op("MatMul", {x, OnnxName(layer.weights)});
    return Op("Gemm", {x, OnnxName(layer.weights), OnnxName(layer.bias)});
  }

  std::string Hidden(const std::vector<LinearShape>& layers, std::string x) {
    for (const LinearShape& layer : layers) x = Op("Relu", {Linear(layer, x)});
    return x;
  }

  const ModelSource& source_;
  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  std::string scalars_;  // These three are summed over the tables.
  std::string vector_sums_;
  std::string vector_squares_;
};

}  // namespace

std::string OnnxName(const TableSpec& table) { return "/table/" + table.name; }

std::string OnnxName(const Tensor& tensor) { return "/net/" + tensor.name; }

onnx::ModelProto BuildOnnxModel(const ModelSource& source) {
  onnx::ModelProto model;
  model.set_ir_version(7);
  model.add_opset_import()->set_version(13);
  model.set_producer_name("psctl");
  model.mutable_graph()->set_name(source.job.phases[source.phase].name);
  Forward(source, model.mutable_graph()).Build();
  return model;
}

}  // namespace psctl
