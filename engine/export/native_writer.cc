#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/export/model_writer.h"
#include "engine/saved_model/versions.h"

namespace psctl {
namespace {

std::string UnfinishedManifestName() { return UnfinishedPath(std::string(kModelManifestName)); }

// Makes the directory, and returns a file number that nothing in it has.
Result<uint64_t> PrepareDirectory(FileSystem& files, const std::string& directory) {
  PSCTL_ASSIGN(const std::string real, RealPathIfPresent(files, directory));
  if (VersionName::Parse(BaseName(real.empty() ? directory : real))) {
    return InvalidArgument("{}: such names are for published versions; choose another --to",
                           directory);
  }
  PSCTL_TRY(MakeDirectories(files, directory));
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  PSCTL_ASSIGN(const bool model, IsModelDirectory(files, directory));
  uint64_t number = 0;
  for (const std::string& name : names) {
    if (IsPartFileName(name)) {
      number = std::max(number, *ParseUnsigned(Split(name, '.')[1]) + 1);
    } else if (name == kManifestName || (!model && name != UnfinishedManifestName())) {
      return InvalidArgument(
          "{}: this is neither empty nor a model in that format (it has {}); choose another --to",
          directory, Quote(name));
    }
  }
  return number;
}

class NativeWriter final : public ModelWriter {
 public:
  NativeWriter(FileSystem& files, const ModelSource& source, const ExportOptions& options,
               uint64_t number)
      : files_(files),
        source_(source),
        directory_(options.to),
        number_(number),
        manifest_(source.manifest) {
    manifest_.set_file_number(number);
    manifest_.set_version(options.version);
    manifest_.set_vectors(static_cast<uint32_t>(options.vectors));
  }

  ~NativeWriter() override {
    if (in_place_) return;
    RemoveParts(Which::kOwn);
    static_cast<void>(files_.Remove(PathOf(UnfinishedManifestName())));
  }

  Status BeginTable(size_t table) override {
    PSCTL_ASSIGN(table_,
                 ModelTableWriter::Create(
                     files_, PathOf(TableFileName(source_.job.tables[table].name, number_))));
    return {};
  }

  Status Add(size_t shard, const ShardRows& rows) override { return table_->Add(shard, rows); }

  Status EndTable(size_t table, uint64_t /*rows*/) override {
    PSCTL_ASSIGN(*manifest_.mutable_tables(static_cast<int>(table))->add_parts(), table_->Finish());
    return {};
  }

  Result<uint64_t> Finish() override {
    const std::string net = NetFileName(source_.job.phases[source_.phase].name, number_);
    PSCTL_ASSIGN(*manifest_.mutable_net(), WriteModelNet(files_, PathOf(net), source_.net));
    PSCTL_TRY(
        WriteMessageFile(files_, PathOf(UnfinishedManifestName()), kModelManifestFile, manifest_));
    PSCTL_TRY(files_.SyncDirectory(directory_));
    PSCTL_TRY(RenameDurably(files_, PathOf(UnfinishedManifestName()), PathOf(kModelManifestName),
                            &in_place_));
    RemoveParts(Which::kOthers);
    return ModelBytes(manifest_);
  }

 private:
  enum class Which { kOwn, kOthers };

  std::string PathOf(std::string_view name) const { return JoinPath(directory_, name); }

  // Whatever cannot be removed now is not part of any model, and the next export removes it.
  void RemoveParts(Which which) {
    auto names = files_.List(directory_);
    if (!names.ok()) return;
    for (const std::string& name : *names) {
      const bool own = name.ends_with(fmt::format(".{}", number_));
      if (IsPartFileName(name) && own == (which == Which::kOwn)) {
        static_cast<void>(files_.Remove(PathOf(name)));
      }
    }
  }

  FileSystem& files_;
  const ModelSource& source_;
  const std::string directory_;
  const uint64_t number_;
  proto::ModelManifest manifest_;
  std::optional<ModelTableWriter> table_;
  bool in_place_ = false;
};

}  // namespace

Result<std::unique_ptr<ModelWriter>> NewNativeWriter(FileSystem& files, const ModelSource& source,
                                                     const ExportOptions& options) {
  PSCTL_ASSIGN(const uint64_t number, PrepareDirectory(files, options.to));
  return std::unique_ptr<ModelWriter>(
      std::make_unique<NativeWriter>(files, source, options, number));
}

}  // namespace psctl
