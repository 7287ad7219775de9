// An accessor as rules about one key's statistics. The helper adds the weights, in 32-bit floats,
// and trains them through the job's optimizers.
//
//   struct Shows : psctl::plugin::Accessor {
//     struct Stats {
//       double show;
//     };
//     static constexpr std::array kFields = {PSCTL_FIELD(Stats, show)};
//
//     void Count(Stats& stats, const Push& push) const { stats.show += push.inputs[0]; }
//     std::array<double, 1> Counts(const Stats& stats) const { return {stats.show}; }
//   };
//   PSCTL_ACCESSOR(Shows, "shows", "Counts shows.")
//
// `Stats` is plain data without pointers, and starts as zeros. `kFields` lists all of it. The rule
// is built from the job's Settings if it has such a constructor. Its functions are const or static,
// because many threads share it. What it leaves out comes from the base below, where each function
// is a template only because the base does not know Stats.
#pragma once

#include <array>
#include <cstddef>
#include <psctl/helper/settings.hpp>
#include <type_traits>
#include <vector>

namespace psctl::plugin {

// `name` is "show", "click" or a numeric column. It must last as long as the rule.
constexpr psctl_input Input(const char* name, psctl_merge merge = PSCTL_MERGE_SUM) {
  return {sizeof(psctl_input), static_cast<uint32_t>(merge), name};
}

struct Accessor {
  // What one step has for one key.
  struct Push {
    uint64_t key;
    uint32_t feature;  // Where the key first occurred, among the job's sparse features.
    bool counted;      // False in a phase that trains a table but leaves the counts to a later one.
    const double* inputs;  // As Inputs lists them, merged over the step's examples.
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

  static constexpr std::array<psctl_setting, 0> kSettings = {};

  // Raise it when Stats changes. To keep older checkpoints readable, also define
  //   void Upgrade(const OldStats& old, Stats& stats) const;
  static constexpr uint32_t kLayoutVersion = 1;

  // What each example hands to each of its keys.
  static std::vector<psctl_input> Inputs() { return {Input("show"), Input("click")}; }

  // A push calls the next five in this order.

  // Whether a key without a row gets one. If not, the push leaves no trace.
  static bool Admits(const Push& /*push*/) { return true; }

  // Adds the inputs. It is called only if the push is counted, so no example counts twice.
  template <typename Stats>
  static void Count(Stats& /*stats*/, const Push& /*push*/) {}

  // Notes that the key was seen. It is called for every push.
  template <typename Stats>
  static void Touch(Stats& /*stats*/, const Push& /*push*/) {}

  // Until this is true, a row only counts: it reads as zeros, and is neither trained nor exported.
  // A row that has been trained stays in use.
  template <typename Stats>
  static bool Ready(const Stats& /*stats*/) {
    return true;
  }

  // Whether a row without a vector gets one now. The next push is the first to train it.
  template <typename Stats>
  static bool EarnsVector(const Stats& /*stats*/) {
    return true;
  }

  // What a pull shows before the weights, for phases with `counts = true`: a std::array of numbers
  // that are not negative. The net sees the others as rates of the first.
  template <typename Stats>
  static std::array<double, 0> Counts(const Stats& /*stats*/) {
    return {};
  }

  // Decays and ages a row, and returns whether it stays.
  template <typename Stats>
  static bool EndDay(Stats& /*stats*/, const psctl_step& /*step*/) {
    return true;
  }

  // Whether the row goes into a base or delta.
  template <typename Stats>
  static bool Exports(const Stats& /*stats*/, psctl_export_kind /*kind*/) {
    return true;
  }

  // Notes that it went into one that training published.
  template <typename Stats>
  static void Published(Stats& /*stats*/, psctl_export_kind /*kind*/) {}

  // How much the row is worth keeping; the lowest go first.
  template <typename Stats>
  static double Score(const Stats& /*stats*/) {
    return 0;
  }

  // A rule's constructor may change these.
  float initial_range = 1e-4F;  // New weights are uniform within this of zero,
  bool zero_init = true;        // or, for the scalar, zero.
  float weight_bound = 10;      // Weights are clipped to within this of zero.
  bool show_scale = true;       // Whether optimizers are told the input "show", or just 1.
};

namespace internal {

template <typename T>
constexpr uint32_t FieldType() {
  if constexpr (std::is_same_v<T, float>) return PSCTL_FIELD_F32;
  if constexpr (std::is_same_v<T, double>) return PSCTL_FIELD_F64;
  if constexpr (std::is_same_v<T, int8_t>) return PSCTL_FIELD_I8;
  if constexpr (std::is_same_v<T, uint8_t> || std::is_same_v<T, bool>) return PSCTL_FIELD_U8;
  if constexpr (std::is_same_v<T, uint16_t>) return PSCTL_FIELD_U16;
  if constexpr (std::is_same_v<T, int32_t>) return PSCTL_FIELD_I32;
  if constexpr (std::is_same_v<T, uint32_t>) return PSCTL_FIELD_U32;
  if constexpr (std::is_same_v<T, int64_t>) return PSCTL_FIELD_I64;
  if constexpr (std::is_same_v<T, uint64_t>) return PSCTL_FIELD_U64;
  return 0;
}

template <typename Member>
constexpr psctl_field Field(const char* name, uint32_t offset) {
  constexpr uint32_t kType = FieldType<std::remove_extent_t<Member>>();
  static_assert(kType != 0, "a field is a type of psctl_field_type, or a C array of one");
  if constexpr (std::is_array_v<Member>) {
    return {sizeof(psctl_field), kType, name, PSCTL_FIELD_ARRAY, offset, std::extent_v<Member>};
  }
  return {sizeof(psctl_field), kType, name, 0, offset, 1};
}

}  // namespace internal
}  // namespace psctl::plugin

// Declares a member of Stats, which `psctl inspect` then shows and a warm start finds by its name.
#define PSCTL_FIELD(Stats, member) \
  ::psctl::plugin::internal::Field<decltype(Stats::member)>(#member, offsetof(Stats, member))
