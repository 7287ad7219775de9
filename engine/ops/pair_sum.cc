// The op `pair_sum`: the sum of the dot products of all pairs of ids in some `slots` of a row, also
// within one slot. That is half of the squared length of their sum, less their squared lengths.
#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// The vectors of one table's ids.
struct PairedVectors {
  const float* Of(const Step::Use& use) const { return first + use.number * stride; }

  size_t table;
  const char* is_chosen;  // For each slot.
  const float* first;     // That of the first key.
  size_t stride;
  size_t dim;
};

// For each row and dimension, adds the vectors to `sums`, and their squares to `squares`.
PSCTL_VECTORIZED void SumVectors(const Step& step, PairedVectors vectors, float* sums,
                                 float* squares) {
  WithWidth(
      vectors.dim, [&](auto dim) __attribute__((always_inline)) {
        step.ForEachUse(
            vectors.table, 0,
            step.batch.count, [=](const Step::Use& use) __attribute__((always_inline)) {
              if (vectors.is_chosen[use.slot] == 0) return;
              const float* __restrict vector = vectors.Of(use);
              float* __restrict sum = sums + use.row * dim;
              float* __restrict square = squares + use.row * dim;
              for (size_t d = 0; d < dim; ++d) {
                const float value = use.factor * vector[d];
                sum[d] += value;
                square[d] += value * value;
              }
            });
      });
}

void TurnSquaresIntoPairs(const float* sums, size_t count, float* squares) {
  for (size_t i = 0; i < count; ++i) squares[i] = (sums[i] * sums[i] - squares[i]) / 2;
}

// Each vector is paired with the sum of all the others.
PSCTL_VECTORIZED void AddPairGradients(const Step& step, PairedVectors vectors, const float* sums,
                                       const float* dy, float* gradients) {
  WithWidth(
      vectors.dim, [&](auto dim) __attribute__((always_inline)) {
        step.ForEachUse(
            vectors.table, 0,
            step.batch.count, [=](const Step::Use& use) __attribute__((always_inline)) {
              if (vectors.is_chosen[use.slot] == 0) return;
              const float* __restrict vector = vectors.Of(use);
              const float* __restrict sum = sums + use.row * dim;
              float* __restrict gradient = gradients + use.number * (1 + dim) + 1;
              const float scale = dy[use.row] * use.factor;
              for (size_t d = 0; d < dim; ++d) {
                gradient[d] += scale * (sum[d] - use.factor * vector[d]);
              }
            });
      });
}

class PairSumOp final : public Op {
 public:
  explicit PairSumOp(NodeDefinition& node)
      : is_chosen_(node.job().slots.size()), has_chosen_slot_(node.job().tables.size()) {
    const Job& job = node.job();
    for (const size_t slot : node.ReadPositions("slots", job.slots.size())) {
      const size_t table = job.slots[slot].table;
      if (dim_ == 0) dim_ = job.tables[table].dim;
      if (dim_ == 0 || job.tables[table].dim != dim_) node.Fail("the slots need one dim above 0");
      is_chosen_[slot] = 1;
      has_chosen_slot_[table] = true;
    }
    node.SetOutput({1, 1});
  }

  Status Forward(OpCall& call) const override {
    const StepContext& context = call.context();
    State& state = StateOf(call);
    const size_t count = call.rows() * dim_;
    float* sums = state.sums.Room(count);
    float* pairs = state.pairs.Room(count);
    if (call.on_host()) {
      std::fill_n(sums, count, 0.0F);
      std::fill_n(pairs, count, 0.0F);
      AddVectors(context.job, *context.step, sums, pairs);
      TurnSquaresIntoPairs(sums, count, pairs);
    } else {
      call.device().Launch(
          {call.rows(), dim_},
          kernel::SumPairs{context.ids->batch(), state.is_chosen.data(), dim_, sums, pairs});
    }
    SumDimensions(call, pairs);
    return {};
  }

