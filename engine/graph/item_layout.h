#pragma once

#include "engine/batch/step.h"
#include "engine/device/device.h"

namespace psctl {

// Which rows belong to which example, for the values that have one ItemAxis.
class ItemLayout {
 public:
  // `device` must outlive this.
  ItemLayout(Device& device, const ItemAxis& axis)
      : axis_(axis), begins_(device), examples_(device) {}

  const ItemAxis& axis() const { return axis_; }

  void Update(const Job& job, const Rows& batch);

  // Of the batch of the last Update. The arrays are on the device.
  size_t count() const { return host_examples_.size(); }
  kernel::Items items() const { return {begins_.data(), examples_.data()}; }

 private:
  const ItemAxis axis_;
  DeviceArray<uint32_t> begins_;
  DeviceArray<uint32_t> examples_;
  std::vector<uint32_t> host_begins_;
  std::vector<uint32_t> host_examples_;
};

}  // namespace psctl
