// Layout 2 puts a field before those of layout 1.
#include <psctl/plugin.hpp>

namespace {

using namespace psctl::plugin;

struct First {
  float show;
  uint32_t step;
  std::array<uint8_t, 2> marks;
};

struct Second {
  int16_t upgraded_from;
  float show;
  uint32_t step;
  uint8_t marks[2];
};

struct Rule : Accessor<std::conditional_t<LAYOUT == 1, First, Second>, 1> {
  static constexpr uint32_t kLayoutVersion = LAYOUT;
#if LAYOUT == 2
  void Upgrade(const OldStats& old, Stats& stats) const override {
    const auto& first = old.As<First>();
    stats.upgraded_from = static_cast<int16_t>(old.layout_version);
    stats.show = first.show;
    stats.step = first.step;
    std::copy(first.marks.begin(), first.marks.end(), stats.marks);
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

  std::vector<psctl_input> Inputs() const override {
    return {Input("show"), Input(column.c_str(), PSCTL_MERGE_MIN)};
  }
  bool Admits(const Push& push) const override {
    return push.feature != skipped_feature && push.Uniform() < 1;
  }
  void Count(Stats& stats, const Push& push) const override {
    stats.show += static_cast<float>(push.inputs[0]);
  }
  void Touch(Stats& stats, const Push& push) const override {
    stats.step = static_cast<uint32_t>(push.step.number);
    stats.marks[0] = push.counted ? static_cast<uint8_t>(push.key) : 0;
  }
  bool Ready(const Stats& stats) const override { return stats.show >= 1; }
  bool EarnsVector(const Stats& stats) const override { return stats.show >= 2; }
  CountArray Counts(const Stats& stats) const override { return {stats.show}; }
  bool EndDay(Stats& /*stats*/, const psctl_step& /*step*/) const override { return !forgets; }
  bool Exports(const Stats& stats, psctl_export_kind kind) const override {
    return stats.marks[1] != kind;
  }
  void Published(Stats& stats, psctl_export_kind kind) const override { stats.marks[1] = kind; }
  double Score(const Stats& stats) const override { return stats.show; }

  int64_t skipped_feature;
  bool forgets;
  std::string column;
};

}  // namespace

PSCTL_ACCESSOR(Rule, "v1-helper", "Uses all of the helper.")
