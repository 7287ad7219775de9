// What an op provides. Each op is one file in engine/ops, with its shape rule, its forward and
// backward pass, and its ONNX form.
#pragma once

#include "engine/graph/column_label.h"
#include "engine/graph/graph.h"
#include "engine/graph/onnx_builder.h"
#include "engine/graph/op_call.h"
#include "engine/graph/sharing.h"
#include "engine/settings/section.h"

namespace psctl {

// What an executor runs. It is immutable, and keeps what changes from step to step in its OpCall.
class Computation {
 public:
  virtual ~Computation() = default;

  // Gives the call its output.
  virtual Status Forward(OpCall& call) const = 0;

  // From the gradient of the output, adds to those of the inputs that need one, writes those of
  // the node's tensors, and adds to those of the tables. It is called only if one of them is
  // wanted.
  virtual Status Backward(OpCall& call) const = 0;
};

// What a RankingExecutor runs, on the host, for each slice of a request's candidates. It belongs to
// one executor, and so may keep what the slices have in common.
class RankingOp {
 public:
  virtual ~RankingOp() = default;

  // Is called just before a request's first Forward, with the step of its shared row.
  virtual void Begin(OpCall& /*call*/, const Step& /*shared*/) {}

  virtual Status Forward(OpCall& call) = 0;
};

// A way to compute a node that makes use of what the candidates share. It gives the output of
// `last`, which is that node, or else a later one as in a Fusion.
struct RankingForm {
  std::unique_ptr<RankingOp> op;

  // Earlier nodes. One that is wholly shared has the rows of only one candidate.
  std::vector<size_t> inputs;

  size_t last = 0;
};

// One node's op, with its attributes.
class Op : public Computation {
 public:
  // Returns the name of the output. Every value is a matrix there, [rows][its width]. A value of a
  // sequence has equally many rows for each example, of which some are padding.
  virtual std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const = 0;

  // For warm starts, the labels of the output's columns, given those of the inputs' columns. An op
  // returns none if its columns do not correspond to its inputs'. An op that reads the tables is
  // given the labels of the net's input.
  virtual ColumnLabels LabelColumns(std::span<const ColumnLabels> /*inputs*/) const { return {}; }

  // The same for what the op combines without weights that a warm start could match. If a new net
  // lacks one of an earlier net's mixtures, its scores differ.
  virtual ColumnLabels LabelMixtures(std::span<const ColumnLabels> /*inputs*/) const { return {}; }

  // The same for the rows of its weights.
  virtual ColumnLabels LabelWeightRows(std::span<const ColumnLabels> inputs) const {
    return inputs.empty() ? ColumnLabels() : inputs[0];
  }

  // For ranking, the output's shared columns, given those of the inputs. If an op returns none, its
  // output is shared when all of its inputs are. An op that reads the tables is given the columns
  // of the net's input.
  virtual SharedColumns FindSharedColumns(std::span<const SharedColumns> /*inputs*/) const {
    return {};
  }

  // May offer a form of its node, which is not wholly shared. Without one, Forward gets a copy of
  // each shared input for each candidate. The candidates' step lacks the shared features, so an op
  // that reads both kinds of feature from the tables must offer one.
  virtual std::optional<RankingForm> ForRanking(const Sharing& /*sharing*/, size_t /*node*/) const {
    return std::nullopt;
  }
};

// What an op's constructor is given. It reads the attributes, checks the inputs' shapes, declares
// its tensors and sets the output's shape. The attributes may come from a damaged file, so it must
// check all of them, and it must not crash after a fault.
class NodeDefinition {
 public:
  virtual ~NodeDefinition() = default;

  virtual const Job& job() const = 0;
  virtual const Phase& phase() const = 0;
  virtual Section& attributes() = 0;

  // There are as many as the op's type allows.
  virtual std::span<const Shape> inputs() const = 0;

  virtual void SetOutput(Shape shape) = 0;

  // Reads the attribute `columns_of`, and gives the output as many columns as that node has.
  virtual Shape SetOutputLikeAnotherNode() = 0;

  // Returns this rank's part of the tensor.
  virtual Tensor AddTensor(const std::string& name, Tensor::Role role, size_t rows, size_t columns,
                           Tensor::Split split) = 0;
  virtual NormBuffer AddNorm(const std::string& name, size_t width, NormBuffer::Memory memory) = 0;

  virtual void Fail(std::string_view cause) = 0;

  // Reads the attribute `fields`, and divides that many columns into them.
  void SetOutputInFields(size_t width);

  // Returns the items that an input has a row for. It is a fault if it has a row for each example.
  ItemAxis ItemsOfInput(size_t i);

  // Reads a list that must not be empty, of distinct numbers below `end`.
  std::vector<size_t> ReadPositions(std::string_view key, size_t end);
};

// One computation that stands for the nodes from some first one to `last`. It has the first's
// inputs and the last's output.
struct Fusion {
  std::shared_ptr<const Computation> op;
  size_t last = 0;
};

struct OpType {
  static constexpr size_t kAnyNumber = SIZE_MAX;

  template <typename Derived>
  static std::shared_ptr<const Op> New(NodeDefinition& node) {
    return std::make_shared<const Derived>(node);
  }

  std::string name;
  size_t min_inputs;
  size_t max_inputs;
  std::shared_ptr<const Op> (*define)(NodeDefinition& node);

  // Whether the op reads the rows that were pulled from the tables.
  bool reads_tables = false;

  // May offer a faster form, for the host, of some nodes that begin with one of this type. No other
  // node may read an output that it hides. `readers` is from Graph::CountReaders.
  std::optional<Fusion> (*fuse_on_host)(const Graph& graph, std::span<const size_t> readers,
                                        size_t first) = nullptr;

  // Most ops work row by row, on examples or on items: their inputs and their output all have the
  // same rows. An op that does not must check and set Shape::items itself.
  bool regroups_rows = false;
};

}  // namespace psctl
