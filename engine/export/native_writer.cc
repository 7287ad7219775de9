// An object store has no locks, so exports to one directory keep apart by their file numbers. Each
// claims a number above all others by creating its unfinished manifest, MODEL.NUMBER.RANDOM.tmp. It
// gives up if it sees a higher number, and it removes only files with lower ones.
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/export/model_writer.h"
#include "engine/saved_model/versions.h"

namespace psctl {
namespace {

// Returns the number of an export's file, or nothing if the file is the manifest or a stranger.
std::optional<uint64_t> FileNumberOf(std::string_view name) {
  const bool is_claim =
      name.starts_with(std::string(kModelManifestName) + ".") && name.ends_with(kUnfinished);
  if (!is_claim && !IsPartFileName(name)) return std::nullopt;
  return ParseUnsigned(Split(name, '.')[1]).value_or(0);
}

struct Claim {
  uint64_t number = 0;
  std::string path;  // Of the unfinished manifest.
};

// Fails if any file but the claim itself has the number `least` or a higher one.
Status CheckNoRival(FileSystem& files, const Claim& claim, uint64_t least) {
  const std::string directory = DirName(claim.path);
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  for (const std::string& name : names) {
    if (FileNumberOf(name) < least || name == BaseName(claim.path)) continue;
    return Failed("{}: another export to it has begun meanwhile, so this one gives up", directory);
  }
  return {};
}

// Makes the directory, and claims a file number that nothing in it has.
Result<Claim> ClaimDirectory(FileSystem& files, const std::string& directory) {
  PSCTL_ASSIGN(const std::string real, RealPathIfPresent(files, directory));
  if (VersionName::Parse(BaseName(real.empty() ? directory : real))) {
    return InvalidArgument("{}: such names are for published versions; choose another --to",
                           directory);
  }
  PSCTL_TRY(MakeDirectories(files, directory));
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  PSCTL_ASSIGN(const bool model, IsModelDirectory(files, directory));
  Claim claim;
  for (const std::string& name : names) {
    if (const std::optional<uint64_t> number = FileNumberOf(name)) {
      claim.number = std::max(claim.number, *number + 1);
    } else if (name == kManifestName || !model) {
      return InvalidArgument(
          "{}: this is neither empty nor a model in that format (it has {}); choose another --to",
          directory, Quote(name));
    }
  }
  claim.path = UniqueUnfinishedPath(
      JoinPath(directory, fmt::format("{}.{}", kModelManifestName, claim.number)));
  PSCTL_ASSIGN(const auto file, files.OpenOutput(claim.path, FileSystem::Mode::kReplace));
  Status status = file->Sync();
  if (status.ok()) status = CheckNoRival(files, claim, claim.number);
  if (status.ok()) return claim;
  static_cast<void>(files.Remove(claim.path));
  return status;
}

class NativeWriter final : public ModelWriter {
 public:
  NativeWriter(FileSystem& files, const ModelSource& source, const ExportOptions& options,
               Claim claim)
      : files_(files),
        source_(source),
        directory_(options.to),
        claim_(std::move(claim)),
        manifest_(source.manifest) {
    manifest_.set_file_number(claim_.number);
    manifest_.set_version(options.version);
    manifest_.set_vectors(static_cast<uint32_t>(options.vectors));
  }

  ~NativeWriter() override {
    if (!may_be_in_place_) RemoveFiles(claim_.number, claim_.number + 1);
  }

  Status BeginTable(size_t table) override {
    PSCTL_ASSIGN(table_,
                 ModelTableWriter::Create(
                     files_, PathOf(TableFileName(source_.job.tables[table].name, claim_.number))));
    return {};
  }

  Status Add(size_t shard, const ShardRows& rows) override { return table_->Add(shard, rows); }

  Status EndTable(size_t table, uint64_t /*rows*/) override {
    PSCTL_ASSIGN(*manifest_.mutable_tables(static_cast<int>(table))->add_parts(), table_->Finish());
    return {};
  }

  Result<uint64_t> Finish() override {
    const std::string net = NetFileName(source_.job.phases[source_.phase].name, claim_.number);
    PSCTL_ASSIGN(*manifest_.mutable_net(), WriteModelNet(files_, PathOf(net), source_.net));
    PSCTL_TRY(WriteMessageFile(files_, claim_.path, kModelManifestFile, manifest_));
    PSCTL_TRY(files_.SyncDirectory(directory_));
    PSCTL_TRY(CheckNoRival(files_, claim_, claim_.number + 1));
    const Status renamed =
        RenameDurably(files_, claim_.path, PathOf(kModelManifestName), &may_be_in_place_);
    // An object store may have taken the manifest even though the request failed.
    may_be_in_place_ = may_be_in_place_ || IsUrl(directory_);
    PSCTL_TRY(renamed);
    RemoveFiles(0, claim_.number);
    return ModelBytes(manifest_);
  }

 private:
  std::string PathOf(std::string_view name) const { return JoinPath(directory_, name); }

  // Removes the files with numbers in [first, end). Whatever cannot be removed now is not part of
  // any model, and the next export removes it.
  void RemoveFiles(uint64_t first, uint64_t end) {
    auto names = files_.List(directory_);
    if (!names.ok()) return;
    for (const std::string& name : *names) {
      const std::optional<uint64_t> number = FileNumberOf(name);
      if (number >= first && number < end) static_cast<void>(files_.Remove(PathOf(name)));
    }
  }

  FileSystem& files_;
  const ModelSource& source_;
  const std::string directory_;
  const Claim claim_;
  proto::ModelManifest manifest_;
  std::optional<ModelTableWriter> table_;
  bool may_be_in_place_ = false;
};

}  // namespace

Result<std::unique_ptr<ModelWriter>> NewNativeWriter(FileSystem& files, const ModelSource& source,
                                                     const ExportOptions& options) {
  PSCTL_ASSIGN(Claim claim, ClaimDirectory(files, options.to));
  return std::unique_ptr<ModelWriter>(
      std::make_unique<NativeWriter>(files, source, options, std::move(claim)));
}

}  // namespace psctl
