#pragma once

#include <map>
#include <variant>

#include "engine/graph/net_shape.h"

namespace psctl {

// What ops write their ONNX forms with, in opset 13. Each call that adds a value returns its name.
class OnnxBuilder {
 public:
  using Names = std::vector<std::string>;
  using Ints = std::vector<int64_t>;

  // A dimension's size, or a name for a size that varies.
  using Size = std::variant<size_t, std::string>;

  // The numbers are ONNX's own.
  enum class Type { kFloat = 1, kInt64 = 7 };

  // One table's ids, as [rows][the table's slots][ids], and what they give.
  struct TableIds {
    std::vector<size_t> slots;
    std::vector<float> is_mean;  // For each of those slots, 1 or 0.
    std::string ids;             // Each id's row in the table, or 0 for padding.
    std::string pulled;          // Those rows.
    std::string weighted;        // Their scalars and vectors, times the ids' factors.
  };

  // How the rows of a value with an ItemAxis belong to examples.
  struct Items {
    std::string length;  // [1]: how many rows each example has, with padding.
    std::string mask;  // [examples][length][1]: 1 for an item and 0 for padding. Empty if none is.
  };

  // Both must outlive this.
  OnnxBuilder(const Job& job, const DenseValues& values) : job_(job), values_(values) {}
  virtual ~OnnxBuilder() = default;

  // The names of the initializers that hold the weights. No input or output can have such a name.
  static std::string NameOf(const TableSpec& table) { return "/table/" + table.name; }
  static std::string NameOf(const Tensor& tensor) { return "/net/" + tensor.name; }

  const Job& job() const { return job_; }
  const DenseValues& values() const { return values_; }

  virtual std::string Input(const std::string& name, Type type, const std::vector<Size>& sizes) = 0;

  // A node has at most one attribute here, which is a number or a list.
  virtual std::string Apply(const char* op, const Names& inputs, const char* attribute = nullptr,
                            const std::variant<int64_t, Ints>& value = {}) = 0;

  virtual std::string Constant(Type type, std::string_view bytes, const Ints& sizes) = 0;

  // The calls below are short forms of those three.

  std::string Floats(const std::vector<float>& values);
  std::string Integers(const Ints& values);
  std::string Mul(const std::string& a, const std::string& b) { return Apply("Mul", {a, b}); }

  // An empty name stands for zero.
  std::string Add(const std::string& a, const std::string& b);

  std::string Sum(const std::string& x, const Ints& axes, bool keep_dims = false);

  // Along the last axis.
  std::string Slice(const std::string& x, size_t begin, size_t end);

  // Along the second axis.
  std::string Gather(const std::string& x, const std::vector<size_t>& positions);

  // Declares the table's inputs at the first call.
  const TableIds& IdsOf(size_t table);

  // Turns the ids' weights into their factors, with a last axis of size 1. In slots that take a
  // mean, it divides by the sum of the weights' sizes.
  std::string Factors(const std::string& weights, const TableIds& table);

  const Items& ItemsOf(const ItemAxis& axis);

  // Takes a slot's part of one of TableIds' arrays, as [examples][length] and any further axes.
  // REQUIRES: the slot is a list of that axis's sequence.
  std::string ListOf(const std::string& of_table, size_t slot, const std::string& length);

  // Reshapes a value to [examples][length], followed by `sizes`.
  std::string ByExample(const std::string& x, const ItemAxis& axis, const Ints& sizes);

  // Reshapes a value to [rows][width].
  std::string AsRows(const std::string& x, size_t width);

  // A softmax along `axis` in which padding gets no weight. `mask` may be empty.
  std::string MaskedSoftmax(const std::string& scores, const std::string& mask, int64_t axis);

 private:
  const Job& job_;
  const DenseValues& values_;
  std::map<size_t, TableIds> tables_;
  std::map<std::pair<std::optional<size_t>, size_t>, Items> items_;
};

}  // namespace psctl
