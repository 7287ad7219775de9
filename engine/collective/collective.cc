#include "engine/collective/collective.h"

#include <cstring>

namespace psctl {
namespace {

template <typename T>
Status Sum(Collective& collective, Collective::Operation::Kind kind, std::span<T> values) {
  const size_t bytes = values.size_bytes();
  if (collective.size() == 1 || bytes == 0) return {};
  return collective.Run({kind, values.data(), {&bytes, 1}, values.data(), {&bytes, 1}});
}

}  // namespace

Status Collective::AllReduce(std::span<float> values) {
  return Sum(*this, Operation::Kind::kSumFloats, values);
}

Status Collective::AllReduce(std::span<double> values) {
  return Sum(*this, Operation::Kind::kSumDoubles, values);
}

Collective::Sizes Collective::OneCountEach() {
  count_sizes_.resize(size(), sizeof(size_t));
  return count_sizes_;
}

Status Collective::GatherCounts(size_t own, std::vector<size_t>* all) {
  all->resize(size());
  return AllGather(&own, all->data(), OneCountEach());
}

Status Collective::ExchangeCounts(std::span<const size_t> to_each, std::vector<size_t>* from_each) {
  from_each->resize(size());
  return AllToAll(to_each.data(), OneCountEach(), from_each->data(), OneCountEach());
}

Status CollectiveOfOne::Run(const Operation& operation) {
  if (operation.in_sizes[0] > 0) std::memmove(operation.in, operation.out, operation.in_sizes[0]);
  return {};
}

}  // namespace psctl
