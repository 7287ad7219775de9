#pragma once

#include <algorithm>
#include <thread>
#include <vector>

#include "engine/base/status.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// Sends POLL_WRITE until every store has finished writing `name`, and returns their last replies.
// `ask_all` sends a request to all stores, and returns their replies.
template <typename AskAll>
Result<std::vector<proto::Reply>> PollUntilWritten(const std::string& name, AskAll ask_all) {
  using std::chrono::microseconds;
  proto::Request request;
  request.set_op(proto::Request::POLL_WRITE);
  request.set_checkpoint(name);
  for (microseconds pause(500);; pause = std::min(pause * 5 / 4, microseconds(50'000))) {
    std::this_thread::sleep_for(pause);
    auto replies = ask_all(request);
    if (!replies.ok() || std::ranges::none_of(*replies, &proto::Reply::more)) return replies;
  }
}

}  // namespace psctl
