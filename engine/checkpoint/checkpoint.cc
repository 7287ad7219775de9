#include "engine/checkpoint/checkpoint.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/net_file.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/checkpoint/table_file.h"
#include "engine/job/subsets.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// Checks that `inputs` begin with the files that were trained on, ignoring the first `dropped`.
Status MatchInputs(const proto::StoredPosition& stored, int dropped,
                   const std::vector<DataFile>& inputs) {
  for (int i = dropped; i < stored.inputs_size(); ++i) {
    const proto::StoredPosition::Input& input = stored.inputs(i);
    const size_t now = i - dropped;
    if (now >= inputs.size() || BaseName(inputs[now].path) != input.name()) {
      return InvalidArgument(
          "file {} was {} when the checkpoint was saved, and is now {}; to go on, keep {} in the "
          "list and put new files after it",
          i + 1, Quote(input.name()),
          now < inputs.size() ? Quote(BaseName(inputs[now].path)) : "missing",
          Quote(stored.inputs().rbegin()->name()));
    }
    // The last file may have grown, or had a later row corrected. The stored line mark checks it
    // instead.
    if (i + 1 < stored.inputs_size() && inputs[now].bytes != input.bytes()) {
      return InvalidArgument("{} has changed since it was trained on", inputs[now].path);
    }
  }
  return {};
}

// Names are used in paths and sizes as offsets, so they are validated even if the checksum is good.
bool IsSound(const proto::Manifest& manifest) {
  const auto sound_table = [&manifest](const proto::StoredTable& table) {
    const auto is_complete = [&table](const proto::StoredTable::Layer& layer) {
      return layer.parts_size() == table.parts_size();
    };
    return IsPlainName(table.name()) && table.parts_size() > 0 &&
           table.earlier_size() == manifest.tables(0).earlier_size() &&
           std::all_of(table.earlier().begin(), table.earlier().end(), is_complete) &&
           StoredLayout(table).Validate().ok();
  };
  const auto sound_net = [](const proto::StoredNet& net) { return IsPlainName(net.phase()); };
  return std::all_of(manifest.tables().begin(), manifest.tables().end(), sound_table) &&
         std::all_of(manifest.nets().begin(), manifest.nets().end(), sound_net);
}

}  // namespace

Result<Checkpoint> Checkpoint::Open(FileSystem& files, const std::string& directory) {
  Checkpoint checkpoint;
  checkpoint.directory = directory;
  const std::string path = JoinPath(directory, kManifestName);
  PSCTL_TRY(ReadMessageFile(files, path, kManifestFile, &checkpoint.manifest));
  if (!IsSound(checkpoint.manifest)) return Corruption("{}: damaged: it makes no sense", path);
  // In format version 1, a table had one layer, and its files did not state their keys.
  for (proto::StoredTable& table : *checkpoint.manifest.mutable_tables()) {
    for (proto::StoredFile& part : *table.mutable_parts()) {
      if (table.earlier().empty()) part.set_keys(part.rows());
    }
  }
  return checkpoint;
}

std::vector<ListedFile> Checkpoint::ListFiles() const {
  std::vector<ListedFile> listed;
  for (const proto::StoredTable& table : manifest.tables()) {
    for (int layer = 0; layer < CountLayers(table); ++layer) {
      for (int i = 0; i < table.parts_size(); ++i) {
        listed.push_back({JoinPath(directory, LayerFileName(table, layer, i)), kTableFile,
                          SealOf(LayerParts(table, layer)[i])});
      }
    }
  }
  for (const proto::StoredNet& net : manifest.nets()) {
    for (int i = 0; i < net.parts_size(); ++i) {
      listed.push_back(
          {JoinPath(directory, NetFileName(net.phase(), i)), kNetFile, SealOf(net.parts(i))});
    }
  }
  return listed;
}

Status Checkpoint::Verify(FileSystem& files) const {
  for (const auto& [path, type, seal] : ListFiles()) {
    PSCTL_TRY(VerifyFile(files, path, type, seal));
  }
  return {};
}

Result<Job> Checkpoint::SavedJob(const PluginLoader* plugins, const Overrides& overrides) const {
  PSCTL_ASSIGN(Job job,
               ReadStoredJob(manifest.job(), "the job in " + directory, plugins, overrides));
  if (job.tables.size() != static_cast<size_t>(manifest.tables_size()) ||
      job.phases.size() != static_cast<size_t>(manifest.nets_size()) ||
      !LoadFits(manifest.fits(), &job) || (manifest.examples() > 0 && job.NeedsFits())) {
    return Corruption("{}: damaged: its job does not match its contents", directory);
  }
  job.data.optional_columns.insert(manifest.optional_columns().begin(),
                                   manifest.optional_columns().end());
  for (int i = 0; plugins == nullptr && i < manifest.tables_size(); ++i) {
    job.tables[i].count_columns = manifest.tables(i).count_columns();
  }
  return job;
}

