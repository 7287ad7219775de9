#include "engine/serving/model_follower.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"

namespace psctl {
namespace {

// A model that looks damaged may just be partly copied, so a refused update is retried.
constexpr double kFirstRetrySeconds = 0.25;
constexpr double kLastRetrySeconds = 30;

constexpr double kRemotePollSeconds = 1;

// How long each poll may spend on checking a mapped model. An update may wait this much longer.
constexpr double kCheckSeconds = 0.05;

// Whether `path` could be a folder of versions that has none yet.
Result<bool> MayBeExports(FileSystem& files, const std::string& path) {
  if (BaseName(path) == BaseName(ExportsFolder("run"))) return true;
  auto names = files.List(path);
  if (names.status().code() == Status::Code::kNotFound) return false;
  PSCTL_TRY(names.status());
  return names->empty();
}

// An I/O error does not mean that the version is bad, so it is no reason to fall back to another.
bool IsFailedRead(const Status& status) {
  return status.code() == Status::Code::kIoError || status.code() == Status::Code::kStopped;
}

}  // namespace

ModelFollower::ModelFollower(FileSystem& files, const Clock& clock, Logger& logger, Options options,
                             Stats& stats, Leases& leases, Install install)
    : files_(files),
      clock_(clock),
      logger_(logger),
      options_(std::move(options)),
      stats_(stats),
      leases_(leases),
      install_(std::move(install)) {}

// Returns whether it has started to serve a checkpoint.
Result<bool> ModelFollower::StartFromCheckpoint(bool is_run) {
  const std::string& path = options_.path;
  if (options_.plugins == nullptr || options_.pin || options_.pin_file) return false;
  if (is_run) {
    PSCTL_ASSIGN(const auto versions, ListVersions(files_, ExportsFolder(path)));
    PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files_, path));
    if (!versions.empty() || checkpoints.empty()) return false;
    bool publishes = false;
    PSCTL_TRY(WithCheckpoint(files_, path, Pick::kNewest, [&](const Checkpoint& newest) -> Status {
      PSCTL_ASSIGN(const Job job, newest.SavedJob(nullptr));
      publishes = job.publish.has_value();
      return {};
    }));
    if (publishes) return false;
  } else {
    PSCTL_ASSIGN(is_checkpoint_, Exists(files_, JoinPath(path, kManifestName)));
    if (!is_checkpoint_) return false;
  }
  PSCTL_ASSIGN(auto model, Model::Load(files_, path, {}, options_.plugins, placement()));
  Replace(std::move(model));
  return true;
}

Status ModelFollower::Start() {
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files_, options_.path));
  PSCTL_ASSIGN(const bool has_begun, StartFromCheckpoint(is_run));
  if (has_begun) return {};
  PSCTL_ASSIGN(const bool may_be_exports, MayBeExports(files_, options_.path));
  seen_.is_lone = !is_run && !may_be_exports;
  PSCTL_ASSIGN(const DiskState state, ReadDiskState());
  if (state.is_lone ||
      (options_.pin && !state.versions.empty() && state.versions.back().number >= *options_.pin)) {
    seen_ = state;
    HoldLeases();
    return Update(state);
  }
  if (state.versions.empty()) {
    logger_.Info(fmt::format("waiting for a version in {}, from a job with [online] or [publish]",
                             state.folder));
  }
  Poll();
  return {};
}

Result<ModelFollower::DiskState> ModelFollower::ReadStateOfLoneModel() const {
  const std::string& path = options_.path;
  PSCTL_ASSIGN(const StoredModel model, StoredModel::Open(files_, path));
  if (options_.pin || options_.pin_file) {
    return InvalidArgument("{}: this is one model, and only a run's versions can be pinned", path);
  }
  DiskState state;
  state.is_lone = true;
  state.id = model.id();
  PSCTL_ASSIGN(const std::string real, files_.RealPath(path));
  if (const std::optional<VersionName> name = VersionName::Parse(BaseName(real))) {
    state.folder = DirName(real);
    state.lone_number = name->number;
  }
  return state;
}

// The path may change between a single model and a folder of versions. While it is empty, it is
// assumed to be of the same kind as before.
Result<ModelFollower::DiskState> ModelFollower::ReadDiskState() const {
  const std::string& path = options_.path;
  DiskState state;
  // One listing answers all these questions, because an object store charges for each request.
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files_, path));
  const auto has = [&names](std::string_view name) { return std::ranges::count(names, name) > 0; };
  state.folder = has(kRunMarkerName) ? ExportsFolder(path) : path;
  PSCTL_ASSIGN(state.versions,
               has(kRunMarkerName) ? ListVersions(files_, state.folder) : VersionsAmong(names));
  if (has(kModelManifestName) || (seen_.is_lone && state.versions.empty())) {
    return ReadStateOfLoneModel();
  }
  state.pin = options_.pin;
  if (options_.pin_file) {
    PSCTL_ASSIGN(state.pin, ReadPinFile(files_, *options_.pin_file));
  }
  if (state.versions.empty() || (state.pin && *state.pin != state.versions.back().number)) {
    return state;
  }
  auto newest = ReadModelManifest(files_, JoinPath(state.folder, state.versions.back().ToString()));
  if (IsFailedRead(newest.status())) return newest.status();
  if (newest.ok()) state.id = ModelId(*newest);
  return state;
}

