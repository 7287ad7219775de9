#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/batch/step.h"
#include "engine/membership/cluster.h"
#include "engine/rpc/transport.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// A client's links to all servers, with many requests in flight. Failure is permanent: after the
// first, Drain always returns it. Not thread-safe.
class Channel final : private Receiver {
 public:
  // Where a reply goes. It must stay valid until Drain returns.
  struct Destination {
    // The body is `count` rows. Row i lands in `rows` at positions[i], or at i without positions.
    void* rows = nullptr;
    size_t row_bytes = 0;
    size_t count = 0;
    const uint32_t* positions = nullptr;

    proto::Reply* header = nullptr;
  };

  static Result<std::unique_ptr<Channel>> Open(const Cluster& cluster);

  ~Channel() override;

  size_t servers() const { return servers_.size(); }

  // Queues a request, and returns a buffer for its body. Fill the buffer before any other call.
  char* Send(size_t server, proto::Request& request, size_t body_bytes,
             const Destination& destination);
  void SendToAll(proto::Request& request);

  // Sends the request to every server, drains, and returns each server's reply.
  Result<std::vector<proto::Reply>> AskAll(proto::Request& request);

  // Queue the requests that transfer a whole net, in as many frames as needed. `request` gives the
  // phase and, for a push, the step.
  void PullDense(proto::Request request, DenseValues* values);
  void PushDense(proto::Request request, const DenseValues& gradients);
  void SetDense(proto::Request request, const DenseValues& values);

  // Like the above, for whole blocks starting at `first`, in a net of `total` weights. For
  // SendWeights, `request` also gives the op.
  void PullWeights(proto::Request request, size_t total, size_t first, std::span<float> weights);
  void SendWeights(proto::Request request, size_t total, size_t first,
                   std::span<const float> weights);

  // Starts to send the queued requests, without waiting.
  Status Flush();

  // Waits for the reply to every request. Returns early if the generation is lost, or if
  // `cancelled` returns true.
  Status Drain(const std::function<bool()>& cancelled = nullptr);

 private:
  struct Remote {
    Address address;
    Link* link = nullptr;  // Null once the link has closed.
    uint64_t sent = 0;
    // Entries from `answered` on still await replies. Cleared once all are answered.
    std::vector<Destination> awaited;
    size_t answered = 0;
  };

  explicit Channel(const Cluster& cluster)
      : generation_(cluster.generation), check_(cluster.check) {}

  // Calls visit(server, first, count) for each frame of a range of a net's weights.
  template <typename Visit>
  void ForEachFrame(size_t total, size_t first, size_t count, Visit visit) const;
  template <typename T>
  void PullFrame(size_t server, proto::Request& request, size_t first, std::span<T> values);
  template <typename T>
  void SendFrame(size_t server, proto::Request& request, size_t first, std::span<const T> values);
  void SendDense(proto::Request request, proto::Request::Op norm_stats_op,
                 const DenseValues& values);

  Status OnFrame(Link* link, const Frame& frame) override;
  void OnClose(Link* link, const Status& reason) override;
  Remote* Find(const Link* link);
  void Fail(const Status& status);

  const uint64_t generation_;
  const std::function<Status()> check_;
  std::vector<Remote> servers_;
  size_t in_flight_ = 0;
  Status status_;
  proto::Reply reply_;
  // Scratch space for the bodies of requests queued after a failure.
  std::vector<uint64_t> discarded_;
  std::unique_ptr<Dialer> dialer_;
};

}  // namespace psctl