Result<Graph> Checkpoint::SavedGraph(const Job& saved, size_t phase) const {
  const proto::StoredNet& net = manifest.nets(static_cast<int>(phase));
  PSCTL_ASSIGN(Graph graph, StoredGraph(net.graph(), "the graph in " + directory, saved, phase));
  if (!SameTensors(graph.shape, net.tensors())) {
    return Corruption("{}: damaged: its job does not match its nets", directory);
  }
  return graph;
}

Status Checkpoint::CheckSettings(const Job& job) const {
  PSCTL_ASSIGN(const Job saved, SavedJob(nullptr));
  PSCTL_TRY(CheckSameModel(saved, job));
  for (int i = 0; i < manifest.tables_size(); ++i) {
    PSCTL_TRY(CheckTable(manifest.tables(i), job.tables[i]));
  }
  for (int i = 0; i < manifest.nets_size(); ++i) {
    PSCTL_TRY(CheckPlugin("phases." + manifest.nets(i).phase() + ".optimizer",
                          manifest.nets(i).optimizer(),
                          StorePlugin(job.phases[i].optimizer->choice())));
  }
  return {};
}

Status Checkpoint::CheckFits(const Job& job) const {
  PSCTL_TRY(CheckSettings(job));
  for (int i = 0; i < manifest.nets_size(); ++i) {
    const proto::StoredNet& net = manifest.nets(i);
    PSCTL_ASSIGN(const Graph graph, ScoringGraph(job, i));
    if (!SameTensors(graph.shape, net.tensors()) ||
        (!net.graph().empty() && net.graph() != graph.ToText())) {
      return InvalidArgument("phases.{}.model: the net has another shape than the checkpoint's",
                             net.phase());
    }
  }
  return {};
}

Result<DataPosition> FindPosition(const proto::StoredPosition& stored,
                                  const std::vector<DataFile>& inputs) {
  Status fault;
  for (int dropped = 0; dropped < stored.inputs_size(); ++dropped) {
    const Status match = MatchInputs(stored, dropped, inputs);
    if (dropped == 0) fault = match;
    if (!match.ok()) continue;
    return DataPosition{
        stored.epoch(),
        static_cast<size_t>(stored.inputs_size() - dropped - 1),
        {{stored.line_number(), stored.line_offset(), stored.line_hash()}, stored.rows()},
        stored.bad_rows()};
  }
  PSCTL_TRY(fault);
  return DataPosition();
}

proto::Manifest NewManifest(const Job& job, const std::vector<NetShape>& shapes) {
  proto::Manifest manifest;
  manifest.set_job(FormatDocument(job.resolved));
  manifest.mutable_optional_columns()->Assign(job.data.optional_columns.begin(),
                                              job.data.optional_columns.end());
  for (const TableSpec& table : job.tables) *manifest.add_tables() = StoreTable(table);
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    proto::StoredNet* net = manifest.add_nets();
    net->set_phase(job.phases[phase].name);
    *net->mutable_optimizer() = StorePlugin(job.phases[phase].optimizer->choice());
    net->set_weights(shapes[phase].weight_count);
    net->set_norm_stats_size(shapes[phase].norm_stats_size);
    StoreTensors(shapes[phase], net->mutable_tensors());
    if (!job.is_updater) net->set_graph(ScoringGraph(job, phase)->ToText());
  }
  return manifest;
}

void StorePosition(const DataPosition& position, const std::vector<DataFile>& inputs,
                   proto::StoredPosition* stored) {
  const int count = static_cast<int>(position.file) + 1;
  while (stored->inputs_size() > count) stored->mutable_inputs()->RemoveLast();
  for (int i = stored->inputs_size(); i < count; ++i) {
    proto::StoredPosition::Input* input = stored->add_inputs();
    input->set_name(BaseName(inputs[i].path));
    input->set_bytes(inputs[i].bytes);
  }
  stored->set_epoch(position.epoch);
  stored->set_line_number(position.mark.line.number);
  stored->set_line_offset(position.mark.line.offset);
  stored->set_line_hash(position.mark.line.hash);
  stored->set_rows(position.mark.rows);
  stored->set_bad_rows(position.bad_rows);
}

std::vector<Period> SkippedPeriods(const proto::Manifest& manifest) {
  std::vector<Period> periods;
  for (const auto& stored : manifest.online().skipped()) {
    periods.push_back({stored.begin(), stored.end()});
  }
  return periods;
}

void StoreSkippedPeriods(const std::vector<Period>& periods, proto::Manifest* manifest) {
  manifest->mutable_online()->clear_skipped();
  for (const Period period : periods) {
    proto::OnlinePosition::Period* stored = manifest->mutable_online()->add_skipped();
    stored->set_begin(period.begin);
    stored->set_end(period.end);
  }
}

uint64_t CountKeys(const proto::StoredTable& table) { return SumOf(table.parts()).keys(); }

uint64_t CountBytes(const proto::StoredTable& table) {
  uint64_t bytes = 0;
  for (int layer = 0; layer < CountLayers(table); ++layer) {
    bytes += SumOf(LayerParts(table, layer)).bytes();
  }
  return bytes;
}

}  // namespace psctl
