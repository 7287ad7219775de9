#pragma once

#include <optional>
#include <unordered_map>

#include "engine/ps/held_step.h"
#include "engine/ps/protocol.pb.h"
#include "engine/ps/store.h"
#include "engine/rpc/transport.h"

namespace psctl {

// A parameter server: it answers the requests of protocol.proto from one partition of a job. Its
// listener's thread does all of the work, so the tables need no locks; more servers use more cores.
class Server final : public Receiver {
 public:
  // `files` and `job` must outlive the server.
  Server(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes,
         Partition partition, uint64_t generation);

  Status OnFrame(Link* link, const Frame& frame) override;
  void OnClose(Link* link, const Status& reason) override;

 private:
  struct Peer {
    uint64_t sequence = 0;  // Of its last request.
    std::optional<size_t> worker;
    bool waiting = false;  // For the end of a sync step.
  };

  Status Handle(Peer& peer, std::string_view body);
  Status Join(Peer& peer);
  Status PullRows(std::string_view body);
  Status PushRows(size_t worker, std::string_view body);
  Status HandleWeights(const Peer& peer, std::string_view body);
  Status HandleSummary(const Peer& peer, std::string_view body);
  Status EndStep(Peer& peer);
  void ReleaseWaiting(const Status& outcome);
  Status Save();

  // Sends reply_, and leaves it empty.
  void Answer(Link* link, uint64_t sequence, const Status& status, std::string_view body = {});

  psctl_step Moment() const { return store_.Moment(request_.step(), request_.rate_scale()); }
  bool sync() const { return job_.train.mode == TrainSpec::Mode::kSync; }

  FileSystem& files_;
  const Job& job_;
  const uint64_t generation_;
  Store store_;
  std::unordered_map<Link*, Peer> peers_;

  proto::Request request_;
  proto::Reply reply_;
  std::string_view reply_body_;
  std::vector<float> pulled_;

  // The sync step under way.
  HeldStep held_;
  size_t waiting_ = 0;
  size_t step_phase_ = 0;
  uint64_t step_number_ = 0;
  size_t step_examples_ = 0;
  Status lost_worker_;  // Once one has left, no step can end.
};

}  // namespace psctl
