// Something with memory of its own that runs kernels and matrix products: a GPU, or the host.
#pragma once

#include <memory>
#include <span>

#include "engine/base/status.h"
#include "engine/device/kernels.h"
#include "engine/device/multiply.h"

namespace psctl {

// Calls only queue their work, which runs in their order. The first failure sticks: later calls do
// nothing, and Wait returns it. For one thread at a time.
class Device {
 public:
  virtual ~Device() = default;

  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;  // Once the queued work is done. Null is allowed.

  // `from` is read at once. The copy may run beside the work that is queued already.
  // REQUIRES: nothing since the last Wait has used `to`.
  virtual void Upload(const void* from, size_t bytes, void* to) = 0;

  // `to` is filled by the next Wait. The copy may run beside the work that is queued later.
  // REQUIRES: nothing changes `from` until then.
  virtual void Download(const void* from, size_t bytes, void* to) = 0;

  virtual void Launch(kernel::Grid grid, const kernel::Any& body) = 0;
  virtual void Multiply(const Product& product) = 0;

  // Returns once all queued work is done.
  virtual Status Wait() = 0;
};

// It does each call's work at once, on the calling thread.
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

  // Makes room for that many values. If it has to grow, those that it had are lost.
  T* Room(size_t count) {
    if (count <= capacity_) return data_;
    device_->Free(data_);
    // Sizes vary from step to step, and a GPU is slow to allocate.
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
