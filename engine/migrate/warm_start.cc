#include "engine/migrate/warm_start.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/migrate/namesake.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// Describes how a slot computes its keys. Slots with equal descriptions can find each other's rows.
std::string KeySpace(const Slot& slot) {
  if (slot.sources.size() > 1) return "crossed as " + Quote(slot.cross_space);
  const std::optional<std::string>& space = slot.sources[0].id_space;
  return space ? "hashed in id space " + Quote(*space) : "not hashed";
}

// Adds a line for each item of `now`, and for each item of `before` that has no successor.
template <typename Named, typename Describe>
void DescribeAll(const char* kind, const std::vector<Named>& before, const std::vector<Named>& now,
                 Describe describe, std::vector<std::string>* lines) {
  for (size_t i = 0; i < now.size(); ++i) {
    const std::optional<size_t> source = FindNamesake(before, now, i);
    const bool renamed = source && before[*source].name != now[i].name;
    lines->push_back(fmt::format("{} {}{}: {}", kind, now[i].name,
                                 renamed ? ", which was " + before[*source].name : "",
                                 source ? describe(i) : "starts anew"));
  }
  for (size_t i = 0; i < before.size(); ++i) {
    if (FindNamesake(now, before, i)) continue;
    lines->push_back(fmt::format("{} {}: left behind", kind, before[i].name));
  }
}

}  // namespace

Status WarmStart::With(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes,
                       const std::function<Status(const WarmStart&)>& use) {
  const std::string path = job.train.init_from.value_or("");
  const std::string& place = job.train.init_from_place;
  PSCTL_ASSIGN(const bool present, IsDirectory(files, path));
  if (!present) {
    return InvalidArgument("{}: {}: no such directory", place, path);
  }
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  PSCTL_ASSIGN(const bool is_model, Exists(files, JoinPath(path, kModelManifestName)));
  if (!is_run && is_model) {
    return InvalidArgument("{}: {} is an exported model, which cannot be trained; name its run",
                           place, path);
  }
  const auto start_and_use = [&](const Checkpoint& checkpoint) -> Status {
    PSCTL_ASSIGN(const WarmStart start, Of(files, checkpoint, job, shapes));
    return use(start);
  };
  PSCTL_ASSIGN(const std::string real, files.RealPath(path));
  return WithCheckpoint(files, real, Pick::kBest, start_and_use).At(place);
}

Result<WarmStart> WarmStart::Of(FileSystem& files, Checkpoint source, const Job& job,
                                const std::vector<NetShape>& shapes) {
  if (source.manifest.passes() == 0 && !source.manifest.has_cut() && !source.manifest.imported()) {
    return InvalidArgument(
        "{}: nothing has been trained yet: no pass has ended; if the run has a checkpoint from "
        "inside the first pass, name that directory",
        source.directory);
  }
  WarmStart start(std::move(source), job, shapes);
  PSCTL_ASSIGN(start.earlier_, start.source_.SavedJob(nullptr));
  PSCTL_TRY(start.MatchTables());
  PSCTL_TRY(start.MatchNets());
  PSCTL_TRY(start.MatchHeadScales(files));
  return start;
}

Status WarmStart::MatchTables() {
  std::vector<std::string> names;
  for (const TableSpec& table : earlier_.tables) names.push_back(table.name);
  bool any = names.empty() || job_->tables.empty();
  tables_.resize(job_->tables.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    const std::optional<size_t> before = FindNamesake(earlier_.tables, job_->tables, i);
    if (!before) continue;
    PSCTL_ASSIGN(tables_[i], TableTransfer::Of(source_.manifest.tables(static_cast<int>(*before)),
                                               job_->tables[i]));
    PSCTL_TRY(MatchKeys(*before, i));
    any = true;
  }
  if (any) return {};
  return InvalidArgument("tables are matched by name, and this job has none of {}'s: {}",
                         source_.directory, Join(names, ", "));
}

// Fails if no feature of the new job would find the earlier table's rows, and warns if a feature's
// keys have changed.
Status WarmStart::MatchKeys(size_t before, size_t table) {
  std::map<std::string, const Slot*> by_name;
  std::set<std::string> spaces;
  for (const Slot& slot : earlier_.slots) {
    if (slot.table != before) continue;
    by_name.emplace(slot.name, &slot);
    spaces.insert(KeySpace(slot));
  }
  if (spaces.empty()) return {};  // An updater's table: an external trainer made the keys.
  bool found = false;
  std::string change;
  for (const Slot& slot : job_->slots) {
    if (slot.table != table) continue;
    const bool finds = spaces.contains(KeySpace(slot));
    found = found || finds;
    if (finds || !change.empty() || !by_name.contains(slot.name)) continue;
    change = fmt::format("the ids of {} are {}, but were {}", Quote(slot.name), KeySpace(slot),
                         KeySpace(*by_name[slot.name]));
  }
  if (!found) {
    return InvalidArgument(
        "no feature would find the rows of table \"{}\": {}; set hash and id_space as they were",
        job_->tables[table].name, change.empty() ? "their ids were " + *spaces.begin() : change);
  }
  if (!change.empty()) warnings_.push_back(change + ", so that feature will not find its rows");
  return {};
}

