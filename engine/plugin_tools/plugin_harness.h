// A test harness that takes the place of a table. It calls a plugin as training would, on rows that
// lie between guard bytes, and checks each call against the contract in psctl/plugin.h.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/base/child_process.h"
#include "engine/plugin_tools/guarded_block.h"
#include "engine/plugin_tools/plugin_under_test.h"

namespace psctl {

class PluginHarness {
 public:
  struct Options {
    size_t group = SIZE_MAX;   // The most rows in a call.
    bool reversed = false;     // Whether keys come in the opposite order.
    int repeats = 1;           // How many times each call is made.
    char fill = '\xa5';        // The byte that fills the guards.
    bool bounds_only = false;  // Whether to ignore faults other than overruns.
    Activity activity = nullptr;
  };

  struct Entry {
    uint64_t key = 0;
    std::optional<GuardedBlock> head;
    std::optional<GuardedBlock> tail;
    uint64_t answers = 0;  // A hash of every output that calls have returned for this key.
  };

  static constexpr uint64_t kSteps = 8;

  // `tested` must stay alive while the harness uses it. There are `keys` keys, initially without
  // rows.
  PluginHarness(const PluginUnderTest& tested, size_t keys, Options options);

  // Runs steps [first, last] of a fixed synthetic job that uses every call. Steps count from 1.
  Status Run(uint64_t first = 1, uint64_t last = kSteps);

  // Pushes the same gradient to every weight, and returns the sum of each pulled column.
  Result<std::vector<double>> Descend(uint64_t step, float gradient, double rate_scale);

  // Simulates a checkpoint reload: copies the rows to new memory, and switches to `tested`, another
  // instance of the plugin.
  void Reload(const PluginUnderTest& tested);

  // Fails, saying where, unless both harnesses have identical rows and got identical outputs.
  Status Compare(const PluginHarness& other) const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  using Group = std::span<Entry* const>;

  // The arrays that go with a push.
  struct Load {
    std::vector<uint32_t> features;
    std::vector<double> inputs;
    std::vector<float> values;
  };

  struct Call {
    enum class Rows { kRead, kChanged, kAdded };

    const char* name;
    Rows rows;
    size_t out_bytes;  // For each row.
    char out_fill;
    std::function<const char*(const psctl_rows& rows, char* out)> function;
  };

  Status RunGroup(const psctl_step& step, Group group);
  Status MaintainRows(const psctl_step& step, Group group);
  Load MakeLoad(uint64_t step, Group group) const;
  Status Push(const char* name, decltype(psctl_accessor::push) function, const psctl_step& step,
              bool add_counts, Group group, const Load& load);
  Result<std::vector<float>> Read(const char* name, decltype(psctl_accessor::pull) function,
                                  size_t count_columns, Group group);

  // Makes the call, checks it against the contract, and returns the bytes that it wrote as output.
  Result<std::string> Invoke(const Call& call, Group group);
  psctl_rows Lend(const Call& call, Group group);
  Status CheckGuards(const Call& call, Group group, const GuardedBlock& out) const;
  Status UnlessBoundsOnly(Status fault) const {
    return options_.bounds_only ? Status() : std::move(fault);
  }

  const PluginUnderTest* tested_;
  const Options options_;
  std::vector<Entry> entries_;

  // The state of the call in progress.
  Group group_;
  std::vector<uint64_t> keys_;
  std::vector<void*> heads_;
  std::vector<void*> tails_;
  Status misuse_;
  std::optional<GuardedBlock> spare_;  // Returned by an invalid add_head or add_tail call.
};

}  // namespace psctl
