#pragma once

#include <functional>

#include "engine/batch/step.h"
#include "engine/device/device.h"

namespace psctl {

// A step's ids and pulled rows on a device, and the gradients that ops give those rows.
class DeviceBatch {
 public:
  // Makes the kernel that sums what some ids contribute to their key's gradient.
  using GradientKernel = std::function<kernel::Any(const kernel::KeyPieces& pieces)>;

  // All must outlive this.
  DeviceBatch(Device& device, const Job& job, const Phase& phase);

  void Upload(const Step& step);

  // Of the step that was uploaded last.
  const kernel::Batch& batch() const { return batch_; }

  // A backward pass calls these in this order. They skip tables that the phase does not train.
  // AddGradients launches the kernel once for each table, and may be called by several ops.
  void BeginGradients(const Step& step);
  void AddGradients(const GradientKernel& make_kernel);
  void DownloadGradients(Step* step);

 private:
  // A table's ids in the order of their keys, cut into pieces.
  struct TableWork {
    size_t table;
    DeviceArray<uint32_t> ids;
    DeviceArray<uint32_t> piece_begins;  // [pieces + 1], in `ids`.
    DeviceArray<uint32_t> key_begins;    // [keys + 1], in the pieces.
    DeviceArray<float> gradients;
    size_t pieces = 0;
    size_t keys = 0;
  };

  void SortIds(const Step& step, size_t table);

  Device& device_;
  const Job& job_;
  kernel::Batch batch_ = {};

  DeviceArray<kernel::Slot> slots_{device_};
  DeviceArray<uint32_t> offsets_{device_};
  DeviceArray<uint32_t> numbers_{device_};
  DeviceArray<uint32_t> cells_{device_};
  DeviceArray<float> key_weights_{device_};
  DeviceArray<float> factors_{device_};
  DeviceArray<float> pulled_{device_};
  DeviceArray<float> pieces_{device_};
  std::vector<TableWork> trained_;

  // On the host.
  std::vector<size_t> table_offsets_;
  std::vector<kernel::Slot> slot_list_;
  std::vector<uint32_t> ids_;
  std::vector<uint32_t> next_id_;
  std::vector<uint32_t> piece_begins_;
  std::vector<uint32_t> key_begins_;
};

}  // namespace psctl
