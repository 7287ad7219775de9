#pragma once

#include "engine/batch/step.h"
#include "engine/device/device.h"

namespace psctl {

// Returns how many items an example of the batch has.
size_t CountItems(const Job& job, const ItemAxis& axis, const Rows& batch, size_t example);

// Which rows belong to which example, for the values that have one ItemAxis.
class ItemLayout {
 public:
  // `device` must outlive this.
  ItemLayout(Device& device, const ItemAxis& axis)
      : axis_(axis), begins_(device), examples_(device) {}

  const ItemAxis& axis() const { return axis_; }

  void Update(const Job& job, const Rows& batch);
  void UpdateToEqualLengths(size_t examples, size_t length);

  // Of the batch of the last Update. The arrays are on the device.
  size_t count() const { return host_examples_.size(); }
  kernel::Items items() const { return {begins_.data(), examples_.data()}; }

 private:
  template <typename Length>
  void Fill(size_t examples, Length length_of);

  const ItemAxis axis_;
  DeviceArray<uint32_t> begins_;
  DeviceArray<uint32_t> examples_;
  std::vector<uint32_t> host_begins_;
  std::vector<uint32_t> host_examples_;
};

}  // namespace psctl
