// The processes that train one job together.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/status.h"

namespace psctl {

// All members must make the same calls in the same order. For one thread at a time.
class Group {
 public:
  using Messages = std::vector<std::string>;  // By rank.
  using Cancelled = std::function<bool()>;

  virtual ~Group() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  // Sends to_each[r], of any size, to member r, and returns the message from each member. No call
  // returns before all members have called. Fails with kStopped soon after `cancelled`, which may
  // be null, returns true. After a failure, only the destructor may be called.
  virtual Result<Messages> Exchange(Messages to_each, const Cancelled& cancelled) = 0;

  Status Barrier() { return Exchange(Messages(size()), nullptr).status(); }

  // Returns the message of member `from`.
  Result<std::string> Broadcast(size_t from, const std::string& message,
                                const Cancelled& cancelled = nullptr);

  // Member 0 passes one message for each member, and the others pass an empty vector. Each member
  // gets its own message.
  Result<std::string> Scatter(Messages to_each, const Cancelled& cancelled = nullptr);

  // Returns every member's message on member 0, and an empty vector on the other members.
  Result<Messages> Gather(std::string message);

  Result<Messages> AllGather(const std::string& message) {
    return Exchange(Messages(size(), message), nullptr);
  }
};

class GroupOfOne final : public Group {
 public:
  size_t rank() const override { return 0; }
  size_t size() const override { return 1; }
  Result<Messages> Exchange(Messages to_each, const Cancelled& /*cancelled*/) override {
    return to_each;
  }
};

}  // namespace psctl
