#include "engine/table/key_routing.h"

#include <utility>

namespace psctl {

void RouteKeys(size_t owners, std::span<const uint64_t> keys, std::vector<uint32_t>* routing) {
  if (owners == 1) return;
  const auto owner = [&](size_t i) { return Partition::OwnerOfShard(ShardOf(keys[i]), owners); };
  routing->assign(keys.size() + owners, 0);
  const std::span<uint32_t> next = std::span(*routing).last(owners);
  for (size_t i = 0; i < keys.size(); ++i) ++next[owner(i)];
  uint32_t begin = 0;
  for (uint32_t& count : next) begin += std::exchange(count, begin);
  for (size_t i = 0; i < keys.size(); ++i) (*routing)[next[owner(i)]++] = static_cast<uint32_t>(i);
}

KeySubset KeySubset::OfOwner(Partition owner, size_t keys, std::span<const uint32_t> routing) {
  if (owner.count == 1) return All(keys);
  const size_t begin = owner.index == 0 ? 0 : routing[keys + owner.index - 1];
  return {keys, routing.data() + begin, 0, routing[keys + owner.index] - begin};
}

void KeySubset::PackPush(const PushView& push, char* to) const {
  if (count == 0) return;
  to = Gather(push.keys, to);
  to = Gather(push.inputs, to);
  to = Gather(push.gradients, to);
  Gather(push.features, to);
}

}  // namespace psctl
