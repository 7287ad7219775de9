#include "engine/device/staged_collective.h"

#include "engine/base/bytes.h"

namespace psctl {
namespace {

class StagedCollective final : public Collective {
 public:
  StagedCollective(Device& device, std::unique_ptr<Collective> carrier)
      : device_(device), carrier_(std::move(carrier)) {}

  size_t rank() const override { return carrier_->rank(); }
  size_t size() const override { return carrier_->size(); }

  Status Run(const Operation& operation) override {
    const size_t out_bytes = Total(operation.out_sizes);
    const size_t in_bytes = Total(operation.in_sizes);
    char* out = AtLeast(out_bytes, &out_);
    char* in = AtLeast(in_bytes, &in_);
    device_.Download(operation.out, out_bytes, out);
    PSCTL_TRY(device_.Wait());
    PSCTL_TRY(carrier_->Run({operation.kind, out, operation.out_sizes, in, operation.in_sizes}));
    device_.Upload(in, in_bytes, operation.in);
    return {};
  }

 private:
  Device& device_;
  const std::unique_ptr<Collective> carrier_;
  std::vector<char> out_;
  std::vector<char> in_;
};

}  // namespace

std::unique_ptr<Collective> NewStagedCollective(Device& device,
                                                std::unique_ptr<Collective> carrier) {
  return std::make_unique<StagedCollective>(device, std::move(carrier));
}

}  // namespace psctl
