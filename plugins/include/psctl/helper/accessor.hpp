// Lets you write an accessor as a rule: a struct of functions on one key's statistics. The helper
// adds the weights, as 32-bit floats, and trains them with the job's optimizers.
//
//   struct Stats {
//     double show;
//   };
//
//   struct Shows : psctl::plugin::Accessor<Stats, 1> {
//     static constexpr std::array kFields = {PSCTL_FIELD(Stats, show)};
//
//     void Count(Stats& stats, const Push& push) const override { stats.show += push.inputs[0]; }
//     CountArray Counts(const Stats& stats) const override { return {stats.show}; }
//   };
//   PSCTL_ACCESSOR(Shows, "shows", "Counts shows.")
//
// Stats is plain data without pointers, and starts as zeros. `kFields` must list all its members.
// The rule is constructed from the job's Settings if it has such a constructor, and many threads
// share it. Mark its functions `override`, so that a misspelt name does not compile. They are
// called directly, so being virtual costs nothing.
#pragma once

#include <array>
#include <cstddef>
#include <psctl/helper/field.hpp>
#include <psctl/helper/settings.hpp>
#include <vector>

namespace psctl::plugin {

// Declares an input. `name` is "show", "click" or a numeric column, and must outlive the rule.
constexpr psctl_input Input(const char* name, psctl_merge merge = PSCTL_MERGE_SUM) {
  return {sizeof(psctl_input), static_cast<uint32_t>(merge), name};
}

// One key's input values, in the order of the rule's Inputs, merged over a step's examples.
class InputValues {
 public:
  InputValues(const double* values, size_t count) : values_(values), count_(count) {}

  double operator[](size_t i) const {
    if (i >= count_) throw std::out_of_range("it reads an input that Inputs does not list");
    return values_[i];
  }

 private:
  const double* values_;
  size_t count_;
};

// One step's data for one key.
struct KeyPush {
  uint64_t key;
  uint32_t feature;  // The index of the sparse feature in which the key first occurred.
  bool counted;      // False in a phase that trains a table but leaves the counts to a later one.
  InputValues inputs;
  const psctl_step& step;

  // A random number in [0, 1) that depends only on the seed, the key and the step.
  float Uniform() const {
    float value = 0;
    step.uniform(&step, key, step.number, 1, &value);
    return value;
  }
};

// A row's Stats as an earlier layout stored them.
struct OldStats {
  uint32_t layout_version;
  const void* data;
  size_t bytes;

  // Throws unless T has the stored size.
  template <typename T>
  const T& As() const {
    if ((sizeof(T) + 3) / 4 * 4 != bytes) {
      throw std::invalid_argument("the old rows have another size than the upgrade expects");
    }
    return *static_cast<const T*>(data);
  }
};

// `kCounts` is the number of counts that a pull returns.
template <typename RowStats, size_t kCounts = 0>
struct Accessor {
  using Stats = RowStats;
  using Push = KeyPush;
  using CountArray = std::array<double, kCounts>;

  static constexpr std::array<psctl_setting, 0> kSettings = {};

  // Raise it when Stats changes.
  static constexpr uint32_t kLayoutVersion = 1;

  virtual ~Accessor() = default;

  // The values that each example contributes to each of its keys.
  virtual std::vector<psctl_input> Inputs() const { return {Input("show"), Input("click")}; }

  // A push calls Admits, Count, Touch, Ready and EarnsVector, in that order.

  // Whether to create a row for a new key. If not, the push is ignored for that key.
  virtual bool Admits(const Push& /*push*/) const { return true; }

  // Adds the inputs to the statistics. It is called only if `push.counted`, so that no example
  // counts twice.
  virtual void Count(Stats& /*stats*/, const Push& /*push*/) const {}

  // Records that the key was seen. It is called for every push.
  virtual void Touch(Stats& /*stats*/, const Push& /*push*/) const {}

  // Until this returns true, a row only accumulates statistics: it reads as zeros, and is neither
  // trained nor exported. Once a row has been trained, it stays in use.
  virtual bool Ready(const Stats& /*stats*/) const { return true; }

  // Whether to give a vector to a row that has none. The next push is the first to train the
  // vector.
  virtual bool EarnsVector(const Stats& /*stats*/) const { return true; }

  // The counts that a pull returns before the weights, for phases with `counts = true`. They must
  // not be negative. The net sees each later count as a rate relative to the first. Nets identify
  // counts by position, so add new counts at the end.
  virtual CountArray Counts(const Stats& /*stats*/) const { return {}; }

  // Decays and ages a row at the end of a day. Returns false to evict it.
  virtual bool EndDay(Stats& /*stats*/, const psctl_step& /*step*/) const { return true; }

  // Whether the row goes into a base or delta.
  virtual bool Exports(const Stats& /*stats*/, psctl_export_kind /*kind*/) const { return true; }

  // Records that the row was included in a base or delta that training published.
  virtual void Published(Stats& /*stats*/, psctl_export_kind /*kind*/) const {}

  // How much the row is worth keeping. The lowest-scoring rows are the first to be evicted from a
  // full table, or left out of an export by --min-score.
  virtual double Score(const Stats& /*stats*/) const { return 0; }

  // Converts a row's Stats from an earlier layout. Unless the rule overrides this, checkpoints with
  // an earlier layout are refused.
  virtual void Upgrade(const OldStats& /*old*/, Stats& /*stats*/) const {}

  // A rule's constructor may change these.
  float initial_range = 1e-4F;  // New weights are uniform within this distance of zero.
  bool zero_init = true;        // Whether the scalar weight starts at zero instead.
  float weight_bound = 10;      // Weights are clipped to within this distance of zero.
  bool show_scale = true;       // Whether optimizers get the input "show", or always 1.
};

}  // namespace psctl::plugin