std::optional<size_t> WarmStart::EarlierPhase(size_t phase) const {
  if (source_.manifest.imported()) return std::nullopt;
  return FindNamesake(earlier_.phases, job_->phases, phase);
}

Status WarmStart::MatchNets() {
  earlier_shapes_.resize(earlier_.phases.size());
  std::vector<size_t> shared_counts;
  for (const auto& table : tables_) shared_counts.push_back(table ? table->shared_counts() : 0);
  nets_.resize(job_->phases.size());
  for (size_t phase = 0; phase < nets_.size(); ++phase) {
    const std::optional<size_t> before = EarlierPhase(phase);
    if (!before) continue;
    PSCTL_ASSIGN(const Graph from, source_.SavedGraph(earlier_, *before));
    PSCTL_ASSIGN(const Graph to, ScoringGraph(*job_, phase));
    nets_[phase] = NetTransfer({earlier_, *before, from}, {*job_, phase, to}, shared_counts);
    earlier_shapes_[*before] = from.shape;
  }
  return {};
}

// Only one scale can be folded into the rows. If the phases' scales differ, the served phase wins.
Status WarmStart::MatchHeadScales(FileSystem& files) {
  std::vector<float> scales(nets_.size(), 1);
  for (size_t phase = 0; phase < nets_.size(); ++phase) {
    const std::optional<size_t> before = EarlierPhase(phase);
    const std::optional<NetTransfer>& net = nets_[phase];
    const std::optional<size_t> offset = net ? net->first_scale_offset() : std::nullopt;
    if (!before || !offset) continue;
    PSCTL_ASSIGN(const DenseValues earlier, EarlierValues(files, *before));
    scales[phase] = earlier.weights[*offset];
    if (phase == job_->served_phase || !row_scale_.changes_rows()) {
      row_scale_ = RowScale::For(*job_, scales[phase]).value_or(row_scale_);
    }
  }
  for (size_t phase = 0; phase < nets_.size(); ++phase) {
    if (std::optional<NetTransfer>& net = nets_[phase]) net->SetRowScale(row_scale_, scales[phase]);
  }
  return {};
}

Result<DenseValues> WarmStart::EarlierValues(FileSystem& files, size_t before) const {
  return ReadNetValues(files, source_.directory, source_.manifest.nets(static_cast<int>(before)),
                       earlier_shapes_[before]);
}

proto::Origin WarmStart::origin() const {
  proto::Origin origin;
  origin.set_checkpoint(source_.directory);
  origin.set_steps(source_.manifest.origin().steps() + source_.manifest.steps() +
                   source_.manifest.cut().steps());
  return origin;
}

Status WarmStart::LoadTable(FileSystem& files, size_t index, Partition partition,
                            SparseTable* table) const {
  const std::optional<TableTransfer>& transfer = tables_[index];
  if (!transfer) return {};
  PSCTL_TRY(transfer->Load(files, source_.directory, partition, table));
  return row_scale_.Apply(table);
}

Result<DenseValues> WarmStart::NetValues(FileSystem& files, size_t phase) const {
  DenseValues values = (*shapes_)[phase].InitialValues(*job_, phase);
  const std::optional<size_t> before = EarlierPhase(phase);
  const std::optional<NetTransfer>& transfer = nets_[phase];
  if (!before || !transfer || !transfer->takes_any()) return values;
  PSCTL_ASSIGN(const DenseValues earlier, EarlierValues(files, *before));
  transfer->Apply(earlier, &values);
  return values;
}

std::vector<std::string> WarmStart::Describe() const {
  std::vector<std::string> lines;
  DescribeAll(
      "table", earlier_.tables, job_->tables, [this](size_t i) { return tables_[i]->Describe(); },
      &lines);
  DescribeAll(
      "net", source_.manifest.imported() ? std::vector<Phase>() : earlier_.phases, job_->phases,
      [this](size_t i) { return nets_[i]->description(); }, &lines);
  if (row_scale_.changes_rows()) {
    lines.push_back(fmt::format(
        "the rows take the scale of head {}, {:.4g}, and their optimizer state starts anew",
        Printable(job_->heads[0].name), row_scale_.scalar));
  }
  return lines;
}

const DataFile* WarmStart::FindTrained(const std::vector<DataFile>& files) const {
  std::set<std::pair<std::string, uint64_t>> inputs;
  for (const auto& input : source_.manifest.position().inputs()) {
    inputs.emplace(input.name(), input.bytes());
  }
  const auto found = std::ranges::find_if(files, [&inputs](const DataFile& file) {
    return file.bytes > 0 && inputs.contains({BaseName(file.path), file.bytes});
  });
  return found != files.end() ? &*found : nullptr;
}

Status WarmStart::CheckNoLabelLeak(const std::vector<DataFile>& train) const {
  const DataFile* file = FindTrained(train);
  if (file == nullptr) return {};
  return job_->RefuseLabelLeak("that run has trained on " + file->path);
}

std::vector<std::string> WarmStart::Warnings(const std::vector<DataFile>& eval) const {
  std::vector<std::string> warnings = warnings_;
  if (const DataFile* file = FindTrained(eval)) {
    warnings.push_back(fmt::format(
        "the run of train.init_from has trained on {}, which flatters the evaluation", file->path));
  }
  return warnings;
}

}  // namespace psctl
