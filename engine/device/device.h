// Something with memory of its own that runs kernels and matrix products: a GPU, or the host.
#pragma once

#include <memory>
#include <span>

#include "engine/base/status.h"
#include "engine/device/kernels.h"
#include "engine/device/multiply.h"

namespace psctl {

// Calls only queue work, which runs in the order of the calls. After the first failure, later calls
// do nothing, and Wait returns that failure. Not thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;  // Waits for queued work first. Null is allowed.

  // Copies from the host to the device. `from` is read before the call returns. The copy may
  // overlap with work that is already queued. REQUIRES: nothing since the last Wait has used `to`.
  virtual void Upload(const void* from, size_t bytes, void* to) = 0;

  // Copies from the device to the host. `to` is filled by the next Wait. The copy may overlap with
  // work that is queued later. REQUIRES: nothing changes `from` until that Wait.
  virtual void Download(const void* from, size_t bytes, void* to) = 0;

  virtual void Launch(kernel::Grid grid, const kernel::Any& body) = 0;
  virtual void Multiply(const Product& product) = 0;

  // Returns once all queued work is done.
  virtual Status Wait() = 0;
};

// Returns a device that runs each call synchronously, on the calling thread.
std::unique_ptr<Device> NewHostDevice();

// An array on a device. Its memory only grows, and is not initialised.
template <typename T>
class DeviceArray {
 public:
  // `device` must outlive this.
  explicit DeviceArray(Device& device) : device_(&device) {}
  DeviceArray(Device& device, std::span<const T> values) : device_(&device) { Upload(values); }
  DeviceArray(DeviceArray&& other) noexcept
      : device_(other.device_),
        data_(std::exchange(other.data_, nullptr)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~DeviceArray() { device_->Free(data_); }

  T* data() const { return data_; }

  // Ensures capacity for `count` values, and returns the array. Growing discards the contents.
  T* Room(size_t count) {
    if (count <= capacity_) return data_;
    device_->Free(data_);
    // Over-allocate when growing: sizes vary from step to step, and GPU allocation is slow.
    capacity_ = capacity_ == 0 ? count : count + count / 4;
    return data_ = static_cast<T*>(device_->Allocate(capacity_ * sizeof(T)));
  }

  T* Upload(std::span<const T> values) {
    device_->Upload(values.data(), values.size_bytes(), Room(values.size()));
    return data_;
  }

 private:
  Device* device_;
  T* data_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace psctl
