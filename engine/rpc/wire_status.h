// Converts a Status to and from the `code` and `message` fields of a Reply, a Call or a Notice.
#pragma once

#include "engine/rpc/transport.h"

namespace psctl {

// Truncates the status message so that it fits in a frame's header.
template <typename Message>
void SetStatus(const Status& status, Message* message, size_t max_bytes = kMaxHeaderBytes / 2) {
  message->set_code(static_cast<uint32_t>(status.code()));
  message->set_message(status.message().substr(0, max_bytes));
}

template <typename Message>
Status StatusOf(const Message& message) {
  return {static_cast<Status::Code>(message.code()), message.message()};
}

}  // namespace psctl
