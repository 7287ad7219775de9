// [[phases]], and the rules that tie phases to each other and to the tables.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr size_t kMaxPhases = 64;

void ReadTrains(Section& section, const Job& job, Phase* phase) {
  std::vector<std::string> valid = {"dense", "sparse"};
  const std::vector<std::string> parts = section.Strings("trains", valid);
  const auto listed = [&parts](std::string_view name) {
    return std::find(parts.begin(), parts.end(), name) != parts.end();
  };
  phase->trains_dense = listed("dense");
  for (const TableSpec& table : job.tables) {
    valid.push_back(table.name);
    const bool trained = listed("sparse") || listed(table.name);
    phase->pushes.push_back(trained ? Phase::Push::kGradients : Phase::Push::kNone);
  }
  if (parts.empty()) section.Fail("trains", "a phase must train something");
  for (const std::string& part : parts) {
    if (std::find(valid.begin(), valid.end(), part) == valid.end()) {
      section.Fail("trains",
                   fmt::format("no table is named {}; {}", Quote(part), Suggest(part, valid)));
    }
  }
}

Phase ReadPhase(Section& section, const PluginLoader* plugins, const Job& job) {
  Phase phase;
  phase.name = section.String("name", std::nullopt);
  CheckName(section, "name", phase.name);
  for (const Phase& earlier : job.phases) {
    if (earlier.name == phase.name) section.Fail("name", "two phases have this name");
  }
  if (IsPlainName(phase.name)) section.set_path("phases." + phase.name);
  ReadTrains(section, job, &phase);
  phase.counts = section.Boolean("counts", false);
  phase.data_norm = section.Boolean("data_norm", false);
  phase.model = ReadModel(section.Table("model"), job);
  phase.l2 = static_cast<float>(section.Number("l2", 0, 0, kMaxPenalty));
  if (phase.l2 > 0 && !phase.trains_dense) section.Fail("l2", "this phase does not train its net");
  phase.clip_norm = section.OptionalNumber("clip_norm", 1e-30, 1e30);
  if (phase.clip_norm && phase.model.splits_layers) {
    section.Fail("clip_norm",
                 "this clips each batch, and a split layer's gradient is of all ranks'");
  }
  if (plugins == nullptr) return phase;

  if (phase.counts && std::all_of(job.tables.begin(), job.tables.end(), [](const TableSpec& table) {
        return table.count_columns == 0;
      })) {
    section.Fail("counts", "no table's accessor pulls counts; \"ctr\" does");
  }
  phase.optimizer = ReadOptimizer(section.Table("optimizer"), "adam", *plugins, job);
  section.Finish();
  return phase;
}

// Lets the last phase that trains the table push its counts.
void AssignCounts(size_t table, Job* job) {
  const TableSpec& spec = job->tables[table];
  size_t after = job->phases.size();
  while (after > 0 && job->phases[after - 1].pushes[table] == Phase::Push::kNone) --after;
  if (after == 0) {
    job->warnings.push_back(fmt::format("no phase trains table \"{}\"", spec.name));
    return;
  }
  job->phases[after - 1].pushes[table] = Phase::Push::kGradientsAndCounts;
}

void WarnOfUnusedInputs(Job* job) {
  const std::vector<InputFeature> features = job->InputFeatures(false);
  std::vector<bool> is_read(features.size());
  bool reads_vectors = false;
  for (const Phase& phase : job->phases) {
    reads_vectors |= phase.model.reads_vectors;
    for (const ModelSpec::Layer& layer : phase.model.layers) {
      for (const size_t feature : layer.features) is_read[feature] = true;
    }
  }
  for (const TableSpec& table : job->tables) {
    if (table.dim == 0 || reads_vectors) continue;
    job->warnings.push_back(fmt::format(
        "no net reads the vectors; set tables.{}.dim = 0 to save their memory", table.name));
  }
  std::vector<std::string> unread;
  for (size_t i = 0; i < features.size(); ++i) {
    if (!is_read[i]) unread.push_back(features[i].name);
  }
  if (unread.empty()) return;
  job->warnings.push_back(fmt::format(
      "no layer reads {}; files and requests must still have every column in [[features]]",
      JoinFirstFew(unread)));
}

}  // namespace

void ReadPhases(Section& root, const PluginLoader* plugins, Job* job) {
  std::vector<Section> sections = root.Tables("phases");
  if (sections.empty() || sections.size() > kMaxPhases) {
    root.Fail("phases", fmt::format("a job needs 1 to {} [[phases]]", kMaxPhases));
    job->phases.emplace_back();
    return;
  }
  for (Section& section : sections) job->phases.push_back(ReadPhase(section, plugins, *job));
  for (const Phase& phase : job->phases) {
    const std::string& type = phase.model.type;
    if (job->heads.size() == 1 || (type != "lr" && type != "fm" && type != "ffm")) continue;
    job->warnings.push_back(fmt::format(
        "all heads of {} rank rows by one score, so unrelated labels spoil each other; use a type "
        "with hidden layers, such as mmoe",
        type));
  }
  for (size_t table = 0; table < job->tables.size(); ++table) AssignCounts(table, job);
  WarnOfUnusedInputs(job);
}

}  // namespace psctl
