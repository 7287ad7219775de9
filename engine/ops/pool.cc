// The op `pool`, which makes a net's input of a step's pulled rows and dense features. Each slot's
// rows are summed or averaged, and an empty slot gives zeros. If the phase sees counts, they are
// pooled too, without the ids' weights, and put on a logarithmic scale (Paddle's "cvm").
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// Rows are visited in tiles, so that the part of the input being filled stays in cache.
constexpr size_t kTileRows = 16;

// Some rows of a step, and some columns of each slot of one table in a net's input.
template <typename T>
struct Tile {
  T* At(const Step::Use& use) const { return input + use.row * stride + columns[use.slot]; }

  size_t table;
  size_t first;
  size_t end;
  T* input;
  size_t stride;
  const size_t* columns;  // The first of each slot.
  size_t width;
};

// `pulled` is the first key's first column of those that the tile has.
PSCTL_VECTORIZED void PoolTile(const Step& step, Tile<float> tile, const float* pulled,
                               size_t pull_width, bool with_factors) {
  WithWidth(
      tile.width, [&](auto width) __attribute__((always_inline)) {
        step.ForEachUse(
            tile.table, tile.first,
            tile.end, [=](const Step::Use& use) __attribute__((always_inline)) {
              AddScaled(with_factors ? use.factor : 1, pulled + use.number * pull_width, width,
                        tile.At(use));
            });
      });
}

PSCTL_VECTORIZED void UnpoolTile(const Step& step, Tile<const float> tile, float* gradients) {
  WithWidth(
      tile.width, [&](auto width) __attribute__((always_inline)) {
        step.ForEachUse(
            tile.table, tile.first,
            tile.end, [=](const Step::Use& use) __attribute__((always_inline)) {
              AddScaled(use.factor, tile.At(use), width, gradients + use.number * width);
            });
      });
}

// Sums become means if the slot wants that. Shows then become ln(1 + shows), and each other count
// the logarithm of its rate.
void TransformCounts(const Job& job, const Rows& batch, const Tile<float>& tile) {
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    if (job.slots[slot].table != tile.table) continue;
    const bool mean = job.slots[slot].pooling == Slot::Pooling::kMean;
    for (size_t row = tile.first; row < tile.end; ++row) {
      float* counts = tile.At({row, slot, 0, 0});
      const size_t keys = mean ? batch.Keys(row, slot).size() : 1;
      const float scale = keys > 1 ? 1 / static_cast<float>(keys) : 1;
      counts[0] = std::log(1 + scale * counts[0]);
      for (size_t i = 1; i < tile.width; ++i) {
        counts[i] = std::log(1 + scale * counts[i]) - counts[0];
      }
    }
  }
}

class PoolOp final : public Op {
 public:
  explicit PoolOp(NodeDefinition& node) : with_counts_(node.phase().counts) {
    for (const InputFeature& feature : node.job().InputFeatures(with_counts_)) {
      width_ = feature.end();
      if (!feature.is_sparse) continue;
      first_columns_.push_back(feature.first);
      scalar_columns_.push_back(feature.scalar_column());
      dense_column_ = feature.end();
    }
    node.SetOutput({1, width_});
  }

  Status Forward(OpCall& call) const override {
    const Step& step = *call.context().step;
    float* y = call.NewOutput();
    if (call.on_host()) {
      PoolOnHost(call.context().job, step, y);
      return {};
    }
    auto& state = call.State<OnDevice>(*this, call.device());
    call.device().Launch({call.rows(), dense_column_},
                         kernel::Pool{call.context().ids->batch(), state.slot_of_column.data(),
                                      state.scalar_columns.data(), y, width_});
    const size_t dense = step.batch.dense_width;
    call.device().Launch(
        {call.rows(), dense},
        kernel::CopyBlock{state.dense.Upload(step.batch.dense), dense, y + dense_column_, width_});
    return {};
  }

  // Counts get no gradient.
  Status Backward(OpCall& call) const override {
    const StepContext& context = call.context();
    if (!call.on_host()) {
      const size_t* columns = call.State<OnDevice>(*this, call.device()).scalar_columns.data();
      context.ids->AddGradients([&](const kernel::KeyPieces& pieces) {
        return kernel::Unpool{pieces, columns, call.output_gradient(), width_};
      });
      return {};
    }
    for (size_t index = 0; index < context.tables.size(); ++index) {
      if (context.phase.pushes[index] == Phase::Push::kNone) continue;
      UnpoolTile(*context.step,
                 {index, 0, call.rows(), call.output_gradient(), width_, scalar_columns_.data(),
                  context.job.tables[index].weight_width()},
                 context.tables[index].gradients.data());
    }
    return {};
  }

