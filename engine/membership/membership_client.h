#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <thread>

#include "engine/base/logger.h"
#include "engine/base/mutex.h"
#include "engine/membership/cluster.h"
#include "engine/membership/control.pb.h"
#include "engine/membership/deadline.h"

namespace psctl {

// The side of control.proto that a trainer or client runs. A background thread keeps a link to
// every server, sends heartbeats whatever the rest of the process is doing, and reconnects lost
// links. That thread never blocks on a file or a DNS lookup. Call the methods from one other
// thread.
class MembershipClient {
 public:
  struct Options {
    size_t servers = 0;

    // Returns a server's address, or kNotFound if it has none. It is called for each connection
    // attempt, from any thread, and may block.
    std::function<Result<Address>(size_t server)> locate;
    // False if `locate` may return a stale address. A refusal is then retried instead of being
    // fatal.
    bool addresses_are_fixed = true;

    // Called by Join about once a second while it waits. `admitted` is true if every server has
    // accepted this process as the holder of its rank.
    std::function<void(bool admitted)> while_waiting = nullptr;

    Deadline deadline = {};
    bool is_client = false;
    size_t rank = 0;
    size_t trainers = 0;
    std::string settings;
    Logger* logger = nullptr;
  };

  struct Admission {
    Cluster cluster;  // Its channels fail once the generation has ended.
    bool prepares;    // This member must fill the servers, and then call Ready.
  };

  // `transport` must outlive the result, and the result must outlive any channel that is opened on
  // a Cluster from Join.
  static Result<std::unique_ptr<MembershipClient>> Start(Transport& transport, Options options);
  ~MembershipClient();

  // Waits for a generation to begin. Returns nullopt if the job has ended successfully. Fails if
  // the job has failed, if a server refuses this member or is unreachable past the deadline, if
  // another process has taken this rank, or once `cancelled` returns true. The failure is never
  // kUnavailable.
  Result<std::optional<Admission>> Join(const std::function<bool()>& cancelled);

  // Tells server 0 that this member has prepared the servers. It does not wait for an answer.
  void Ready();

  // Whether the job has ended, so that Join would only report the outcome.
  bool ended() const;

  // Leaves the generation. When a trainer leaves, the generation ends for all members. When a
  // client does, it ends only with `lost_for_all`.
  void Leave(const Status& reason, bool lost_for_all = false);

  // Reports the job's outcome to every reachable server, unless the job already has an outcome.
  void End(const Status& outcome);

  // Waits for the job's outcome. Returns kUnavailable if the generation is lost first.
  Status AwaitEnd();

  // These three are thread-safe. A process that wants to stop says so, and waits until the chief
  // has saved and has left the generation. No member joins the next before that process is gone.
  void AnnounceStop();
  std::string StoppingPeer() const;  // Like "server 2", or empty.
  Status Check() const;              // Fails once the generation has ended.

 private:
  struct Remote final : Receiver {
    Remote(MembershipClient& owner, size_t number) : membership(owner), index(number) {}
    Status OnFrame(Link* from, const Frame& frame) override;
    void OnClose(Link* closed, const Status& reason) override;
    std::string Name() const;
    std::string DescribeFault() const;

    MembershipClient& membership;
    const size_t index;
    Address address;               // As returned by `locate`.
    std::vector<Address> untried;  // The numeric addresses still to try in this attempt.
    Address dialled;               // The numeric address of the link.
    Address last_good;             // The address at which this member was last admitted.
    std::thread lookup;
    bool looking_up = false;
    Link* link = nullptr;
    bool admitted = false;
    bool told_end = false;
    bool done = false;  // FAREWELL was received, or the server is gone for good.
    bool dialled_after_end = false;
    double beat_interval = 0;
    double silent_seconds = 0;  // Since the server was last heard, on any link.
    double link_seconds = 0;    // Since the last lookup, dial or notice.
    double beat_seconds = 0;    // Since the last heartbeat was sent.
    Status fault;
    std::string stopping;  // As in the last notice.
  };

  MembershipClient(Transport& transport, Options options)
      : transport_(transport), options_(std::move(options)) {}

  void Advance(double seconds) PSCTL_REQUIRES(mutex_);
  void MaintainLink(Remote& remote, double seconds, const proto::Call& beat) PSCTL_REQUIRES(mutex_);
  void StartLookup(Remote& remote) PSCTL_REQUIRES(mutex_);
  void Dial(Remote& remote) PSCTL_REQUIRES(mutex_);
  void HandleNotice(Remote& remote, const proto::Notice& notice) PSCTL_REQUIRES(mutex_);
  void DropLink(Remote& remote, const Status& reason) PSCTL_REQUIRES(mutex_);
  void Abandon(const Status& reason, bool lost_for_all) PSCTL_REQUIRES(mutex_);
  void SetOutcome(const Status& outcome, bool tell) PSCTL_REQUIRES(mutex_);
  std::string Awaited() const PSCTL_REQUIRES(mutex_);
  bool MustTellOutcome(const Remote& remote) const PSCTL_REQUIRES(mutex_);
  bool MustTellAnyServer() const PSCTL_REQUIRES(mutex_);

  // Resolves the server's address into `untried`. Runs on the thread `remote.lookup`.
  void LookUp(Remote& remote);

  Transport& transport_;
  const Options options_;
  uint64_t process_ = 0;
  std::atomic<bool> may_fail_ = false;  // Whether Check may fail.

  mutable Mutex mutex_;  // Also guards the fields of every Remote.
  CondVar changed_;
  std::deque<Remote> remotes_ PSCTL_GUARDED_BY(mutex_);
  std::vector<proto::Call> outbox_ PSCTL_GUARDED_BY(mutex_);  // For server 0.
  uint64_t attempt_ PSCTL_GUARDED_BY(mutex_) = 0;
  uint64_t newest_generation_ PSCTL_GUARDED_BY(mutex_) = 0;
  bool wants_to_join_ PSCTL_GUARDED_BY(mutex_) = false;
  bool joined_ PSCTL_GUARDED_BY(mutex_) = false;
  std::optional<proto::Notice> admission_ PSCTL_GUARDED_BY(mutex_);
  Status lost_ PSCTL_GUARDED_BY(mutex_);  // Of this attempt.
  std::string absent_ PSCTL_GUARDED_BY(mutex_);
  std::optional<Status> outcome_ PSCTL_GUARDED_BY(mutex_);
  bool tells_outcome_ PSCTL_GUARDED_BY(mutex_) = false;
  bool is_stopping_ PSCTL_GUARDED_BY(mutex_) = false;
  std::string last_beat_ PSCTL_GUARDED_BY(mutex_);
  bool quitting_ PSCTL_GUARDED_BY(mutex_) = false;

  std::unique_ptr<Dialer> dialer_;
  std::thread thread_;
};

}  // namespace psctl
