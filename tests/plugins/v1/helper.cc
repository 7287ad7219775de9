// Layout 2 puts a field before those of layout 1.
#include <psctl/plugin.hpp>

namespace {

using namespace psctl::plugin;

struct First {
  float show;
  uint32_t step;
  uint8_t marks[2];
};

struct Second {
  int64_t upgraded_from;
  float show;
  uint32_t step;
  uint8_t marks[2];
};

struct Rule : Accessor {
  static constexpr uint32_t kLayoutVersion = LAYOUT;
#if LAYOUT == 1
  using Stats = First;
#else
  using Stats = Second;

  static void Upgrade(const OldStats& old, Stats& stats) {
    const auto& first = old.As<First>();
    stats = {old.layout_version, first.show, first.step, {first.marks[0], first.marks[1]}};
  }
#endif
  static constexpr std::array kFields = {
#if LAYOUT == 2
    PSCTL_FIELD(Stats, upgraded_from),
#endif
    PSCTL_FIELD(Stats, show),
    PSCTL_FIELD(Stats, step),
    PSCTL_FIELD(Stats, marks)
  };

  static constexpr std::array kSettings = {
      Number("range", 0.01, kSmall, kLarge, "Of new weights."),
      Integer("skipped_feature", -1, -1, kInfinity, "Its keys get no rows."),
      Boolean("forgets", false, "Whether a day's end evicts all.", PSCTL_SETTING_NEEDS_DAYS),
      Text("column", "position", "A second input.", PSCTL_SETTING_FIXED)};

  explicit Rule(const Settings& settings)
      : skipped_feature(settings.Integer("skipped_feature")),
        forgets(settings.Boolean("forgets")),
        column(settings.Text("column")) {
    initial_range = settings.Float("range");
    weight_bound = static_cast<float>(100 * settings.Number("range"));
    zero_init = false;
    show_scale = false;
  }

  std::vector<psctl_input> Inputs() const {
    return {Input("show"), Input(column.c_str(), PSCTL_MERGE_MIN)};
  }
  bool Admits(const Push& push) const {
    return push.feature != skipped_feature && push.Uniform() < 1;
  }
  static void Count(Stats& stats, const Push& push) {
    stats.show += static_cast<float>(push.inputs[0]);
  }
  static void Touch(Stats& stats, const Push& push) {
    stats.step = static_cast<uint32_t>(push.step.number);
    stats.marks[0] = push.counted ? static_cast<uint8_t>(push.key) : 0;
  }
  static bool Ready(const Stats& stats) { return stats.show >= 1; }
  static bool EarnsVector(const Stats& stats) { return stats.show >= 2; }
  static std::array<double, 1> Counts(const Stats& stats) { return {stats.show}; }
  bool EndDay(Stats& /*stats*/, const psctl_step& /*step*/) const { return !forgets; }
  static bool Exports(const Stats& stats, psctl_export_kind kind) { return stats.marks[1] != kind; }
  static void Published(Stats& stats, psctl_export_kind kind) { stats.marks[1] = kind; }
  static double Score(const Stats& stats) { return stats.show; }

  int64_t skipped_feature;
  bool forgets;
  std::string column;
};

}  // namespace

PSCTL_ACCESSOR(Rule, "v1-helper", "Uses all of the helper.")
