#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "engine/base/logger.h"
#include "engine/base/mutex.h"
#include "engine/job/job.h"
#include "engine/membership/control.pb.h"
#include "engine/membership/deadline.h"
#include "engine/membership/generation_fence.h"
#include "engine/membership/server_stats.h"
#include "engine/rpc/transport.h"
#include "engine/table/sharding.h"

namespace psctl {

// The server side of control.proto. It admits members, which are trainers or clients, watches their
// heartbeats, and tells them how the job has ended. Server 0's instance also decides when a
// generation begins and ends. Thread-safe.
class MembershipServer final : public Receiver {
 public:
  // The references must outlive the membership server.
  MembershipServer(const Job& job, Partition partition, Logger& logger, ServerStats& stats,
                   GenerationFence& fence);

  // How the job has ended, if it has.
  std::optional<Status> outcome() const;

  // Waits for up to one tick. Returns true once the job has ended and its members have had time to
  // learn the outcome.
  bool AwaitClosing();

  // Tells the trainers that this server wants to stop. Returns whether it may, which is once the
  // chief is in no generation, and so has nothing more to save.
  bool RequestStop();

  Status OnFrame(Link* link, const Frame& frame) override;
  void OnClose(Link* link, const Status& reason) override;
  void OnTick() override;
  void OnRefused(const Status& reason) override;

 private:
  enum class Stage { kGathering, kPreparing, kRunning };

  struct Member {
    bool admitted = false;
    std::optional<size_t> rank = std::nullopt;  // A trainer has one, and a client does not.
    uint64_t process = 0;
    double silent_seconds = 0;
    uint64_t attempt = 0;
    bool waiting = false;        // Whether the member's JOIN is still unanswered.
    bool in_generation = false;  // This and the next are as of its last BEAT.
    bool stopping = false;
  };

  Status Admit(Link* link, const proto::Call& hello, std::string_view settings)
      PSCTL_REQUIRES(mutex_);
  Status CheckHello(const proto::Call& hello) const;
  Status AdmitTrainer(Link* link, const proto::Call& hello, std::string_view settings)
      PSCTL_REQUIRES(mutex_);
  void Handle(Link* link, Member& member, const proto::Call& call) PSCTL_REQUIRES(mutex_);
  void Remove(Link* link, const Status& reason) PSCTL_REQUIRES(mutex_);
  void Advance() PSCTL_REQUIRES(mutex_);
  uint64_t NextGeneration() const PSCTL_REQUIRES(mutex_);
  bool IsClosed() const PSCTL_REQUIRES(mutex_);
  void EndGeneration(const std::string& reason) PSCTL_REQUIRES(mutex_);
  void SetOutcome(const Status& outcome) PSCTL_REQUIRES(mutex_);
  void Refuse(const Status& reason) PSCTL_REQUIRES(mutex_);
  void Tell(Link* link, proto::Notice::Kind kind, const Status& status = {}) PSCTL_REQUIRES(mutex_);

  std::string Stopping() const PSCTL_REQUIRES(mutex_);  // As in Notice.

  // Names the trainers that have no link and have been silent for `seconds`, like "trainers 1 and
  // 2".
  std::string Absent(double seconds) const PSCTL_REQUIRES(mutex_);

  const Job& job_;
  const Partition partition_;
  const Deadline deadline_;
  Logger& logger_;
  ServerStats& stats_;
  GenerationFence& fence_;

  mutable Mutex mutex_;
  CondVar changed_;
  std::unordered_map<Link*, Member> members_ PSCTL_GUARDED_BY(mutex_);
  std::vector<Link*> trainers_ PSCTL_GUARDED_BY(mutex_);         // By rank, or null.
  std::vector<double> silent_seconds_ PSCTL_GUARDED_BY(mutex_);  // By rank.
  // By rank: the last that was admitted, until it knows the end.
  std::vector<uint64_t> processes_ PSCTL_GUARDED_BY(mutex_);
  // Processes whose ranks others have taken, oldest first.
  std::deque<uint64_t> replaced_ PSCTL_GUARDED_BY(mutex_);
  Stage stage_ PSCTL_GUARDED_BY(mutex_) = Stage::kGathering;
  uint64_t generation_ PSCTL_GUARDED_BY(mutex_) = 0;
  // The highest generation that a member has heard of.
  uint64_t newest_reported_ PSCTL_GUARDED_BY(mutex_) = 0;
  Link* preparer_ PSCTL_GUARDED_BY(mutex_) = nullptr;
  std::optional<Status> outcome_ PSCTL_GUARDED_BY(mutex_);
  bool is_stopping_ PSCTL_GUARDED_BY(mutex_) = false;
  std::string stopping_ PSCTL_GUARDED_BY(mutex_);  // What the members have been told.
  double closing_seconds_ PSCTL_GUARDED_BY(mutex_) = 0;
  // Of a peer that had the secret, since one was last admitted.
  std::string last_refusal_ PSCTL_GUARDED_BY(mutex_);
  double quiet_seconds_ PSCTL_GUARDED_BY(mutex_) = 0;  // Until the next refusal may be logged.
};

}  // namespace psctl
