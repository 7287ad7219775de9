// An accessor decides what each key's row remembers, and what becomes of the row. This one counts
// shows and clicks. psctl/helper/accessor.hpp lists every function that it may override.
#include <psctl/plugin.hpp>

namespace {

using namespace psctl::plugin;

// What a row holds beside its weights. Raise kLayoutVersion whenever you change it.
struct Stats {
  double show;
  double click;
};

// The 2 is the number of counts that a pull returns.
struct Rule : Accessor<Stats, 2> {
  static constexpr std::array kFields = {PSCTL_FIELD(Stats, show), PSCTL_FIELD(Stats, click)};
  static constexpr uint32_t kLayoutVersion = 1;

  // Name, default, minimum, maximum and help. A job gives these beside `plugin`.
  static constexpr std::array kSettings = {
      Number("vector_shows", 2, 0, kInfinity, "The shows at which a key gets its vector."),
      Number("decay", 0.98, 0, 1, "What a day's end multiplies the counts by.",
             PSCTL_SETTING_NEEDS_DAYS)};

  explicit Rule(const Settings& settings)
      : vector_shows(settings.Number("vector_shows")), decay(settings.Number("decay")) {}

  // What each example contributes to its keys: "show", "click", or the name of a numeric column.
  std::vector<psctl_input> Inputs() const override { return {Input("show"), Input("click")}; }

  void Count(Stats& stats, const Push& push) const override {
    stats.show += push.inputs[0];
    stats.click += push.inputs[1];
  }

  bool EarnsVector(const Stats& stats) const override { return stats.show >= vector_shows; }

  // What a phase with `counts = true` sees beside the weights.
  CountArray Counts(const Stats& stats) const override { return {stats.show, stats.click}; }

  // Returns false to evict the row.
  bool EndDay(Stats& stats, const psctl_step& /*step*/) const override {
    stats.show *= decay;
    stats.click *= decay;
    return stats.show >= 0.5;
  }

  double vector_shows;
  double decay;
};

}  // namespace

PSCTL_ACCESSOR(Rule, "@NAME@", "Counts shows and clicks.")
