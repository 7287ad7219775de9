#include "engine/publish/publisher.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// A prediction server that starts reads every version since the base. Beyond these limits, the next
// version is a base.
constexpr size_t kMaxDeltas = 1000;
constexpr uint64_t kMaxBytesPerBaseByte = 4;
constexpr uint64_t kFreeDeltaBytes = uint64_t{1} << 30;

// Whether a row belongs in a version, and what is pulled from it, depend on these settings. If they
// change, rows that training has not touched may have to be published too.
uint64_t HashAccessors(const Job& job) {
  uint64_t hash = 0;
  for (const TableSpec& table : job.tables) {
    Value settings = *job.resolved.Find("tables")->Find(table.name)->Find("accessor");
    settings.items.remove_if([](const Value& item) { return item.key == "plugin"; });
    settings.items.sort([](const Value& a, const Value& b) { return a.key < b.key; });
    hash = Hash(FormatValue(settings), hash + table.accessor->choice().plugin->layout_version());
  }
  return hash | 1;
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
  const MutexLock lock(mutex_);
  if (saved != nullptr) record_ = *saved;
  PSCTL_ASSIGN(const auto released, staging_.Settle(record_.version(), record_.id()));
  if (released) environment_.logger.Info("published " + staging_.PathOf(*released));
  if (job_.publish && job_.publish->to) {
    PSCTL_ASSIGN(const uint64_t replaced,
                 Destination(environment_.files, run_, *job_.publish->to).LastReplacedNumber());
    if (replaced > record_.version()) {
      record_.set_version(replaced);
      record_.clear_id();
    }
    copier_ = std::make_unique<VersionCopier>(environment_, *job_.publish, run_);
  }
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

proto::Publishing Publisher::record() const {
  const MutexLock lock(mutex_);
  return record_;
}

void Publisher::NoteFaults(const Report& report, const std::vector<std::string>& faults) {
  const MutexLock lock(mutex_);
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

bool Publisher::NoteOccasion(const proto::Manifest& manifest, Occasion occasion) {
  const MutexLock lock(mutex_);
  // A job that has stopped publishing may begin again, and must then know of the day's end.
  if (occasion == Occasion::kEndOfDay && (job_.publish || record_.version() > 0)) {
    record_.set_base_due(true);
  }
  if (!job_.publish) return false;
  if (occasion == Occasion::kEndOfTraining && !record_.fault().empty()) {
    environment_.logger.Warning(fmt::format(
        "training ends with the gate shut; psctl rewind --to {} would publish it all the same",
        manifest.passes()));
  }
  return IsDue(manifest, occasion);
}

void Publisher::AddToChain(const proto::ModelManifest& version, std::vector<ListedFile>* files) {
  if (!version.delta()) {
    chain_.clear();
    base_bytes_ = delta_bytes_ = 0;
  }
  chain_.push_back({version.version(), version.delta()});
  (version.delta() ? delta_bytes_ : base_bytes_) += ModelBytes(version);
  newest_ = version;

  const std::string directory = staging_.PathOf(chain_.back());
  for (const proto::ModelTable& table : version.tables()) {
    for (int i = 0; i < table.parts_size(); ++i) {
      const std::string name = TableFileName(table.name(), version.file_number() + i);
      files->push_back({JoinPath(directory, name), kModelTableFile, SealOf(table.parts(i))});
    }
  }
  const std::string net = NetFileName(job_.phases[job_.served_phase].name, version.file_number());
  files->push_back({JoinPath(directory, net), kModelNetFile, SealOf(version.net())});
  files->push_back({JoinPath(directory, kModelManifestName), kModelManifestFile, std::nullopt});
}

Status Publisher::ReadChain() {
  PSCTL_ASSIGN(const Chain chain, Chain::Open(environment_.files, staging_.folder()));
  std::vector<ListedFile> files;
  for (const StoredModel& model : chain.models) AddToChain(model.manifest, &files);
  scrubber_.Watch(std::move(files));
  return {};
}

Result<bool> Publisher::CanBeDelta(const proto::ModelManifest& next,
                                   const proto::Publishing& record) {
  PSCTL_ASSIGN(const auto versions, ListVersions(environment_.files, staging_.folder()));
  if (record.base_due() || job_.publish->every_passes == 0 || versions.empty() ||
      versions.back().number != record.version() || record.id() == 0 ||
      record.tracked_settings() != HashAccessors(job_) ||
      (copier_ != nullptr && copier_->needs_base())) {
    return false;
  }
  // Reading the chain again says which of its versions is gone.
  if (chain_.empty() || chain_.size() > versions.size() ||
      !std::equal(chain_.rbegin(), chain_.rend(), versions.rbegin())) {
    PSCTL_TRY(ReadChain());
  }
  if (ModelId(newest_) != record.id() || !AreAlike(next, newest_) || chain_.size() > kMaxDeltas ||
      delta_bytes_ > kFreeDeltaBytes + kMaxBytesPerBaseByte * base_bytes_) {
    return false;
  }
  PSCTL_TRY(scrubber_.Check());
  return true;
}

Result<std::optional<Publication>> Publisher::Stage(const proto::Manifest& manifest) {
  const MutexLock lock(mutex_);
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
  const auto begin = [&]() -> Status {
    mutex_.AssumeHeld();
    auto delta = CanBeDelta(model, record_);
    if (delta.status().code() == Status::Code::kCorruption) {
      environment_.logger.Warning(delta.status().message() +
                                  "; publishing a base in place of a delta");
      delta = false;
    }
    PSCTL_ASSIGN(const bool is_delta, std::move(delta));
    model.set_delta(is_delta);
    model.set_parent(is_delta ? record_.id() : 0);
    PSCTL_ASSIGN(const std::string directory, staging_.Begin({model.version(), is_delta}));
    staged_ = {directory, model, shape_.Zeros()};
    PSCTL_TRY(admin_.GetNet(job_.served_phase, &staged_->net));
    return admin_.BeginVersion(directory, !is_delta);
  };
  PSCTL_TRY(begin().At(fmt::format("cannot publish version {}", model.version())));
  staged_a_base_ = !model.delta();

  const auto lag = job_.LagWarning(job_.served_phase, manifest.passes(), manifest.examples());
  if (lag && !job_.publish->gate.uses_history && !manifest.has_origin() &&
      !std::exchange(warned_of_lag_, true)) {
    environment_.logger.Warning(fmt::format(
        "phase \"{}\" learns from the tables as they were before each pass, so the first few "
        "versions will score badly; publish.gate would hold them back",
        job_.phases[job_.served_phase].name));
  }
  record_ = RecordOf(model);
  record_.clear_id();
  record_.set_tracked_settings(HashAccessors(job_));
  return std::optional<Publication>();
}

Result<Publication> Publisher::FinishStaged() {
  FileSystem& files = environment_.files;
  PSCTL_CHECK(staged_.has_value());
  const std::string& directory = staged_->directory;
  proto::ModelManifest& model = staged_->model;
  const auto finish = [&]() -> Status {
    const std::string name = NetFileName(job_.phases[job_.served_phase].name, 0);
    PSCTL_ASSIGN(*model.mutable_net(),
                 WriteModelNet(files, JoinPath(directory, name), std::exchange(staged_->net, {})));
    PSCTL_TRY(admin_.AwaitVersion(directory, &model));
    PSCTL_TRY(WriteMessageFile(files, JoinPath(directory, kModelManifestName), kModelManifestFile,
                               model));
    return files.SyncDirectory(directory);
  };
  PSCTL_TRY(finish().At(fmt::format("cannot publish version {}", model.version())));
  const MutexLock lock(mutex_);
  record_.set_id(ModelId(model));
  return Describe(model);
}

Status Publisher::Release() {
  if (!staged_) return {};
  const proto::ModelManifest model = std::exchange(staged_, std::nullopt)->model;
  const Publication version = Describe(model);
  const VersionName name = {version.version, version.delta};
  PSCTL_TRY(staging_.Release(name));
  std::vector<ListedFile> files;
  AddToChain(model, &files);
  model.delta() ? scrubber_.WatchAlso(files) : scrubber_.Watch(files);
  environment_.logger.Info(
      fmt::format("published {}: {} rows{}, {}", staging_.PathOf(name), version.rows,
                  version.delta ? fmt::format(", {} deleted", version.deletions) : "",
                  HumanBytes(static_cast<double>(version.bytes))));
  if (copier_ != nullptr) copier_->Wake();
  return Prune();
}

Status Publisher::AwaitCopies() {
  if (copier_ == nullptr) return {};
  const Status copied = copier_->Finish();
  if (copied.code() == Status::Code::kIoError) {
    return IoError("{}; training has ended, and the same command copies the remaining versions",
                   copied.message());
  }
  PSCTL_TRY(copied);
  if (copier_->needs_base()) {
    environment_.logger.Warning(fmt::format(
        "publish.to lacks the newest version, because it needs a base first; run psctl rewind {} "
        "--to {}, and then this command again",
        run_, record().passes()));
  }
  return Prune();
}

Status Publisher::Prune() {
  PSCTL_TRY(staging_.Prune(job_.publish->keep,
                           copier_ != nullptr ? copier_->newest_copied() : UINT64_MAX));
  const Status& postponed = staging_.postponed();
  if (!std::exchange(has_leftovers_, !postponed.ok()) && !postponed.ok()) {
    environment_.logger.Warning(postponed.message() + "; trying again after the next version");
  }
  return {};
}

}  // namespace psctl
