#include "engine/publish/publisher.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// Making a delta reads every version since the base, and so does starting a prediction server.
// Beyond these limits, the next version is a base.
constexpr size_t kMaxDeltas = 1000;
constexpr uint64_t kMaxBytesPerBaseByte = 4;
constexpr uint64_t kFreeDeltaBytes = uint64_t{1} << 30;

bool IsTooLong(const Chain& chain) {
  uint64_t bytes = 0;
  for (size_t i = 1; i < chain.models.size(); ++i) bytes += ModelBytes(chain.models[i].manifest);
  return chain.models.size() > kMaxDeltas ||
         bytes > kFreeDeltaBytes + kMaxBytesPerBaseByte * ModelBytes(chain.models[0].manifest);
}

}  // namespace

Publication Describe(const proto::ModelManifest& version) {
  Publication publication;
  publication.pass = version.passes();
  publication.version = version.version();
  publication.delta = version.delta();
  publication.bytes = ModelBytes(version);
  for (const proto::ModelTable& table : version.tables()) {
    publication.rows += SumOf(table.parts()).rows();
    publication.deletions += SumOf(table.parts()).deletions();
  }
  return publication;
}

Status Publisher::Begin(const proto::Publishing* saved) {
  if (saved != nullptr) record_ = *saved;
  PSCTL_ASSIGN(const auto released, staging_.Settle(record_.version(), record_.id()));
  if (released) environment_.logger.Info("published " + staging_.PathOf(*released));
  if (job_.publish) PSCTL_TRY(Prune());
  const bool has_gate =
      job_.publish && (job_.publish->gate.uses_history || job_.publish->gate.HasBounds());
  if (!has_gate) record_.clear_fault();

  PSCTL_ASSIGN(const auto versions, ListVersions(environment_.files, staging_.folder()));
  if (versions.empty() || versions.back().number <= record_.version()) return {};
  // Version numbers are never reused, so prediction servers can follow a run that starts over.
  record_.set_version(versions.back().number);
  record_.clear_id();
  if (saved == nullptr) return {};
  auto newest = OpenVersion(environment_.files, staging_.folder(), versions.back());
  if (newest.status().code() == Status::Code::kCorruption) return {};
  PSCTL_TRY(newest.status());
  record_.set_passes(newest->manifest.passes());
  environment_.logger.Warning(
      fmt::format("{} is newer than this checkpoint, so nothing is published until after pass {}",
                  newest->directory, record_.passes()));
  return {};
}

void Publisher::NoteFaults(const Report& report, const std::vector<std::string>& faults) {
  if (!faults.empty()) {
    record_.set_fault(DescribeFaults(report.pass, report.time_split, faults));
    record_.set_good_passes(0);
    return;
  }
  // An empty pass does not count towards recovery.
  if (report.scores.examples == 0) return;
  record_.set_good_passes(record_.good_passes() + 1);
  if (record_.good_passes() >= job_.publish->gate.recovery_passes) record_.clear_fault();
}

bool Publisher::IsDue(const proto::Manifest& manifest, Occasion occasion) const {
  const bool news = manifest.examples() != record_.examples() || record_.base_due();
  if (!news || manifest.examples() == 0 || manifest.passes() <= record_.passes()) return false;
  if (occasion == Occasion::kEndOfTraining) return !record_.held() || record_.fault().empty();
  return occasion == Occasion::kEndOfDay || record_.held() ||
         IsMultiple(manifest.passes(), job_.publish->every_passes);
}

Result<std::optional<VersionName>> Publisher::FindParent(const proto::ModelManifest& next) {
  FileSystem& files = environment_.files;
  std::optional<VersionName> parent;
  PSCTL_ASSIGN(const auto versions, ListVersions(files, staging_.folder()));
  if (record_.base_due() || job_.publish->every_passes == 0 || versions.empty() ||
      versions.back().number != record_.version() || record_.id() == 0) {
    return parent;
  }
  PSCTL_ASSIGN(const Chain chain, Chain::Open(files, staging_.folder()));
  const StoredModel& newest = chain.newest();
  PSCTL_TRY(newest.ReadNet(files).status());
  if (newest.id() == record_.id() && AreAlike(next, newest.manifest) && !IsTooLong(chain)) {
    parent = versions.back();
  }
  return parent;
}