  Status Backward(OpCall& call) const override {
    const StepContext& context = call.context();
    const State& state = StateOf(call);
    const float* dy = call.output_gradient();
    if (!call.on_host()) {
      context.ids->AddGradients([&](const kernel::KeyPieces& pieces) {
        return kernel::UnpoolPairs{pieces, state.is_chosen.data(), state.sums.data(), dy};
      });
      return {};
    }
    for (const PairedVectors& vectors : ListVectors(context.job, *context.step)) {
      if (context.phase.pushes[vectors.table] == Phase::Push::kNone) continue;
      AddPairGradients(*context.step, vectors, state.sums.data(), dy,
                       context.tables[vectors.table].gradients.data());
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> /*inputs*/) const override {
    std::string sums;
    std::string squares;
    for (size_t table = 0; table < has_chosen_slot_.size(); ++table) {
      if (!has_chosen_slot_[table]) continue;
      const OnnxBuilder::TableIds& ids = onnx.IdsOf(table);
      std::vector<size_t> chosen;
      for (size_t i = 0; i < ids.slots.size(); ++i) {
        if (is_chosen_[ids.slots[i]] != 0) chosen.push_back(i);
      }
      std::string vectors = onnx.Slice(ids.weighted, 1, 1 + dim_);
      if (chosen.size() < ids.slots.size()) vectors = onnx.Gather(vectors, chosen);
      sums = onnx.Add(sums, onnx.Sum(vectors, {1, 2}));
      squares = onnx.Add(squares, onnx.Sum(onnx.Mul(vectors, vectors), {1, 2}));
    }
    const std::string twice =
        onnx.Sum(onnx.Apply("Sub", {onnx.Mul(sums, sums), squares}), {1}, true);
    return onnx.Mul(twice, onnx.Floats({0.5F}));
  }

  std::optional<RankingForm> ForRanking(const Sharing& /*sharing*/, size_t node) const override {
    return RankingForm{std::make_unique<Ranking>(*this), {}, node};
  }

 private:
  // Each candidate's sums start from those of the shared ids.
  class Ranking final : public RankingOp {
   public:
    explicit Ranking(const PairSumOp& op) : op_(op) {}

    void Begin(OpCall& call, const Step& shared) override {
      shared_sums_.assign(op_.dim_, 0);
      shared_squares_.assign(op_.dim_, 0);
      op_.AddVectors(call.context().job, shared, shared_sums_.data(), shared_squares_.data());
    }

    Status Forward(OpCall& call) override {
      sums_.clear();
      pairs_.clear();
      for (size_t row = 0; row < call.rows(); ++row) {
        AppendAll(shared_sums_, &sums_);
        AppendAll(shared_squares_, &pairs_);
      }
      op_.AddVectors(call.context().job, *call.context().step, sums_.data(), pairs_.data());
      TurnSquaresIntoPairs(sums_.data(), sums_.size(), pairs_.data());
      op_.SumDimensions(call, pairs_.data());
      return {};
    }

   private:
    const PairSumOp& op_;
    std::vector<float> shared_sums_;
    std::vector<float> shared_squares_;
    std::vector<float> sums_;  // As in State.
    std::vector<float> pairs_;
  };

  struct State {
    State(Device& device, std::span<const char> flags)
        : is_chosen(device, flags), sums(device), pairs(device) {}

    DeviceArray<char> is_chosen;
    DeviceArray<float> sums;   // [rows][dim]: the sum of each row's vectors.
    DeviceArray<float> pairs;  // [rows][dim]: each dimension's part of the output.
  };

  State& StateOf(OpCall& call) const { return call.State<State>(call.device(), is_chosen_); }

  std::vector<PairedVectors> ListVectors(const Job& job, const Step& step) const {
    std::vector<PairedVectors> list;
    for (size_t table = 0; table < has_chosen_slot_.size(); ++table) {
      const std::vector<float>& pulled = step.tables[table].rows;
      if (!has_chosen_slot_[table] || pulled.empty()) continue;
      const size_t stride = job.tables[table].pull_width();
      list.push_back({table, is_chosen_.data(), &pulled[stride - dim_], stride, dim_});
    }
    return list;
  }

  void AddVectors(const Job& job, const Step& step, float* sums, float* squares) const {
    for (const PairedVectors& vectors : ListVectors(job, step)) {
      SumVectors(step, vectors, sums, squares);
    }
  }

  void SumDimensions(OpCall& call, const float* pairs) const {
    call.device().Launch({call.rows(), 1},
                         kernel::SumRow{pairs, {dim_, nullptr, dim_, nullptr}, call.NewOutput()});
  }

  std::vector<char> is_chosen_;        // For each slot.
  std::vector<bool> has_chosen_slot_;  // For each table.
  size_t dim_ = 0;
};

}  // namespace

OpType PairSumType() { return {"pair_sum", 0, 0, OpType::New<PairSumOp>, true}; }

}  // namespace psctl
