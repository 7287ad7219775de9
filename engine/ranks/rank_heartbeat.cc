#include "engine/ranks/rank_heartbeat.h"

#include <algorithm>

#include "engine/rpc/wire_status.h"

namespace psctl {
namespace {

constexpr std::chrono::duration<double> kTick(0.01);

}  // namespace

RankHeartbeat::RankHeartbeat(MpiWorld& world, Deadline deadline)
    : world_(world), deadline_(deadline) {
  for (size_t rank = 0; rank < world.size(); ++rank) {
    if ((rank == 0) != (world.rank() == 0)) peers_.push_back({rank});
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

Status RankHeartbeat::Check() const {
  if (!has_failed_) return {};
  const MutexLock lock(mutex_);
  return failure_;
}

Status RankHeartbeat::CheckAlive() const {
  if (!has_failed_) return {};
  const MutexLock lock(mutex_);
  return loss_;
}

Status RankHeartbeat::End(const Status& outcome) {
  MutexLock lock(mutex_);
  ended_ = true;
  if (world_.rank() != 0) Tell(Note::ENDED, outcome);
  if (!outcome.ok()) RecordFailure(Note::FAILED, outcome);
  while (!closed_) changed_.Wait(lock);
  return failure_;
}

void RankHeartbeat::AnnounceStop() {
  const MutexLock lock(mutex_);
  if (!std::exchange(stopping_, world_.rank())) Tell(Note::STOPPING);
}

std::optional<size_t> RankHeartbeat::StoppingRank() const {
  const MutexLock lock(mutex_);
  return stopping_;
}

// Time is counted in ticks, so that a rank that was itself suspended does not declare others lost.
void RankHeartbeat::Run(const std::stop_token& stop) {
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
    const MutexLock lock(mutex_);
    if (const Status status = Advance(kTick.count()); !status.ok()) {
      RecordFailure(Note::LOST, status);
    }
    const auto ended = [](const Peer& peer) { return peer.ended; };
    if (ended_ && (!loss_.ok() || std::all_of(peers_.begin(), peers_.end(), ended))) {
      if (world_.rank() == 0) Tell(Note::CLOSED);
      closed_ = true;
      return changed_.SignalAll();
    }
  }
}

Status RankHeartbeat::Advance(double seconds) {
  if ((beat_seconds_ += seconds) >= deadline_.beat() && loss_.ok()) {
    beat_seconds_ = 0;
    Tell(Note::BEAT);
  }
  for (;;) {
    PSCTL_ASSIGN(const std::optional<MpiWorld::Note> received, world_.Receive());
    if (!received) break;
    Note note;
    if (!note.ParseFromString(received->text)) return Failed("a rank's note cannot be parsed");
    HandleNote(received->from, note);
  }
  for (Peer& peer : peers_) {
    if ((peer.silent_seconds += seconds) < deadline_.seconds) continue;
    return Failed("rank {} has been silent for {} seconds", peer.rank, deadline_.seconds);
  }
  return {};
}

void RankHeartbeat::HandleNote(size_t from, const Note& note) {
  Peer& peer = peers_[world_.rank() == 0 ? from - 1 : 0];
  peer.silent_seconds = 0;
  const Note::Kind kind = note.kind();
  const Status status = StatusOf(note);
  if (kind == Note::ENDED || kind == Note::CLOSED) peer.ended = true;
  if (kind == Note::STOPPING) stopping_ = from;
  if (!status.ok()) RecordFailure(kind == Note::LOST ? kind : Note::FAILED, status);
}

void RankHeartbeat::RecordFailure(Note::Kind kind, const Status& failure) {
  Status& known = kind == Note::LOST ? loss_ : failure_;
  if (!known.ok()) return;
  known = failure;
  if (failure_.ok()) failure_ = failure;
  has_failed_ = true;
  if (world_.rank() == 0) Tell(kind, failure);
}

void RankHeartbeat::Tell(Note::Kind kind, const Status& status) {
  constexpr size_t kFramingBytes = 8;  // The fields' tags, the kind, the code and the length.
  Note note;
  note.set_kind(kind);
  SetStatus(status, &note, MpiWorld::kMaxNoteBytes - kFramingBytes);
  const std::string text = note.SerializeAsString();
  // If a note cannot be sent, the peer notices the silence.
  for (const Peer& peer : peers_) static_cast<void>(world_.Send(peer.rank, text));
}

}  // namespace psctl