void ModelFollower::HoldLeases() {
  if (seen_.folder.empty() && !seen_.is_lone) return;  // No poll has succeeded yet.
  const uint64_t wanted = seen_.pin.value_or(seen_.lone_number);
  std::set<uint64_t> numbers;
  if (wanted > 0) numbers.insert(wanted);
  // Also lease the served version until the pinned version is live, in case the pin is a mistake.
  if (wanted > 0 && number() > 0) numbers.insert(number());
  const Status status = leases_.Hold(seen_.folder, numbers);
  if (stats_.pin_unprotected.exchange(!status.ok()) || status.ok()) return;
  logger_.Warning(fmt::format(
      "the trainer may prune version {0}, and this server could then not restart: {1}; to keep the "
      "version, write {0} into {2}",
      wanted, status.message(), JoinPath(seen_.folder, "NAME.pin")));
}

void ModelFollower::Poll() {
  if (is_checkpoint_) return;
  if (retired_.use_count() == 1) retired_.reset();
  if (clock_.Now() >= next_look_time_) {
    LookForUpdate();
    const bool is_remote = IsUrl(options_.path) || IsUrl(options_.pin_file.value_or(""));
    if (is_remote) next_look_time_ = clock_.Now() + kRemotePollSeconds;
  }
  CheckModel();
}

// Returns the damage that has been found so far.
Status ModelFollower::ContinueChecks(Model& model) {
  const double deadline = clock_.Now() + kCheckSeconds;
  while (model.CheckMore() && clock_.Now() < deadline) {
  }
  return model.damage();
}

void ModelFollower::CheckModel() {
  if (!has_sound_model()) return;
  model_->NoticeChangedFiles(files_);
  const Status damage = ContinueChecks(*model_);
  if (damage.ok()) return;
  logger_.Warning(
      fmt::format("{}; this server is not ready until it finds a sound model to replace version {}",
                  damage.message(), model_->version()->name));
  is_damaged_ = true;
  // The next poll tries an update, although nothing new is on disk.
  refusal_ = damage;
  retry_time_ = retry_seconds_ = 0;
}

Placement ModelFollower::placement() const {
  Placement placement = options_.placement;
  placement.copies = 2;  // A loaded model is replaced while it still serves.
  placement.verifies_first = model_ != nullptr;
  return placement;
}

void ModelFollower::LookForUpdate() {
  auto state = ReadDiskState();
  // A pin file is briefly empty while it is rewritten, so unpin only after two polls in a row find
  // no pin.
  const bool pin_is_missing = state.ok() && seen_.pin && !state->pin;
  if (!std::exchange(pin_was_missing_, pin_is_missing) && pin_is_missing) return;
  const bool changed = state.ok() && *state != seen_;
  if (changed) seen_ = *state;
  HoldLeases();
  if (state.ok() && !changed && (refusal_.ok() || clock_.Now() < retry_time_)) return;
  const Status outcome = state.ok() ? Update(seen_) : state.status();
  if (outcome.code() == Status::Code::kStopped) return;
  if (!outcome.ok() && outcome.message() != refusal_.message()) {
    ++stats_.refusals;
    logger_.Warning(
        fmt::format("{}: {}; {}",
                    IsFailedRead(state.status()) ? "cannot look for updates" : "refused an update",
                    outcome.message(),
                    model_ != nullptr ? "still serving version " + model_->version()->name
                                      : "there is nothing to serve yet"));
  }
  refusal_ = outcome;
  retry_seconds_ = changed || !state.ok()
                       ? kFirstRetrySeconds
                       : std::clamp(2 * retry_seconds_, kFirstRetrySeconds, kLastRetrySeconds);
  retry_time_ = clock_.Now() + retry_seconds_;
}

Status ModelFollower::Update(const DiskState& state) {
  stats_.pin = state.pin.value_or(0);
  if (!state.is_lone) return FollowVersions(state);
  if (has_sound_model() && ModelId(model_->version()->manifest) == state.id) return {};
  PSCTL_ASSIGN(auto model, Model::Load(files_, options_.path, {}, nullptr, placement()));
  PSCTL_TRY(ContinueChecks(*model));
  Replace(std::move(model));
  return {};
}

void ModelFollower::NoteUpdate(std::atomic<uint64_t>& count) {
  ++count;
  stats_.update_time = clock_.UnixTime();
  const std::shared_ptr<const Model::Version> version = model_->version();
  logger_.Info(
      fmt::format("serving version {}, of pass {}", version->name, version->manifest.passes()));
}

void ModelFollower::Replace(std::unique_ptr<Model> model) {
  is_damaged_ = false;
  retired_ = std::exchange(model_, std::move(model));
  install_(model_);
  NoteUpdate(stats_.whole_models);
}

