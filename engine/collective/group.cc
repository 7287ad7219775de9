#include "engine/collective/group.h"

namespace psctl {

Result<std::string> Group::Broadcast(size_t from, const std::string& message,
                                     const Cancelled& cancelled) {
  PSCTL_ASSIGN(Messages received,
               Exchange(Messages(size(), rank() == from ? message : ""), cancelled));
  return std::move(received[from]);
}

Result<std::string> Group::Scatter(Messages to_each, const Cancelled& cancelled) {
  to_each.resize(size());
  PSCTL_ASSIGN(Messages received, Exchange(std::move(to_each), cancelled));
  return std::move(received[0]);
}

Result<Group::Messages> Group::Gather(std::string message) {
  Messages to_each(size());
  to_each[0] = std::move(message);
  PSCTL_ASSIGN(Messages received, Exchange(std::move(to_each), nullptr));
  if (rank() != 0) received.clear();
  return received;
}

}  // namespace psctl
