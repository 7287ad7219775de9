// An accessor that also counts conversions, from a second label column, and passes them to the net.
// A phase with `counts = true` then sees each id's click rate and its conversion rate.
#include <psctl/plugin.hpp>

namespace {

using namespace psctl::plugin;

struct Stats {
  double show;
  double click;
  double conversion;
};

class Conversions : public Accessor<Stats, 3> {
 public:
  static constexpr std::array kFields = {PSCTL_FIELD(Stats, show), PSCTL_FIELD(Stats, click),
                                         PSCTL_FIELD(Stats, conversion)};

  static constexpr std::array kSettings = {
      Text("column", "converted", "The column that holds each example's conversions.",
           PSCTL_SETTING_FIXED),
      Number("decay_rate", 1, 0, 1, "What a day's end multiplies the counts by.",
             PSCTL_SETTING_NEEDS_DAYS),
      Number("delete_threshold", 0, 0, kInfinity, "A day's end evicts rows that score less.",
             PSCTL_SETTING_NEEDS_DAYS)};

  explicit Conversions(const Settings& settings)
      : column_(settings.Text("column")),
        decay_rate_(settings.Number("decay_rate")),
        delete_threshold_(settings.Number("delete_threshold")) {}

  std::vector<psctl_input> Inputs() const override {
    return {Input("show"), Input("click"), Input(column_.c_str())};
  }

  void Count(Stats& stats, const Push& push) const override {
    if (push.inputs[2] < 0) throw std::range_error("column " + column_ + " has a negative number");
    stats.show += push.inputs[0];
    stats.click += push.inputs[1];
    stats.conversion += push.inputs[2];
  }

  CountArray Counts(const Stats& stats) const override {
    return {stats.show, stats.click, stats.conversion};
  }

  double Score(const Stats& stats) const final {
    return 0.1 * stats.show + stats.click + 10 * stats.conversion;
  }

  bool EndDay(Stats& stats, const psctl_step& /*step*/) const override {
    for (double* count : {&stats.show, &stats.click, &stats.conversion}) *count *= decay_rate_;
    return Score(stats) >= delete_threshold_;
  }

 private:
  std::string column_;
  double decay_rate_;
  double delete_threshold_;
};

}  // namespace

PSCTL_ACCESSOR(Conversions, "conversions",
               "Counts shows, clicks and conversions, and pulls all three.")
