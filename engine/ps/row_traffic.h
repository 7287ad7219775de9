// Queues the requests that pull and push a table's rows. Each key goes to the server that owns it,
// in as many frames as needed.
#pragma once

#include <span>
#include <vector>

#include "engine/ps/channel.h"
#include "engine/table/key_routing.h"

namespace psctl {

// In every function, `routing` is from RouteKeys for channel.servers() owners, and must stay
// unchanged until the channel has drained.

void PullRows(Channel& channel, size_t table, std::span<const uint64_t> keys,
              std::span<const uint32_t> routing, std::span<float> rows);

// Tells the servers that these keys will be pulled soon.
void PrefetchRows(Channel& channel, size_t table, std::span<const uint64_t> keys,
                  std::span<const uint32_t> routing);

// Pull and push the rows' optimizer states, in the layout of StateFields.
// REQUIRES: a state has at least one float.
void PullRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<float> states);
void PushRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<const float> states);

// `request` gives the step and the kind of push.
void PushRows(Channel& channel, proto::Request request, size_t table, const PushView& push,
              std::span<const uint32_t> routing);

}  // namespace psctl
