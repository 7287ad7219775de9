#include "engine/input/time_split_folders.h"

#include "engine/base/path.h"

namespace psctl {

std::string TimeSplitFolders::PathOf(int64_t split) const {
  return JoinPath(root_, TimeSplitName(split));
}

std::string TimeSplitFolders::MarkerPath(int64_t split) const {
  return online_.done_marker.empty() ? PathOf(split) : JoinPath(PathOf(split), online_.done_marker);
}

Result<bool> TimeSplitFolders::IsDone(int64_t split) const {
  return online_.done_marker.empty() ? IsDirectory(files_, PathOf(split))
                                     : Exists(files_, MarkerPath(split));
}

Result<bool> TimeSplitFolders::IsDayClosed(int64_t split) const {
  if (online_.done_marker.empty()) return false;
  return Exists(files_, JoinPath(JoinPath(root_, DayName(split)), online_.done_marker));
}

TimeSplitFolders::Listing TimeSplitFolders::List(Period period, size_t enough) const {
  Listing listing;
  auto days = files_.List(root_);
  listing.failure = days.status();
  for (size_t i = 0; days.ok() && i < days->size() && listing.splits.size() < enough; ++i) {
    const std::optional<int64_t> day = ParseDay((*days)[i]);
    if (!day || !period.Overlaps({*day, *day + kDayMinutes})) continue;
    auto times = ListIfPresent(files_, JoinPath(root_, (*days)[i]));
    if (!times.ok()) {
      if (listing.failure.ok()) listing.failure = times.status();
      continue;
    }
    for (const std::string& name : *times) {
      const std::optional<int64_t> time = ParseTimeOfDay(name);
      if (!time || !period.Overlaps({*day + *time, *day + *time + 1})) continue;
      (*time % online_.split_minutes == 0 ? listing.splits : listing.misnamed)
          .push_back(*day + *time);
    }
  }
  return listing;
}

Status TimeSplitFolders::Misnamed(int64_t split) const {
  return BadData("{}: no split begins at this time, with online.split_minutes = {}", PathOf(split),
                 online_.split_minutes);
}

Status TimeSplitFolders::AddFiles(int64_t split, std::vector<DataFile>* files,
                                  std::vector<std::string>* unfinished) const {
  const size_t before = files->size();
  PSCTL_TRY(AddFilesBelow(files_, PathOf(split), files, unfinished));
  // Skip the marker, and pipes, which would block the reader forever.
  const auto is_stray = [this](const DataFile& file) {
    return file.is_stream || BaseName(file.path) == online_.done_marker;
  };
  files->erase(std::remove_if(files->begin() + before, files->end(), is_stray), files->end());
  return {};
}

Result<std::vector<DataFile>> TimeSplitFolders::ListReadyFiles(size_t most) const {
  std::vector<DataFile> files;
  const Listing listing = List({online_.start.value_or(0), online_.end});
  if (listing.splits.empty() || most == SIZE_MAX) PSCTL_TRY(listing.failure);
  for (const int64_t split : listing.splits) {
    if (files.size() >= most) break;
    if (online_.PassAt(split).OverlapsAny(online_.skip)) continue;
    PSCTL_ASSIGN(const bool done, IsDone(split));
    if (done) PSCTL_TRY(AddFiles(split, &files));
  }
  return files;
}

}  // namespace psctl
