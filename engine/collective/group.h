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

  // Sends each member its message, of any size, and returns each one's for this member. So none
  // returns before all have called. It returns kStopped soon after `cancelled`, which may be null,
  // says so. After a failure, only the destructor may be called.
  virtual Result<Messages> Exchange(Messages to_each, const Cancelled& cancelled) = 0;

  Status Barrier() { return Exchange(Messages(size()), nullptr).status(); }

  // Returns the message of member `from`.
  Result<std::string> Broadcast(size_t from, const std::string& message,
                                const Cancelled& cancelled = nullptr);

  // Returns this member's of member 0's messages. The others pass none.
  Result<std::string> Scatter(Messages to_each, const Cancelled& cancelled = nullptr);

  // Member 0 gets everyone's message, and the others none at all.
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