  // Each table's slots are pooled together, and the columns are then put in the order of the slots.
  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> /*inputs*/) const override {
    OnnxBuilder::Names blocks;
    std::vector<size_t> places;
    for (size_t index = 0; index < onnx.job().tables.size(); ++index) {
      const TableSpec& table = onnx.job().tables[index];
      const OnnxBuilder::TableIds& ids = onnx.IdsOf(index);
      const size_t counts = with_counts_ ? table.count_columns : 0;
      std::string pooled = onnx.Sum(ids.weighted, {2});
      if (counts > 0) pooled = onnx.Apply("Concat", {Counts(onnx, ids, counts), pooled}, "axis", 2);
      blocks.push_back(onnx.Apply("Flatten", {pooled}));
      for (const size_t slot : ids.slots) {
        AppendRange(first_columns_[slot], scalar_columns_[slot] + table.weight_width(), &places);
      }
    }
    if (width_ > dense_column_) {
      blocks.push_back(
          onnx.Input("dense.values", OnnxBuilder::Type::kFloat, {"rows", width_ - dense_column_}));
    }
    std::string x = onnx.Apply("Concat", blocks, "axis", 1);
    if (std::ranges::is_sorted(places)) return x;
    std::vector<size_t> order(width_);
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 0; i < places.size(); ++i) order[places[i]] = i;
    return onnx.Gather(x, order);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    return inputs[0];
  }

  std::optional<RankingForm> ForRanking(const Sharing& /*sharing*/, size_t node) const override {
    return RankingForm{std::make_unique<Ranking>(*this), {}, node};
  }

 private:
  // The shared row and a candidate's row each have zeros for the other's features.
  class Ranking final : public RankingOp {
   public:
    explicit Ranking(const PoolOp& op) : op_(op), shared_row_(op.width_) {}

    void Begin(OpCall& call, const Step& shared) override {
      op_.PoolOnHost(call.context().job, shared, shared_row_.data());
    }

    Status Forward(OpCall& call) override {
      float* y = call.NewOutput();
      op_.PoolOnHost(call.context().job, *call.context().step, y);
      for (size_t row = 0; row < call.rows(); ++row) AddTo(shared_row_, y + row * op_.width_);
      return {};
    }

   private:
    const PoolOp& op_;
    std::vector<float> shared_row_;
  };

  struct OnDevice {
    OnDevice(const PoolOp& op, Device& device)
        : slot_of_column(device, op.SlotOfEachColumn()),
          scalar_columns(device, op.scalar_columns_),
          dense(device) {}

    DeviceArray<uint32_t> slot_of_column;
    DeviceArray<size_t> scalar_columns;
    DeviceArray<float> dense;
  };

  std::vector<uint32_t> SlotOfEachColumn() const {
    std::vector<uint32_t> slots;
    for (uint32_t slot = 0; slot < first_columns_.size(); ++slot) {
      slots.resize(slot + 1 < first_columns_.size() ? first_columns_[slot + 1] : dense_column_,
                   slot);
    }
    return slots;
  }

  void PoolOnHost(const Job& job, const Step& step, float* y) const {
    const Rows& batch = step.batch;
    for (size_t first = 0; first < batch.count; first += kTileRows) {
      const size_t end = std::min(first + kTileRows, batch.count);
      std::fill(y + first * width_, y + end * width_, 0.0F);
      for (size_t index = 0; index < job.tables.size(); ++index) {
        const TableSpec& table = job.tables[index];
        const std::vector<float>& pulled = step.tables[index].rows;
        if (pulled.empty()) continue;
        Tile<float> tile = {
            index, first, end, y, width_, scalar_columns_.data(), table.weight_width()};
        PoolTile(step, tile, &pulled[table.count_columns], table.pull_width(), true);
        if (!with_counts_ || table.count_columns == 0) continue;
        tile.columns = first_columns_.data();
        tile.width = table.count_columns;
        PoolTile(step, tile, pulled.data(), table.pull_width(), false);
        TransformCounts(job, batch, tile);
      }
      for (size_t row = first; row < end; ++row) {
        std::copy_n(batch.dense.data() + row * batch.dense_width, batch.dense_width,
                    y + row * width_ + dense_column_);
      }
    }
  }

  static std::string Counts(OnnxBuilder& onnx, const OnnxBuilder::TableIds& table, size_t columns) {
    const std::string present =
        onnx.Apply("Cast", {onnx.Apply("Greater", {table.ids, onnx.Integers({0})})}, "to",
                   static_cast<int64_t>(OnnxBuilder::Type::kFloat));
    const std::string counts =
        onnx.Sum(onnx.Mul(onnx.Slice(table.pulled, 0, columns), onnx.Factors(present, table)), {2});
    const std::string logs = onnx.Apply("Log", {onnx.Add(counts, onnx.Floats({1}))});
    std::vector<float> is_rate(columns, 1);
    is_rate[0] = 0;
    return onnx.Apply("Sub", {logs, onnx.Mul(onnx.Slice(logs, 0, 1), onnx.Floats(is_rate))});
  }

  const bool with_counts_;
  std::vector<size_t> first_columns_;   // For each slot.
  std::vector<size_t> scalar_columns_;  // For each slot.
  size_t dense_column_ = 0;
  size_t width_ = 0;
};

}  // namespace

OpType PoolType() { return {"pool", 0, 0, OpType::New<PoolOp>, true}; }

}  // namespace psctl
