#include "engine/publish/version_copier.h"

#include <algorithm>

namespace psctl {
namespace {

constexpr double kFirstCopyRetrySeconds = 0.5;
constexpr double kLastCopyRetrySeconds = 30;

}  // namespace

VersionCopier::VersionCopier(const Environment& environment, const PublishSpec& publish,
                             const std::string& run)
    : environment_(environment),
      keep_(publish.keep),
      destination_(environment.files, run, publish.to.value_or("")) {
  environment_.status.SetCopiedVersion(0);
  thread_ = std::thread([this] { Run(); });
}

VersionCopier::~VersionCopier() {
  {
    const MutexLock lock(mutex_);
    ending_ = true;
  }
  changed_.SignalAll();
  thread_.join();
}

void VersionCopier::Wake() {
  const MutexLock lock(mutex_);
  ++requests_;
  needs_base_ = false;
  changed_.SignalAll();
}

Status VersionCopier::Finish() {
  MutexLock lock(mutex_);
  const uint64_t request = ++requests_;
  changed_.SignalAll();
  while (answered_ < request) changed_.Wait(lock);
  return outcome_;
}

bool VersionCopier::needs_base() const {
  const MutexLock lock(mutex_);
  return needs_base_;
}

Status VersionCopier::CopyAndPrune(uint64_t request) {
  const auto note = [this](uint64_t number) {
    newest_copied_ = number;
    environment_.status.SetCopiedVersion(number);
  };
  const auto copied = [&](VersionName name) {
    note(name.number);
    environment_.logger.Info("published " + destination_.PathOf(name));
  };
  PSCTL_ASSIGN(const Destination::Progress progress, destination_.CopyNewVersions(copied, [this] {
    return ending_ || environment_.stop;
  }));
  note(progress.newest);
  {
    const MutexLock lock(mutex_);
    needs_base_ = progress.needs_base && request == requests_;
  }
  // Old versions that stay do no harm to the new ones.
  const Status pruned = destination_.Prune(keep_);
  const bool failed = !pruned.ok() && pruned.code() != Status::Code::kStopped;
  if (!std::exchange(failed_to_prune_, failed) && failed) {
    environment_.logger.Warning(pruned.message() + "; trying again after the next version");
  }
  return {};
}

void VersionCopier::Report(const Status& outcome) {
  const bool failed = !outcome.ok() && outcome.code() != Status::Code::kStopped;
  if (std::exchange(failed_to_copy_, failed) || !failed) return;
  environment_.logger.Warning(outcome.message() +
                              "; the run keeps its versions until they can be copied");
}

void VersionCopier::Run() {
  for (double retry_seconds = 0;;) {
    uint64_t request = 0;
    {
      MutexLock lock(mutex_);
      const CondVar::Deadline retry = CondVar::After(std::chrono::duration<double>(retry_seconds));
      while (!ending_ && answered_ == requests_) {
        if (outcome_.ok()) {
          changed_.Wait(lock);
        } else if (!changed_.WaitUntil(lock, retry)) {
          break;
        }
      }
      if (ending_) return;
      request = requests_;
    }
    const Status outcome = CopyAndPrune(request);
    Report(outcome);
    retry_seconds =
        outcome.ok() ? 0
                     : std::clamp(2 * retry_seconds, kFirstCopyRetrySeconds, kLastCopyRetrySeconds);
    const MutexLock lock(mutex_);
    answered_ = request;
    outcome_ = outcome;
    changed_.SignalAll();
  }
}

}  // namespace psctl
