#pragma once

#include "engine/device/device.h"
#include "engine/graph/net_shape.h"

namespace psctl {

// DenseValues in a device's memory. Copies follow the rules of Device::Upload and Download, and the
// host's values must have the same sizes.
class DeviceValues {
 public:
  // `device` must outlive this.
  explicit DeviceValues(Device& device) : device_(device) {}

  // The values are not initialised.
  void Allocate(const NetShape& shape) {
    weights_ = {weight_memory_.Room(shape.weight_count), shape.weight_count};
    norm_stats_ = {stats_memory_.Room(shape.norm_stats_size), shape.norm_stats_size};
  }

  std::span<float> weights() const { return weights_; }
  std::span<double> norm_stats() const { return norm_stats_; }

  void Upload(const DenseValues& values) {
    device_.Upload(values.weights.data(), weights_.size_bytes(), weights_.data());
    UploadNormStats(values);
  }

  void Download(DenseValues* values) {
    device_.Download(weights_.data(), weights_.size_bytes(), values->weights.data());
    DownloadNormStats(values);
  }

  void UploadNormStats(const DenseValues& values) {
    device_.Upload(values.norm_stats.data(), norm_stats_.size_bytes(), norm_stats_.data());
  }

  void DownloadNormStats(DenseValues* values) {
    device_.Download(norm_stats_.data(), norm_stats_.size_bytes(), values->norm_stats.data());
  }

  void Clear() {
    device_.Launch({1, weights_.size()}, kernel::Zero{weights_.data()});
    // The sum of no pieces.
    device_.Launch({1, norm_stats_.size()},
                   kernel::SumPieces<double>{nullptr, 0, 0, norm_stats_.data()});
  }

 private:
  Device& device_;
  DeviceArray<float> weight_memory_{device_};
  DeviceArray<double> stats_memory_{device_};
  std::span<float> weights_;
  std::span<double> norm_stats_;
};

}  // namespace psctl
