#include "engine/collective/summing_collective.h"

#include <algorithm>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

// Adds `arrays` consecutive arrays of `count` values into the first. It adds neighbours, then
// neighbouring pairs, and so on.
template <typename T>
void AddPairwise(T* values, size_t arrays, size_t count) {
  for (size_t distance = 1; distance < arrays; distance *= 2) {
    for (size_t first = 0; first + distance < arrays; first += 2 * distance) {
      T* sums = values + first * count;
      const T* terms = sums + distance * count;
      for (size_t i = 0; i < count; ++i) sums[i] += terms[i];
    }
  }
}

class SummingCollective final : public Collective {
 public:
  explicit SummingCollective(std::unique_ptr<Collective> carrier) : carrier_(std::move(carrier)) {}

  size_t rank() const override { return carrier_->rank(); }
  size_t size() const override { return carrier_->size(); }

  Status Run(const Operation& operation) override {
    switch (operation.kind) {
      case Operation::Kind::kSumFloats:
        return SumEverywhere(operation.out, operation.out_sizes[0], operation.in, &float_terms_);
      case Operation::Kind::kSumDoubles:
        return SumEverywhere(operation.out, operation.out_sizes[0], operation.in, &double_terms_);
      case Operation::Kind::kReduceScatter:
        PSCTL_TRY(SumOwnPart(operation.out, operation.out_sizes, &float_terms_));
        std::copy_n(float_terms_.data(), operation.in_sizes[0] / sizeof(float),
                    static_cast<float*>(operation.in));
        return {};
      default:
        return carrier_->Run(operation);
    }
  }

 private:
  // Leaves the sum of every rank's part for this rank at the front of `terms`.
  template <typename T>
  Status SumOwnPart(const void* parts, Sizes sizes, std::vector<T>* terms) {
    const size_t count = sizes[rank()] / sizeof(T);
    term_sizes_.assign(size(), sizes[rank()]);
    T* values = AtLeast(size() * count, terms);
    PSCTL_TRY(carrier_->AllToAll(parts, sizes, values, term_sizes_));
    AddPairwise(values, size(), count);
    return {};
  }

  template <typename T>
  Status SumEverywhere(const void* values, size_t bytes, void* sums, std::vector<T>* terms) {
    const size_t count = bytes / sizeof(T);
    part_sizes_.clear();
    for (size_t part = 0; part < size(); ++part) {
      part_sizes_.push_back((count * (part + 1) / size() - count * part / size()) * sizeof(T));
    }
    PSCTL_TRY(SumOwnPart(values, part_sizes_, terms));
    return carrier_->AllGather(terms->data(), sums, part_sizes_);
  }

  const std::unique_ptr<Collective> carrier_;
  std::vector<size_t> part_sizes_;
  std::vector<size_t> term_sizes_;
  std::vector<float> float_terms_;
  std::vector<double> double_terms_;
};

}  // namespace

std::unique_ptr<Collective> NewSummingCollective(std::unique_ptr<Collective> carrier) {
  return std::make_unique<SummingCollective>(std::move(carrier));
}

}  // namespace psctl
