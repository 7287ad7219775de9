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

// A client's links to all servers, with many requests in flight. For one thread at a time. The
// first failure sticks: Drain returns it from then on.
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

  // Queues a request, and returns room for its body. Fill that before any other call.
  char* Send(size_t server, proto::Request& request, size_t body_bytes,
             const Destination& destination);
  void SendToAll(proto::Request& request);

  // Sends to all and drains. Returns each server's reply.
  Result<std::vector<proto::Reply>> AskAll(proto::Request& request);

  // Queue the requests that move a whole net, in as many frames as it takes. `request` brings the
  // phase, and for a push the step.
  void PullDense(proto::Request request, DenseValues* values);
  void PushDense(proto::Request request, const DenseValues& gradients);
  void SetDense(proto::Request request, const DenseValues& values);

  // The same for whole blocks from `first` on, of a net that has `total` weights. To send them,
  // `request` brings the op too.
  void PullWeights(proto::Request request, size_t total, size_t first, std::span<float> weights);
  void SendWeights(proto::Request request, size_t total, size_t first,
                   std::span<const float> weights);

  // Starts to write, without waiting.
  Status Flush();

  // Waits for the reply to every request, unless the generation is lost or `cancelled` says so.
  Status Drain(const std::function<bool()>& cancelled = nullptr);

 private:
  struct Remote {
    Address address;
    Link* link = nullptr;  // Null once it has closed.
    uint64_t sent = 0;
    std::vector<Destination> awaited;  // From `answered` on; emptied when all have been.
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
  std::vector<uint64_t> discarded_;  // Takes the bodies of requests that can no longer be sent.
  std::unique_ptr<Dialer> dialer_;
};

}  // namespace psctl
