// An accessor as rules about one key's statistics. The helper adds the weights, in 32-bit floats,
// and trains them through the job's optimizers.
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
// Stats is plain data without pointers, and starts as zeros. `kFields` lists all of it. The rule is
// built from the job's Settings if it has such a constructor, and many threads share it. Mark its
// functions `override`, so that a misspelt one does not compile. They are called directly, so being
// virtual costs nothing.
#pragma once

#include <array>
#include <cstddef>
#include <psctl/helper/field.hpp>
#include <psctl/helper/settings.hpp>
#include <vector>

namespace psctl::plugin {

// `name` is "show", "click" or a numeric column. It must last as long as the rule.
constexpr psctl_input Input(const char* name, psctl_merge merge = PSCTL_MERGE_SUM) {
  return {sizeof(psctl_input), static_cast<uint32_t>(merge), name};
}

// As the rule's Inputs lists them, merged over a step's examples.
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

// What one step has for one key.
struct KeyPush {
  uint64_t key;
  uint32_t feature;  // Where the key first occurred, among the job's sparse features.
  bool counted;      // False in a phase that trains a table but leaves the counts to a later one.
  InputValues inputs;
  const psctl_step& step;

  // In [0, 1). It depends on the seed, the key and the step alone.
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

// `kCounts` is how many counts a pull shows.
template <typename RowStats, size_t kCounts = 0>
struct Accessor {
  using Stats = RowStats;
  using Push = KeyPush;
  using CountArray = std::array<double, kCounts>;

  static constexpr std::array<psctl_setting, 0> kSettings = {};

  // Raise it when Stats changes.
  static constexpr uint32_t kLayoutVersion = 1;

  virtual ~Accessor() = default;

  // What each example hands to each of its keys.
  virtual std::vector<psctl_input> Inputs() const { return {Input("show"), Input("click")}; }

  // A push calls the next five in this order.

  // Whether a key without a row gets one. If not, the push leaves no trace.
  virtual bool Admits(const Push& /*push*/) const { return true; }

  // Adds the inputs. It is called only if the push is counted, so no example counts twice.
  virtual void Count(Stats& /*stats*/, const Push& /*push*/) const {}

  // Notes that the key was seen. It is called for every push.
  virtual void Touch(Stats& /*stats*/, const Push& /*push*/) const {}

  // Until this is true, a row only counts: it reads as zeros, and is neither trained nor exported.
  // A row that has been trained stays in use.
  virtual bool Ready(const Stats& /*stats*/) const { return true; }

  // Whether a row without a vector gets one now. The next push is the first to train it.
  virtual bool EarnsVector(const Stats& /*stats*/) const { return true; }

  // What a pull shows before the weights, for phases with `counts = true`. None is negative, and
  // the net sees the others as rates of the first. Nets know them by their order, so add new ones
  // at the end.
  virtual CountArray Counts(const Stats& /*stats*/) const { return {}; }

  // Decays and ages a row, and returns whether it stays.
  virtual bool EndDay(Stats& /*stats*/, const psctl_step& /*step*/) const { return true; }

  // Whether the row goes into a base or delta.
  virtual bool Exports(const Stats& /*stats*/, psctl_export_kind /*kind*/) const { return true; }

  // Notes that it went into one that training published.
  virtual void Published(Stats& /*stats*/, psctl_export_kind /*kind*/) const {}

  // How much the row is worth keeping; the lowest go first.
  virtual double Score(const Stats& /*stats*/) const { return 0; }

  // Fills a row's Stats from an earlier layout's. Without it, such checkpoints are refused.
  virtual void Upgrade(const OldStats& /*old*/, Stats& /*stats*/) const {}

  // A rule's constructor may change these.
  float initial_range = 1e-4F;  // New weights are uniform within this of zero,
  bool zero_init = true;        // or, for the scalar, zero.
  float weight_bound = 10;      // Weights are clipped to within this of zero.
  bool show_scale = true;       // Whether optimizers are told the input "show", or just 1.
};

}  // namespace psctl::plugin
