#include "engine/train/pass_cut.h"

#include <algorithm>

#include "engine/base/hash.h"
#include "engine/base/packing.h"

namespace psctl {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenVotes(100);

// Returns each trainer's `own`.
template <typename T>
Result<std::vector<T>> ShareAmong(Group& trainers, const T& own,
                                  const Group::Cancelled& cancelled) {
  std::string message;
  Pack(&message, own);
  PSCTL_ASSIGN(const Group::Messages messages,
               trainers.Exchange(Group::Messages(trainers.size(), message), cancelled));
  std::vector<T> all;
  for (std::string_view rest : messages) PSCTL_TRY(Unpack(&rest, &all.emplace_back()));
  return all;
}

Result<std::optional<uint64_t>> AgreeOnCut(Group& trainers, bool in_step, TurnCounter* turns) {
  struct Turns {
    uint64_t cut;
    uint64_t end;
  };
  const Turns own = {std::min(std::max(turns->Pause(), turns->first() + 1), turns->end()),
                     turns->end()};
  PSCTL_ASSIGN(const std::vector<Turns> all,
               ShareAmong(trainers, own, [turns] { return !turns->failure().ok(); }));
  uint64_t steps = 0;
  uint64_t all_steps = 0;
  for (const Turns& each : all) {
    steps = in_step ? std::max(steps, each.cut) : steps + each.cut;
    all_steps = in_step ? each.end : all_steps + each.end;
  }
  turns->EndAt(in_step ? steps : own.cut);
  return steps < all_steps ? std::optional(steps) : std::nullopt;
}

}  // namespace

uint64_t HashBatching(const Job& job) {
  std::string facts;
  // Where the number of workers follows the machine, a cut must not depend on it.
  const uint64_t workers = job.IsLoneAndAsync() ? 1 : job.train.workers;
  Pack(&facts, uint64_t{job.train.batch_size}, workers, uint64_t{job.cluster.trainers},
       job.train.InStep(), job.train.shuffle,
       // These decide whether each row's score is kept until the phase ends.
       job.dump.train || job.metrics.user || !job.metrics.slices.empty());
  return Hash(facts);
}

Result<uint64_t> HashContents(const Pass& pass, Group& trainers) {
  PSCTL_ASSIGN(const std::vector<uint64_t> all, ShareAmong(trainers, pass.Fingerprint(), nullptr));
  return Hash(AsBytes(all));
}

Result<std::optional<uint64_t>> AwaitEndOrCut(Group& trainers, bool in_step,
                                              const std::function<bool()>& wants_cut,
                                              TurnCounter* turns) {
  struct Vote {
    bool has_ended;
    bool wants_cut;
  };
  for (;;) {
    const bool has_ended = turns->AwaitWorkers(kTimeBetweenVotes);
    PSCTL_TRY(turns->failure());
    PSCTL_ASSIGN(const std::vector<Vote> votes,
                 ShareAmong(trainers, Vote{has_ended, wants_cut()},
                            [turns] { return !turns->failure().ok(); }));
    if (std::ranges::all_of(votes, &Vote::has_ended)) return std::optional<uint64_t>();
    if (std::ranges::any_of(votes, &Vote::wants_cut)) return AgreeOnCut(trainers, in_step, turns);
  }
}

}  // namespace psctl
