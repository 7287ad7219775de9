// The op `sequence`, which has a row for each item of one of the job's sequences, with the vectors
// of its lists side by side. Unlike `pool`, it applies no factors.
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// One list of the sequence.
struct ListColumns {
  size_t slot;
  size_t table;
  size_t dim;
  size_t first_column;  // In the output.
  size_t input_column;  // Where its pooled vector begins in the net's input.
};

// Calls visit(number, item) for each of a list's keys, with its number among the table's keys.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachItem(const Step& step, size_t slot, Visit visit) {
  for (size_t example = 0, item = 0; example < step.batch.count; ++example) {
    const size_t end = step.batch.KeysBegin(example, slot + 1);
    for (size_t id = step.batch.KeysBegin(example, slot); id < end; ++id) {
      visit(size_t{step.key_numbers[id]}, item++);
    }
  }
}

// `vectors` is the first key's, and the next key's is `stride` further.
PSCTL_VECTORIZED void CopyListVectors(const Step& step, ListColumns list, const float* vectors,
                                      size_t stride, size_t width, float* y) {
  WithWidth<32>(
      list.dim, [&](auto dim) __attribute__((always_inline)) {
        ForEachItem(
            step, list.slot, [=](size_t number, size_t item) __attribute__((always_inline)) {
              std::memcpy(y + item * width + list.first_column, vectors + number * stride,
                          dim * sizeof(float));
            });
      });
}

PSCTL_VECTORIZED void AddListGradients(const Step& step, ListColumns list, const float* dy,
                                       size_t width, float* gradients) {
  WithWidth(
      list.dim, [&](auto dim) __attribute__((always_inline)) {
        ForEachItem(
            step, list.slot, [=](size_t number, size_t item) __attribute__((always_inline)) {
              AddScaled(1, dy + item * width + list.first_column, dim,
                        gradients + number * (1 + dim) + 1);
            });
      });
}

class SequenceOp final : public Op {
 public:
  explicit SequenceOp(NodeDefinition& node) {
    const Job& job = node.job();
    if (job.sequences.empty()) {
      node.Fail("the job has no sequence");
      return;
    }
    const size_t index = node.attributes().Integer("sequence", 0, 0, std::ssize(job.sequences) - 1);
    const Sequence& sequence = job.sequences[index];
    const std::vector<InputFeature> features = job.InputFeatures(node.phase().counts);
    size_t width = 0;
    for (size_t i = 0, slot = sequence.first_slot; i < sequence.lists; ++i, ++slot) {
      const InputFeature& feature = features[slot];
      lists_.push_back(
          {slot, job.slots[slot].table, feature.dim(), width, feature.scalar_column() + 1});
      first_columns_.push_back(width);
      width += feature.dim();
    }
    axis_ = {index, sequence.max_length};
    node.SetOutput({1, width, axis_});
  }

  Status Forward(OpCall& call) const override {
    const StepContext& context = call.context();
    const size_t width = call.output_width();
    float* y = call.NewOutput();
    for (size_t i = 0; i < lists_.size() && call.rows() > 0; ++i) {
      const ListColumns& list = lists_[i];
      if (!call.on_host()) {
        call.device().Launch({call.rows(), list.dim},
                             kernel::GatherList{context.ids->batch(), call.output_items(),
                                                list.slot, y + list.first_column, width});
        continue;
      }
      const size_t stride = context.job.tables[list.table].pull_width();
      const float* vectors = context.step->tables[list.table].rows.data() + stride - list.dim;
      CopyListVectors(*context.step, list, vectors, stride, width, y);
    }
    return {};
  }

  Status Backward(OpCall& call) const override {
    const StepContext& context = call.context();
    if (!call.on_host()) {
      const size_t* columns = call.State<DeviceArray<size_t>>(call.device(), first_columns_).data();
      context.ids->AddGradients([&](const kernel::KeyPieces& pieces) {
        return kernel::ScatterLists{
            pieces,  call.output_items(),    lists_[0].slot,     lists_.size(),
            columns, call.output_gradient(), call.output_width()};
      });
      return {};
    }
    for (const ListColumns& list : lists_) {
      if (context.phase.pushes[list.table] == Phase::Push::kNone) continue;
      AddListGradients(*context.step, list, call.output_gradient(), call.output_width(),
                       context.tables[list.table].gradients.data());
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> /*inputs*/) const override {
    OnnxBuilder::Names parts;
    for (const ListColumns& list : lists_) {
      if (list.dim == 0) continue;
      const size_t end = onnx.job().tables[list.table].pull_width();
      const std::string rows =
          onnx.ListOf(onnx.IdsOf(list.table).pulled, list.slot, onnx.ItemsOf(axis_).length);
      parts.push_back(onnx.AsRows(onnx.Slice(rows, end - list.dim, end), list.dim));
    }
    return onnx.Apply("Concat", parts, "axis", 1);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    std::vector<size_t> columns;
    for (const ListColumns& list : lists_) {
      AppendRange(list.input_column, list.input_column + list.dim, &columns);
    }
    return LabelsAt(inputs[0], columns);
  }

  // The lists are shared all together or not at all, so the first one's scalar stands for them.
  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    SharedColumns columns;
    columns.assign(lists_.back().first_column + lists_.back().dim,
                   inputs[0][lists_[0].input_column - 1]);
    return columns;
  }

 private:
  std::vector<ListColumns> lists_;
  std::vector<size_t> first_columns_;  // Of each list, for the device.
  ItemAxis axis_;
};

}  // namespace

OpType SequenceType() { return {"sequence", 0, 0, OpType::New<SequenceOp>, true, nullptr, true}; }

}  // namespace psctl
