#pragma once

#include "engine/device/device.h"
#include "engine/model/net_shape.h"

namespace psctl {

// A step's ids and pulled rows on a device, and the way from them to a net's input and back. It
// does what pooling.h and ShallowTerms do on the host. Arrays are on the device.
class DeviceBatch {
 public:
  // All must outlive this.
  DeviceBatch(Device& device, const Job& job, const Phase& phase, const NetShape& shape);

  // Uploads the step, and writes input[rows][input_width].
  void Pool(const Step& step, float* input);

  // Adds the scalar weights and the pair term to terms[rows]. `input` is before data_norm.
  void AddTerms(const float* input, float* terms);

  // Downloads the gradients of the tables that the phase trains, from those of the input and of the
  // terms. Either may be null.
  void Unpool(const float* dinput, const float* dterms, Step* step);

 private:
  // A table's ids in the order of their keys, cut into pieces.
  struct TableWork {
    DeviceArray<uint32_t> ids;
    DeviceArray<uint32_t> piece_begins;
    DeviceArray<uint32_t> key_begins;
    DeviceArray<float> gradients;
  };

  void SortIds(const Step& step, size_t table);

  Device& device_;
  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  size_t dim_ = 0;  // 0 without a pair term.
  size_t rows_ = 0;
  kernel::Batch batch_ = {};

  DeviceArray<uint32_t> slot_of_column_{device_};
  DeviceArray<size_t> scalar_columns_{device_};
  DeviceArray<kernel::Slot> slots_{device_};
  DeviceArray<uint32_t> offsets_{device_};
  DeviceArray<uint32_t> numbers_{device_};
  DeviceArray<uint32_t> cells_{device_};
  DeviceArray<float> key_weights_{device_};
  DeviceArray<float> factors_{device_};
  DeviceArray<float> pulled_{device_};
  DeviceArray<float> dense_{device_};
  DeviceArray<float> vector_sums_{device_};
  DeviceArray<float> pairs_{device_};
  DeviceArray<float> pieces_{device_};
  std::vector<TableWork> tables_;

  // On the host.
  std::vector<size_t> table_offsets_;
  std::vector<kernel::Slot> slot_list_;
  std::vector<uint32_t> ids_;
  std::vector<uint32_t> next_id_;
  std::vector<uint32_t> piece_begins_;
  std::vector<uint32_t> key_begins_;
};

}  // namespace psctl