Status Publisher::Write(std::optional<VersionName> parent, proto::ModelManifest* model) {
  FileSystem& files = environment_.files;
  model->set_delta(parent.has_value());
  model->set_parent(parent ? record_.id() : 0);
  PSCTL_ASSIGN(const std::string directory, staging_.Begin({model->version(), model->delta()}));
  PSCTL_TRY(admin_.WriteVersion(directory, parent ? parent->ToString() : "", model));
  DenseValues net = shape_.Zeros();
  PSCTL_TRY(admin_.GetNet(job_.served_phase, &net));
  const std::string name = NetFileName(job_.phases[job_.served_phase].name, 0);
  PSCTL_ASSIGN(*model->mutable_net(), WriteModelNet(files, JoinPath(directory, name), net));
  PSCTL_TRY(
      WriteMessageFile(files, JoinPath(directory, kModelManifestName), kModelManifestFile, *model));
  return files.SyncDirectory(directory);
}

Result<std::optional<Publication>> Publisher::Stage(const proto::Manifest& manifest,
                                                    Occasion occasion) {
  if (occasion == Occasion::kEndOfDay) record_.set_base_due(true);
  if (occasion == Occasion::kEndOfTraining && !record_.fault().empty()) {
    environment_.logger.Warning(fmt::format(
        "training ends with the gate shut; psctl rewind --to {} would publish it all the same",
        manifest.passes()));
  }
  if (!IsDue(manifest, occasion)) return std::optional<Publication>();
  record_.set_held(!record_.fault().empty());
  if (record_.held()) {
    Publication held;
    held.pass = manifest.passes();
    held.fault = record_.fault();
    return std::optional(held);
  }

  proto::ModelManifest model =
      NewModelManifest(job_, job_.served_phase, *ScoringGraph(job_, job_.served_phase));
  model.set_passes(manifest.passes());
  model.set_examples(manifest.examples());
  *model.mutable_unknown_ids() = manifest.unknown_ids();
  model.set_version(record_.version() + 1);
  auto parent = FindParent(model);
  Status status = parent.ok() ? Write(*parent, &model) : parent.status();
  if (status.code() == Status::Code::kCorruption) {
    environment_.logger.Warning(status.message() + "; publishing a base in place of a delta");
    PSCTL_TRY(staging_.Settle(0, 0).status());
    status = Write(std::nullopt, &model);
  }
  PSCTL_TRY(status.At(fmt::format("cannot publish version {}", model.version())));

  const auto lag = job_.LagWarning(job_.served_phase, manifest.passes(), manifest.examples());
  if (lag && !job_.publish->gate.uses_history && !manifest.has_origin() &&
      !std::exchange(warned_of_lag_, true)) {
    environment_.logger.Warning(fmt::format(
        "phase \"{}\" learns from the tables as they were before each pass, so the first few "
        "versions will score badly; publish.gate would hold them back",
        job_.phases[job_.served_phase].name));
  }
  record_ = RecordOf(model);
  staged_ = Describe(model);
  return staged_;
}

Status Publisher::Release() {
  if (!staged_) return {};
  const Publication version = *std::exchange(staged_, std::nullopt);
  const VersionName name = {version.version, version.delta};
  PSCTL_TRY(staging_.Release(name));
  environment_.logger.Info(
      fmt::format("published {}: {} rows{}, {}", staging_.PathOf(name), version.rows,
                  version.delta ? fmt::format(", {} deleted", version.deletions) : "",
                  HumanBytes(static_cast<double>(version.bytes))));
  return Prune();
}

Status Publisher::Prune() {
  PSCTL_TRY(staging_.Prune(job_.publish->keep));
  const Status& postponed = staging_.postponed();
  if (!std::exchange(has_leftovers_, !postponed.ok()) && !postponed.ok()) {
    environment_.logger.Warning(postponed.message() + "; trying again after the next version");
  }
  return {};
}

}  // namespace psctl
