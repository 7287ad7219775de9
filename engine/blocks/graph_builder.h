// What a block writes its part of a net's graph with. man/psctl-text-model.5.md defines each op.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/settings/value.h"

namespace psctl {

// Says that a value has a row for each item of an example, and not one for each example. The items
// of all examples follow one another without padding.
struct ItemAxis {
  bool operator==(const ItemAxis&) const = default;

  // The job's sequence that has the items. Without one, each example has `length` items.
  std::optional<size_t> sequence;
  size_t length = 0;  // For a sequence, the most that an example can have.
};

// What a value of the graph has in each of its rows: `fields` vectors of `dim` numbers, one after
// another. Most values are a single vector.
struct Shape {
  size_t width() const { return fields * dim; }

  // "64", or "26 x 8".
  std::string ToString() const;

  size_t fields = 1;
  size_t dim = 0;
  std::optional<ItemAxis> items = std::nullopt;
};

// The output of a node of the graph.
struct Operand {
  size_t node = 0;
  Shape shape;
  bool is_term = false;  // Whether a head adds it to its logit, instead of giving it to its layers.
  std::string name = {};  // Of the layer or feature that it came from, for messages.
  std::optional<size_t> head = std::nullopt;  // If set, other heads do not read it.
};
using Operands = std::vector<Operand>;

// Where one feature lies in a net's input. A sparse feature has its counts, if the phase sees them,
// then its scalar and its vector. A dense feature has its numbers.
struct InputFeature {
  size_t scalar_column() const { return first + counts; }
  size_t end() const { return first + counts + width; }
  size_t dim() const { return is_sparse ? width - 1 : 0; }

  std::string name;
  bool is_sparse = false;
  size_t first = 0;
  size_t counts = 0;
  size_t width = 0;  // Without the counts.

  // For a list of a sequence: which sequence, and the feature whose rows it shares, if any.
  std::optional<size_t> sequence = std::nullopt;
  std::optional<size_t> target = std::nullopt;
};

// One setting of a node.
struct Attribute {
  Attribute(std::string_view key, size_t number);
  Attribute(std::string_view key, std::string_view text);
  Attribute(std::string_view key, const std::vector<size_t>& numbers);
  Attribute(std::string_view key, Value any);

  Value value;
};

// A fully connected layer: y = x * weights + bias.
struct LinearSpec {
  // The two tensors have these names, and the layer lacks a tensor whose name is empty.
  static LinearSpec Named(const std::string& name, size_t outputs) {
    return {name + ".weights", name + ".bias", outputs};
  }

  std::string weights;
  std::string bias;
  size_t outputs = 0;

  // Decides the initial values. "hidden" is for a layer before a ReLU, "output" for a head's last
  // layer, "residual" for weights that start at 0, and "scale" for a single weight that starts
  // at 1.
  std::string role = "plain";

  // How the weights are divided among ranks: "none", "rows" or "columns".
  std::string split = "none";

  // In place of `outputs`: the layer has an output for each column of this value. A warm start then
  // matches the outputs as it does those columns.
  std::optional<Operand> columns_of = std::nullopt;
};

// Calls go on after a failure, and then return a harmless operand. The owner of the builder reports
// the first failure, with the place of the layer that was being expanded.
class GraphBuilder {
 public:
  virtual ~GraphBuilder() = default;

  // Appends a node, whose op checks the attributes and the shapes of the inputs.
  virtual Operand Apply(std::string_view op, const Operands& inputs,
                        const std::vector<Attribute>& attributes = {}) = 0;
  virtual void Fail(std::string_view cause) = 0;

  // False while building the graph that is stored and served. It has no dropout and no splits.
  virtual bool for_training() const = 0;

  // All features in the order of the input: the job's slots, then its dense features.
  virtual std::span<const InputFeature> features() const = 0;

  // All features side by side, before and after the phase's data_norm.
  virtual Operand pooled_input() const = 0;
  virtual Operand input() const = 0;

  // The nodes that are added between these two calls belong to that head.
  virtual void BeginHead(size_t head) = 0;
  virtual void EndHead(const Operand& logit) = 0;

  // The calls below are short forms of Apply, and add no node where none is needed.

  // Without `x`, the result is the bias for every row.
  Operand Linear(const std::optional<Operand>& x, const LinearSpec& layer);

  // Each `stream` name drops other units.
  Operand Dropout(const Operand& x, float rate, const std::string& stream);

  // REQUIRES, for these three: there is at least one operand.
  Operand Add(const Operands& operands);
  Operand Multiply(const Operands& operands);
  Operand Concat(const Operands& operands);

  // Takes distinct columns of `x`, in ascending order unless some are left out, and divides them
  // into that many fields.
  Operand Select(const Operand& x, const std::vector<size_t>& columns, size_t fields = 1);

  // `function` is "relu", "sigmoid" or "tanh".
  Operand Activate(const Operand& x, std::string_view function);

  // The sum of all columns of `x`.
  Operand SumColumns(const Operand& x);

  // Cuts each example's row into that many items.
  Operand Unstack(const Operand& x, size_t items);
};

// The numbers from 0 up to, but not including, `count`.
std::vector<size_t> AllPositions(size_t count);

// Appends the numbers from `first` up to, but not including, `end`.
void AppendRange(size_t first, size_t end, std::vector<size_t>* numbers);

}  // namespace psctl
