// Geo workers run the optimizers themselves. They pull the optimizer states from the servers when a
// phase run first needs them, and push them back when it ends, so that checkpoints include them.
#pragma once

#include <string_view>
#include <vector>

#include "engine/ps/channel.h"
#include "engine/store/store.h"

namespace psctl {

// Queue the requests that transfer the optimizer state of a phase's net. `net` holds the whole net,
// and for a pull must stay valid until the channel has drained. row_traffic.h has the equivalents
// for rows.
void PullNetState(Channel& channel, const Job& job, size_t phase, DenseTable* net);
void PushNetState(Channel& channel, const Job& job, size_t phase, DenseTable& net);

// Handles a pull or push of optimizer states on a server, in a job with `workers` workers. Returns
// the reply's body, which points into `store` or `buffer`.
Result<std::string_view> AnswerStateRequest(const proto::Request& request, std::string_view body,
                                            size_t workers, Store* store,
                                            std::vector<float>* buffer);

}  // namespace psctl
