// Subsets of a resolved job's settings, for storing in models and for comparing jobs.
#pragma once

#include "engine/job/job.h"

namespace psctl {

// Returns the settings needed to score rows with one phase's net. ReadJob accepts them without
// plugins. They include no paths and nothing about training, so equal models have equal settings.
Value ServingSettings(const Job& job, size_t phase);

// Returns the further settings that `psctl eval` needs to compute the same metrics as training, as
// --set assignments.
std::vector<std::string> EvaluationSettings(const Job& job);

// Fails, naming the setting, if `job` gives another meaning to weights that `saved` trained.
// Plugins are not compared here.
Status CheckSameModel(const Job& saved, const Job& job);

// Returns the names of the settings that affect training and differ between the two jobs. Settings
// for reading files, evaluating, reporting, publishing and laying out processes are ignored.
std::vector<std::string> ChangedTrainingSettings(const Job& saved, const Job& job);

// Adds each setting in `value` to `flat` as TOML, under the name that --set has for it. `path` is
// that name of `value`, and is empty for a whole job.
void FlattenSetting(const std::string& path, const Value& value,
                    std::map<std::string, std::string>* flat);

// DescribeFor returns, as TOML, the settings that a peer must share with `job`. A server must have
// the same model and learning rates, and another trainer nearly all settings except paths. An
// updater's servers must have the same seed, tables and optimizer.
enum class Peer { kServer, kTrainer };
std::string DescribeFor(Peer peer, const Job& job);

// Compares `job` with `theirs`, which the process `who` made with DescribeFor(self, ...). Fails,
// naming the setting, if they differ.
Status CheckSameSettings(Peer self, const Job& job, std::string_view theirs,
                         const std::string& who);

}  // namespace psctl
