// Queues the requests that move a table's rows, to their servers and in as many frames as it takes.
#pragma once

#include <span>
#include <vector>

#include "engine/ps/channel.h"
#include "engine/table/key_routing.h"

namespace psctl {

// `routing` is from RouteKeys, for channel.servers() owners. It must stay unchanged until the
// channel has drained.

void PullRows(Channel& channel, size_t table, std::span<const uint64_t> keys,
              std::span<const uint32_t> routing, std::span<float> rows);

// Move the optimizers' states of rows, laid out as StateFields has them. REQUIRES: a state has at
// least one float.
void PullRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<float> states);
void PushRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<const float> states);

// `request` brings the step, and what kind of push it is.
void PushRows(Channel& channel, proto::Request request, size_t table, const PushView& push,
              std::span<const uint32_t> routing);

}  // namespace psctl
