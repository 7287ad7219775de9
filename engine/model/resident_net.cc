#include "engine/model/resident_net.h"

#include <array>
#include <numeric>

#include "engine/model/objective.h"

namespace psctl {

std::unique_ptr<ResidentNet> ResidentNet::New(const Options& options) {
  if (!options.job.phases[options.phase].trains_dense) return nullptr;
  auto optimizer =
      DeviceOptimizer::New(options.job, options.phase, options.shape.weight_count, options.device);
  if (optimizer == nullptr) return nullptr;
  return std::unique_ptr<ResidentNet>(new ResidentNet(options, std::move(optimizer)));
}

ResidentNet::ResidentNet(const Options& options, std::unique_ptr<DeviceOptimizer> optimizer)
    : options_(options),
      optimizer_(std::move(optimizer)),
      values_(options.executor.device_values()),
      gradients_(options.executor.device_gradients()),
      norm_decays_(options.device, options.shape.NormDecays()),
      squares_(options.device) {}

Status ResidentNet::Begin() {
  gradients_.Clear();
  PSCTL_TRY(options_.device.Wait());
  OptimizerState state = optimizer_->NewState();
  PSCTL_TRY(options_.store.ReadState(options_.phase, &state));
  return optimizer_->Upload(state);
}

// The device makes enough pieces to keep a GPU busy, and adds them up to a few for the host.
Result<double> ResidentNet::SumSquaredGradients() {
  constexpr size_t kPieces = 1 << 15;
  std::array<double, 32> sums = {};
  Device& device = options_.device;
  double* pieces = squares_.Room(kPieces + sums.size());
  const std::span<const float> gradients = gradients_.weights();
  device.Launch({1, kPieces},
                kernel::SumSquares{gradients.data(), gradients.size(), kPieces, pieces});
  device.Launch({1, sums.size()}, kernel::SumPieces<double>{pieces, kPieces / sums.size(),
                                                            sums.size(), pieces + kPieces});
  device.Download(pieces + kPieces, sizeof sums, sums.data());
  PSCTL_TRY(device.Wait());
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

Status ResidentNet::Regularize(Step* step) {
  const Phase& phase = options_.job.phases[options_.phase];
  float* gradients = gradients_.weights().data();
  for (const Tensor& tensor : options_.shape.tensors) {
    const float factor = PenaltyFactor(phase, tensor, *step);
    if (factor == 0) continue;
    options_.device.Launch({1, tensor.size()},
                           kernel::ScaleAndAdd{1, gradients + tensor.offset, factor,
                                               values_.weights().data() + tensor.offset});
  }
  PenalizeRows(options_.job, phase, step);
  if (!phase.clip_norm) return {};
  PSCTL_ASSIGN(const double squares, SumSquaredGradients());
  const float factor = ClipRows(phase, squares, step);
  if (factor == 1) return {};
  options_.device.Launch({1, gradients_.weights().size()},
                         kernel::ScaleAndAdd{factor, gradients, 0, gradients});
  return {};
}

// The gradient of a split layer's slice covers all ranks' examples already.
Status ResidentNet::SumOverRanks() {
  PSCTL_TRY(options_.device.Wait());
  for (const auto [first, count] : options_.shape.UnsplitRanges()) {
    PSCTL_TRY(options_.ranks->AllReduce(gradients_.weights().subspan(first, count)));
  }
  return options_.ranks->AllReduce(gradients_.norm_stats());
}

Status ResidentNet::Update(const Step& step, size_t examples) {
  if (examples == 0) return {};
  if (!step.HasWork()) gradients_.Clear();
  if (options_.ranks != nullptr) PSCTL_TRY(SumOverRanks());
  options_.device.Launch({1, values_.norm_stats().size()},
                         kernel::MergeNormStats{values_.norm_stats().data(), norm_decays_.data(),
                                                gradients_.norm_stats().data()});
  optimizer_->Update(values_.weights().data(), gradients_.weights().data(), examples,
                     step.rate_scale);
  return {};
}

Status ResidentNet::End(DenseValues* values) {
  values_.Download(values);
  PSCTL_TRY(options_.device.Wait());
  OptimizerState state = optimizer_->NewState();
  PSCTL_TRY(optimizer_->Download(&state));
  return options_.store.Write(options_.phase, *values, state);
}

}  // namespace psctl
