// Jobs and plugins for tests that call the engine directly.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/base/hash.h"
#include "engine/features/rows.h"
#include "engine/job/job.h"

namespace psctl::test {

using Settings = std::vector<std::string>;  // As for --set.

template <typename T>
std::vector<T> operator+(std::vector<T> a, const std::vector<T>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Small jobs on ClickLog's columns, which train on train.csv beside the job file, in sync mode.
std::string OnePhaseJob();
std::string TwoPhaseJob();

// What lets a net of that model type train on a job that has no sequence: for the types that need
// one, settings that make a sequence of the [[features]] entry at that position.
Settings SequenceFor(const std::string& type, size_t feature);

// A value for model.layers that has every block. It suits tests/crosscheck/every_feature.toml.
std::string EveryBlock();

const PluginLoader& Plugins();

// The path of one of the plugins in tests/plugins.
std::string TestPlugin(const std::string& name);

// The job's file is called job.toml, and lies in the root directory.
Result<Job> ParseJob(const std::string& text, const Settings& settings = {});

using PluginSettings = std::map<std::string, double>;
std::shared_ptr<const Optimizer> MakeOptimizer(const std::string& name,
                                               const PluginSettings& settings = {});
std::shared_ptr<const Accessor> MakeAccessor(const std::string& name, size_t dim,
                                             const PluginSettings& settings = {},
                                             const std::string& optimizer = "ctr_adagrad");

inline uint64_t KeyOf(const std::string& space, const std::string& id) {
  return Hash(id, Hash(space));
}

// 0, 2^32, 2^53, 2^53 + 1, 2^63, 2^64 - 2 and 2^64 - 1.
inline std::vector<std::string> ExtremeIds() {
  return {"0",
          "4294967296",
          "9007199254740992",
          "9007199254740993",
          "9223372036854775808",
          "18446744073709551614",
          "18446744073709551615"};
}

// Reads `text` as the file /rows.csv.
Result<Rows> ParseRows(const Job& job, const std::string& text, bool labelled = true);

}  // namespace psctl::test
