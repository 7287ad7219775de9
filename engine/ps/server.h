#pragma once

#include <optional>
#include <unordered_map>

#include "engine/membership/generation_fence.h"
#include "engine/membership/server_stats.h"
#include "engine/ps/message_relay.h"
#include "engine/ps/staleness_limiter.h"
#include "engine/ps/updater_run.h"
#include "engine/store/store.h"
#include "engine/store/sync_accumulator.h"

namespace psctl {

// A parameter server, which answers the requests of protocol.proto for one partition of a job. The
// data lane's thread does all of the work, so the tables need no locks. To use more cores, run more
// servers.
class Server final : public Receiver {
 public:
  struct Options {
    FileSystem& files;
    const Job& job;
    const std::vector<NetShape>& shapes;
    Partition partition;
    std::string run;  // The only directory that the server writes in.
  };

  // The references must outlive the server. Only server 0 of an updater has `updater_run`.
  Server(Options options, std::unique_ptr<UpdaterRun> updater_run, ServerStats& stats)
      : options_(std::move(options)), updater_run_(std::move(updater_run)), stats_(stats) {}

  // For the membership server, which is the first to learn that a generation has ended.
  GenerationFence& fence() { return fence_; }

  Status OnFrame(Link* link, const Frame& frame) override;
  void OnClose(Link* link, const Status& reason) override;
  void OnTick() override;

 private:
  struct Peer {
    uint64_t sequence = 0;  // The sequence number of the peer's last request.
    uint64_t generation = 0;
    std::optional<size_t> worker;
    // The last save that the peer began, if it is an updater's client.
    std::optional<uint64_t> save;
    proto::Request::Op awaits = proto::Request::OP_UNSET;
    std::vector<MessageRelay::Piece> inbox;
  };

  // The state that a recovery discards and builds again.
  struct Generation {
    Generation(const Options& options, const proto::Request& reset, std::vector<NetShape> nets);

    // True for an updater. Its clients push without joining, and the server numbers their steps.
    bool serves_clients() const { return setup.workers() == 0; }

    const uint64_t number;
    const proto::Setup setup;
    const std::vector<NetShape> shapes;
    Store store;
    std::vector<bool> joined;  // By worker.
    StalenessLimiter limiter;
    MessageRelay relay;
    std::map<std::pair<uint32_t, uint32_t>, Link*> awaiting_messages;
    uint64_t updates = 0;  // The step count of an updater.
    Status lost_worker;    // Set once a worker has left. Requests that would wait for it then fail.

    // The sync step under way.
    SyncAccumulator held;
    size_t ended = 0;
    size_t step_phase = 0;
    uint64_t step_number = 0;
    size_t step_examples = 0;
  };

  Status CheckGeneration() const;
  Status Handle(Link* link, Peer& peer, std::string_view body);
  Status Reset();
  Status Join(Peer& peer);
  Status PullRows(std::string_view body);
  Status PrefetchRows(std::string_view body);
  Status PushRows(const Peer& peer, std::string_view body);
  Status DecayRows();
  Status HandleWeights(const Peer& peer, std::string_view body);
  Status HandleNormStats(const Peer& peer, std::string_view body);
  Status EndStep(Peer& peer);
  Status Pace(Peer& peer);
  Status HandleRelay(Link* link, Peer& peer, std::string_view body);
  Status HandleUpdater(Peer& peer, std::string_view body);
  Status HandleAdminCommand();

  // Sends `outcome` to each peer that is waiting for the reply to `op` and satisfies `may`.
  template <typename May>
  void Release(proto::Request::Op op, const Status& outcome, May may);

  // Sends reply_, and then clears it.
  void Answer(Link* link, uint64_t sequence, const Status& status, std::string_view body = {});

  psctl_step Moment();
  const Job& job() const { return options_.job; }

  const Options options_;
  const std::unique_ptr<UpdaterRun> updater_run_;
  ServerStats& stats_;
  GenerationFence fence_;
  std::unique_ptr<Generation> now_;
  std::unordered_map<Link*, Peer> peers_;

  proto::Request request_;
  proto::Reply reply_;
  std::string_view reply_body_;
  bool answers_later_ = false;
  std::vector<float> pulled_;
};

}  // namespace psctl
