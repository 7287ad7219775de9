#include "engine/html_report/test_rows.h"

#include <algorithm>
#include <set>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/input/holdout.h"
#include "engine/input/time_split_folders.h"

namespace psctl {
namespace {

std::string RealPathOrSame(FileSystem& files, const std::string& path) {
  auto real = files.RealPath(path);
  return real.ok() ? *real : path;
}

bool IsInPastSplit(FileSystem& files, const Job& job, const proto::Manifest& manifest,
                   const std::string& path) {
  const std::string root = RealPathOrSame(files, job.data.train.patterns[0]) + "/";
  if (!path.starts_with(root)) return false;
  const auto folders = Split(std::string_view(path).substr(root.size()), '/');
  const auto split =
      Period::Parse(fmt::format("{}/{}", folders[0], folders[folders.size() > 1 ? 1 : 0]));
  return split && split->begin < manifest.online().next_minute();
}

// A file that has moved is known by its name and size.
bool HasTrainingFile(FileSystem& files, const Job& job, const proto::Manifest& manifest,
                     const std::vector<DataFile>& scored) {
  std::set<std::pair<std::string, uint64_t>> stored;
  for (const auto& input : manifest.position().inputs()) {
    stored.emplace(input.name(), input.bytes());
  }
  std::set<std::string> paths;
  for (size_t i = 0; !job.online && i < job.data.train.patterns.size(); ++i) {
    auto listed = ListFiles(files, {job.data.train.patterns[i]}, job.data);
    if (!listed.ok()) continue;
    for (const DataFile& file : *listed) paths.insert(RealPathOrSame(files, file.path));
  }
  return std::any_of(scored.begin(), scored.end(), [&](const DataFile& file) {
    const std::string path = RealPathOrSame(files, file.path);
    return paths.contains(path) ||
           (file.bytes > 0 && stored.contains({BaseName(file.path), file.bytes})) ||
           (job.online && IsInPastSplit(files, job, manifest, path));
  });
}

// Whether `files` begin with those that the checkpoint was trained on.
Result<bool> AreAsTrained(const ReaderEnv& env, const Checkpoint& checkpoint, const Job& job,
                          const std::vector<DataFile>& files) {
  const proto::StoredPosition& stored = checkpoint.manifest.position();
  auto position = FindPosition(stored, files);
  if (!position.ok() || position->file + 1 != static_cast<size_t>(stored.inputs_size())) {
    return false;
  }
  // Finding the last line again reads the file, which is worth it only if that may have changed.
  PSCTL_ASSIGN(const FileInfo saved, env.files.Stat(JoinPath(checkpoint.directory, kManifestName)));
  const DataFile& last = files[position->file];
  if (last.modified < saved.modified && last.bytes == stored.inputs().rbegin()->bytes()) {
    return true;
  }
  return PassReader(env, job, files).Resume(*position).ok();
}

// Rows are held out by their positions. In changed files, those may be rows that were trained on.
Result<RowSample::Source> HeldOutSource(const ReaderEnv& env, const Checkpoint& checkpoint,
                                        const Job& job, DataSpec::Validation validation,
                                        const std::vector<DataFile>& files) {
  constexpr const char* kChanged =
      "the training files have changed since this checkpoint, so the held-out rows are unknown";
  PSCTL_ASSIGN(const bool as_trained, AreAsTrained(env, checkpoint, job, files));
  if (!as_trained) return Failed(kChanged);
  PSCTL_ASSIGN(const Holdout holdout, Holdout::Of(env, job, files));
  RowSample::Source source = {{files.begin() + holdout.first_file(), files.end()},
                              holdout.HeldOutRows()};
  if (!validation.from_end) {
    // The rows in between are read too, though not parsed.
    source.rows_to_read =
        static_cast<uint64_t>(std::min(4 * validation.share, 1.0) * source.rows_to_read);
    return source;
  }
  // If later files have been removed, the end has moved into rows that were trained on.
  const proto::Manifest& manifest = checkpoint.manifest;
  if (holdout.rows_before() < manifest.examples() / (manifest.position().epoch() + 1)) {
    return Failed(kChanged);
  }
  return source;
}

// Lists the files of the first few complete splits that come after a checkpoint.
Result<std::vector<DataFile>> ListLaterSplits(FileSystem& files, const Job& job,
                                              const OnlineSpec& online,
                                              const proto::Manifest& manifest) {
  constexpr size_t kMaxSplits = 12;
  const TimeSplitFolders folders(files, job);
  const auto listing = folders.List({manifest.online().next_minute(), INT64_MAX}, kMaxSplits);
  PSCTL_TRY(listing.failure);
  std::vector<DataFile> found;
  for (size_t i = 0; i < std::min(listing.splits.size(), kMaxSplits); ++i) {
    const Period pass = online.PassAt(listing.splits[i]);
    if (pass.OverlapsAny(online.skip) || pass.OverlapsAny(SkippedPeriods(manifest))) continue;
    PSCTL_ASSIGN(const bool done, folders.IsDone(listing.splits[i]));
    if (done) PSCTL_TRY(folders.AddFiles(listing.splits[i], &found));
  }
  return found;
}

// A run that keeps up has trained on every split, but an earlier checkpoint has not.
Result<TestRows> ChooseOnlineRows(FileSystem& files, const std::string& run, const Checkpoint& best,
                                  const Job& job, const OnlineSpec& online) {
  PSCTL_ASSIGN(auto names, ListCheckpoints(files, run));
  std::reverse(names.begin(), names.end());
  for (const CheckpointName& name : names) {
    auto checkpoint = Checkpoint::Open(files, name.path);
    if (name.id.is_cut() || !checkpoint.ok() || checkpoint->manifest.examples() == 0) continue;
    const proto::Manifest& manifest = checkpoint->manifest;
    PSCTL_ASSIGN(std::vector<DataFile> later, ListLaterSplits(files, job, online, manifest));
    if (later.empty()) continue;
    return TestRows{name.path,
                    {std::move(later)},
                    fmt::format("the splits from {} on, which came after it",
                                TimeSplitName(manifest.online().next_minute()))};
  }
  constexpr size_t kMaxFiles = 1000;
  PSCTL_ASSIGN(auto all, TimeSplitFolders(files, job).ListReadyFiles(kMaxFiles));
  if (all.empty()) return NotFound("{}: no split is left", job.data.train.patterns[0]);
  return TestRows{best.directory, {std::move(all)}, "the splits of data.train", true};
}

}  // namespace

Status FindMovedFrames(FileSystem& files, const std::string& run, DataSpec* data) {
  constexpr std::string_view kFrames = "frames";
  for (FileList* list : {&data->train, &data->eval}) {
    for (std::string& path : list->patterns) {
      if (BaseName(DirName(path)) != kFrames) continue;
      const std::string inside = JoinPath(JoinPath(run, kFrames), BaseName(path));
      PSCTL_ASSIGN(const bool is_inside, Exists(files, inside));
      if (is_inside) path = inside;
    }
  }
  return {};
}

Result<TestRows> ChooseTestRows(const ReaderEnv& env, const std::string& run,
                                const Checkpoint& best, const Job& job,
                                const std::vector<DataFile>& given) {
  TestRows rows = {best.directory, {given}, "the files of --eval"};
  rows.are_the_jobs = given.empty();
  if (given.empty() && !job.data.eval.patterns.empty()) {
    PSCTL_ASSIGN(rows.source.files, ListFiles(env.files, job.data.eval.patterns, job.data));
    rows.description = "the files of data.eval";
  }
  if (!rows.source.files.empty()) {
    rows.are_trained_on = HasTrainingFile(env.files, job, best.manifest, rows.source.files);
    return rows;
  }
  if (job.data.train.patterns.empty()) return Failed("its job names no files");
  if (job.online) return ChooseOnlineRows(env.files, run, best, job, *job.online);
  PSCTL_ASSIGN(const auto files, ListFiles(env.files, job.data.train.patterns, job.data));
  if (!job.data.validation) {
    return TestRows{best.directory, {files}, "the files of data.train", true};
  }
  PSCTL_ASSIGN(rows.source, HeldOutSource(env, best, job, *job.data.validation, files));
  rows.description = "the share that data.validation held out";
  if (!best.manifest.origin().checkpoint().empty()) {
    rows.description += " from this run, though the run of train.init_from may have had them";
  }
  return rows;
}

}  // namespace psctl