// Applies deltas up to `target`. Stops early with a failure at a bad delta, and with success at a
// base.
Status ModelFollower::ApplyDeltas(Model& model, const DiskState& state, uint64_t target) {
  const uint64_t start = model.version()->manifest.version();
  for (const VersionName name : state.versions) {
    if (name.number <= start) continue;
    if (name.number > target || !name.delta) break;
    PSCTL_ASSIGN(const StoredModel delta, OpenVersion(files_, state.folder, name));
    PSCTL_TRY(model.Apply(files_, delta));
    if (&model == model_.get()) NoteUpdate(stats_.deltas);
  }
  return {};
}

// Estimates the most memory that the deltas from after a version up to `target` could add to it.
// One that cannot be read counts for nothing here, and is refused when it is applied.
uint64_t ModelFollower::EstimateDeltas(const DiskState& state, uint64_t after,
                                       uint64_t target) const {
  uint64_t bytes = 0;
  for (const VersionName name : state.versions) {
    if (name.number <= after) continue;
    if (name.number > target || !name.delta) break;
    auto manifest = ReadModelManifest(files_, JoinPath(state.folder, name.ToString()));
    if (manifest.ok()) bytes += EstimateLoadedBytes(*manifest);
  }
  return bytes;
}

// Returns the base of the served version, if the folder has that base and that very version.
std::optional<VersionName> ModelFollower::FindServedBase(const DiskState& state) const {
  const std::shared_ptr<const Model::Version> served = model_->version();
  const VersionName name = {served->manifest.version(), served->manifest.delta()};
  auto stored = ReadModelManifest(files_, JoinPath(state.folder, name.ToString()));
  std::optional<VersionName> base;
  if (!stored.ok() || ModelId(*stored) != ModelId(served->manifest)) return base;
  for (const VersionName each : state.versions) {
    if (!each.delta && each.number <= name.number) base = each;
  }
  return base;
}

// Applies deltas to the served model. If they could make a loaded model too large, its base and all
// its deltas are mapped instead.
Status ModelFollower::Advance(const DiskState& state, uint64_t target) {
  if (!model_->is_mapped() &&
      placement().Maps(model_->EstimateBytes() + EstimateDeltas(state, number(), target))) {
    // If this fails, the loaded model can still go on.
    const std::optional<VersionName> base = FindServedBase(state);
    if (base && LoadFrom(*base, state, target).ok() && number() == target) return {};
  }
  return ApplyDeltas(*model_, state, target);
}

// Applies the deltas before installing the model, so that no response comes from an outdated
// version.
Status ModelFollower::LoadFrom(VersionName base, const DiskState& state, uint64_t target) {
  PSCTL_ASSIGN(const StoredModel stored, OpenVersion(files_, state.folder, base));
  const uint64_t bytes =
      EstimateLoadedBytes(stored.manifest) + EstimateDeltas(state, base.number, target);
  PSCTL_ASSIGN(auto model, placement().Choose(stored.directory, bytes)
                               ? Model::Map(files_, stored, placement().verifies_first)
                               : Model::Load(files_, stored));
  Status status = ApplyDeltas(*model, state, target);
  if (IsFailedRead(status)) return status;
  // This is time enough to verify a small model and count its keys.
  PSCTL_TRY(ContinueChecks(*model));
  const uint64_t reached = model->version()->manifest.version();
  if (state.pin ? reached == target : reached > number()) Replace(std::move(model));
  return status;
}

Status ModelFollower::FollowVersions(const DiskState& state) {
  const std::vector<VersionName>& versions = state.versions;
  if (versions.empty()) return {};
  const uint64_t target = state.pin.value_or(versions.back().number);
  if (number() == target) {
    const bool is_other = target == versions.back().number && state.id != 0 &&
                          state.id != ModelId(model_->version()->manifest);
    if (!is_other) return {};
    return Corruption("{}: out of order: version {} there is another run's", state.folder, target);
  }
  if (std::none_of(versions.begin(), versions.end(),
                   [target](VersionName each) { return each.number == target; })) {
    return NotFound("{}: version {} is pinned, but is not there; the newest is {}", state.folder,
                    target, versions.back().number);
  }
  if (!state.pin && number() > target) {
    return Corruption("{}: out of order: the newest version there is {}", state.folder, target);
  }

  // Without a pin, settle for the newest version that can be loaded. Report the first failure,
  // since it is why the target was not reached.
  const uint64_t start = number() < target ? number() : 0;
  Status refusal;
  for (auto each = versions.rbegin(); each != versions.rend() && each->number > start; ++each) {
    if (each->delta || each->number > target) continue;
    Status status = LoadFrom(*each, state, target);
    if (IsFailedRead(status)) return status;
    if (refusal.ok()) refusal = status;
    if (state.pin || number() > start) return refusal;
  }
  if (start == 0) {
    return refusal.ok() ? NotFound("{}: version {} has no base", state.folder, target) : refusal;
  }
  const Status status = Advance(state, target);
  return refusal.ok() ? status : refusal;
}

}  // namespace psctl
