#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/model/cross_net.h"
#include "engine/model/data_norm.h"
#include "engine/model/linear.h"
#include "engine/model/mlp.h"
#include "engine/model/net.h"
#include "engine/model/objective.h"
#include "engine/model/pooling.h"
#include "engine/model/shallow.h"

namespace psctl {
namespace {

// Every model is this one, with some of its parts empty:
//
//   pool -> data_norm -> cross layers -> hidden layers -> each head's layers -> its logit
//      `-> linear and pair terms ---------------------------------------------^
class CpuNet final : public Net {
 public:
  CpuNet(const Job& job, const Phase& phase, const NetShape& shape)
      : job_(job),
        phase_(phase),
        shape_(shape),
        objective_(job),
        shallow_(job, phase, shape),
        cross_(shape.cross),
        hidden_(shape.hidden) {
    for (const HeadShape& head : shape.heads) towers_.push_back({Mlp(head.hidden), nullptr, {}});
  }

  Result<std::span<const float>> Forward(const Step& step, const DenseValues& values,
                                         DenseValues* gradients) override {
    const size_t rows = step.batch.count;
    const float* weights = values.weights.data();
    const bool training = gradients != nullptr;
    input_.resize(rows * shape_.input_width);
    Pool(job_, phase_, shape_, step, input_.data());
    if (shallow()) shallow_.Forward(step, input_.data());
    if (phase_.data_norm) {
      norm_.Forward(values.norm_stats, input_, training ? gradients->norm_stats.data() : nullptr);
    }
    if (shallow()) terms_ = shallow_.AddSide(weights, input_.data());

    const Dropout dropout = {training ? phase_.model.dropout : 0, job_.seed, step.number,
                             step.first_of_all};
    const float* shared = hidden_.Forward(
        weights, rows, cross_.Forward(weights, rows, input_.data(), training), dropout, training);
    outputs_.resize(rows * towers_.size());
    column_.resize(rows);
    for (size_t head = 0; head < towers_.size(); ++head) {
      Tower& tower = towers_[head];
      tower.top = tower.layers.Forward(weights, rows, shared, dropout, training);
      LinearForward(shape_.heads[head].output, weights, Activation::kNone, rows, tower.top,
                    column_.data());
      const float scale = ScaleOf(head, weights);
      for (size_t row = 0; row < rows; ++row) {
        outputs_[row * towers_.size() + head] =
            column_[row] + (shallow() ? scale * terms_[row] : 0);
      }
    }
    return std::span<const float>(outputs_);
  }

  Status Backward(const DenseValues& values, Step* step, DenseValues* gradients) override {
    const std::span<const float> output_gradients = objective_.Gradients(step->batch, outputs_);
    const size_t rows = step->batch.count;
    const float* weights = values.weights.data();
    float* dense = phase_.trains_dense ? gradients->weights.data() : nullptr;
    const bool tables = phase_.TrainsAnyTable();
    dterms_.assign(rows, 0);
    for (size_t head = 0; head < towers_.size(); ++head) {
      for (size_t row = 0; row < rows; ++row) {
        column_[row] = output_gradients[row * towers_.size() + head];
      }
      BackwardHead(head, weights, dense);
    }
    if (shallow() && dense != nullptr) shallow_.SideGradients(dterms_, input_.data(), dense);

    const std::span<float> dinput =
        hidden_.Backward(weights, dshared_, dense, tables || !shape_.cross.empty());
    cross_.Backward(weights, dinput, dense);
    if (!tables) return {};
    if (phase_.data_norm) norm_.Backward(dinput);
    Unpool(job_, phase_, shape_, dinput.empty() ? nullptr : dinput.data(), step);
    if (shallow()) shallow_.AddTableGradients(dterms_, step);
    return {};
  }

 private:
  struct Tower {
    Mlp layers;
    const float* top;  // The input of the head's output layer.
    AlignedFloats dtop;
  };

  bool shallow() const { return phase_.model.HasLinearTerm(); }

  float ScaleOf(size_t head, const float* weights) const {
    const std::optional<Tensor>& scale = shape_.heads[head].scale;
    return scale ? weights[scale->offset] : 1;
  }

  // Adds what the head's gradient, in column_, gives to dterms_ and dshared_.
  void BackwardHead(size_t head, const float* weights, float* dense) {
    const HeadShape& shape = shape_.heads[head];
    const size_t rows = column_.size();
    if (shallow()) {
      const float scale = ScaleOf(head, weights);
      float dscale = 0;
      for (size_t row = 0; row < rows; ++row) {
        dterms_[row] += scale * column_[row];
        dscale += terms_[row] * column_[row];
      }
      if (shape.scale && dense != nullptr) dense[shape.scale->offset] = dscale;
    }
    if (dense != nullptr) {
      LinearWeightGradients(shape.output, rows, towers_[head].top, column_.data(), dense);
    }
    AlignedFloats& dtop = towers_[head].dtop;
    dtop.resize(rows * shape.output.inputs());
    LinearInputGradient(shape.output, weights, rows, column_.data(), dtop.data());
    const std::span<float> dshared = towers_[head].layers.Backward(weights, dtop, dense, true);
    if (head == 0) {
      dshared_ = dshared;
    } else {
      AddTo(dshared, dshared_.data());
    }
  }

  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  Objective objective_;
  DataNorm norm_;
  ShallowTerms shallow_;
  CrossNet cross_;
  Mlp hidden_;
  std::vector<Tower> towers_;

  AlignedFloats input_;
  std::span<const float> terms_;
  std::vector<float> column_;  // One head's logits, or their gradients.
  std::vector<float> outputs_;
  std::vector<float> dterms_;
  std::span<float> dshared_;  // Lies in the first head's buffers.
};

}  // namespace

std::unique_ptr<Net> NewCpuNet(const Job& job, size_t phase, const NetShape& shape) {
  return std::make_unique<CpuNet>(job, job.phases[phase], shape);
}

}  // namespace psctl
