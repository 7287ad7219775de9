// The rule behind both `ctr` and `sparse`. It counts each key's shows and clicks. A score computed
// from those counts decides when a key gets its vector, when it is evicted, and whether it is
// exported.
#pragma once

#include <algorithm>
#include <psctl/plugin.hpp>

namespace psctl::plugin {

struct ShowClickStats {
  double show;  // Doubles, because a float stops counting at 2^24.
  double click;
  float delta_score;
  uint16_t unseen_days;
  uint16_t feature;
};

template <size_t kCounts>
class ShowClick : public Accessor<ShowClickStats, kCounts> {
 public:
  using Stats = ShowClickStats;
  using Push = KeyPush;

  static constexpr std::array kFields = {
      PSCTL_FIELD(Stats, show), PSCTL_FIELD(Stats, click), PSCTL_FIELD(Stats, delta_score),
      PSCTL_FIELD(Stats, unseen_days), PSCTL_FIELD(Stats, feature)};

  static constexpr std::array kSettings = {
      Number("admit_probability", 1, 0, 1, "The chance that a show gives a new key its row."),
      Number("admit_count", 0, 0, kInfinity, "The shows that a row needs before it is used."),
      Number("embedx_threshold", 0, 0, kInfinity, "The score at which a key gets its vector."),
      Number("nonclk_coeff", 0.1, 0, kLarge, "The score of a show without a click."),
      Number("click_coeff", 1, 0, kLarge, "The score of a click."),
      Number("initial_range", 1e-4, 0, kLarge, "New weights are uniform within this of zero."),
      Boolean("zero_init", true, "Start the scalar weight at zero."),
      Number("weight_bound", 10, kSmall, kInfinity, "Weights are clipped to within this of zero."),
      Boolean("show_scale", true, "Let the ctr_ optimizers divide a gradient by its shows."),
      Number("show_click_decay_rate", 1, 0, 1, "What a day's end multiplies the counts by.",
             PSCTL_SETTING_NEEDS_DAYS),
      Number("delete_threshold", 0, 0, kInfinity, "A day's end evicts rows that score less.",
             PSCTL_SETTING_NEEDS_DAYS),
      Number("delete_after_unseen_days", kInfinity, 0, kInfinity,
             "A day's end evicts rows that were unseen for longer.", PSCTL_SETTING_NEEDS_DAYS),
      Number("base_threshold", 0, 0, kInfinity, "Exports leave out rows that score less."),
      Number("delta_keep_days", kInfinity, 0, kInfinity,
             "Exports leave out rows that were unseen for longer.", PSCTL_SETTING_NEEDS_DAYS),
      Number("delta_threshold", 0, 0, kInfinity,
             "Deltas leave out rows that gained less score since they were last published.",
             PSCTL_SETTING_NEEDS_DELTAS)};

  explicit ShowClick(const Settings& settings)
      : admit_probability_(settings.Number("admit_probability")),
        admit_count_(settings.Number("admit_count")),
        embedx_threshold_(settings.Number("embedx_threshold")),
        nonclk_coeff_(settings.Number("nonclk_coeff")),
        click_coeff_(settings.Number("click_coeff")),
        decay_rate_(settings.Number("show_click_decay_rate")),
        delete_threshold_(settings.Number("delete_threshold")),
        delete_after_unseen_days_(settings.Number("delete_after_unseen_days")),
        base_threshold_(settings.Number("base_threshold")),
        // A day ends before its base is published, so even the rows of that day are one day old.
        delta_keep_days_(std::max(settings.Number("delta_keep_days"), 1.0)),
        delta_threshold_(settings.Number("delta_threshold")) {
    this->initial_range = settings.Float("initial_range");
    this->zero_init = settings.Boolean("zero_init");
    this->weight_bound = settings.Float("weight_bound");
    this->show_scale = settings.Boolean("show_scale");
  }

  // Each show is one independent chance of admission, however the shows are batched and however
  // many phases train the table.
  bool Admits(const Push& push) const override {
    return admit_probability_ == 1 ||
           (push.counted && push.Uniform() < 1 - std::pow(1 - admit_probability_, push.inputs[0]));
  }

  void Count(Stats& stats, const Push& push) const override {
    stats.show += push.inputs[0];
    stats.click += push.inputs[1];
    stats.delta_score += static_cast<float>(ScoreOf(push.inputs[0], push.inputs[1]));
  }

  void Touch(Stats& stats, const Push& push) const override {
    stats.feature = static_cast<uint16_t>(push.feature);
    stats.unseen_days = 0;
  }

  bool Ready(const Stats& stats) const override { return stats.show >= admit_count_; }
  bool EarnsVector(const Stats& stats) const override { return Score(stats) >= embedx_threshold_; }

  bool EndDay(Stats& stats, const psctl_step& /*step*/) const override {
    stats.show *= decay_rate_;
    stats.click *= decay_rate_;
    const bool keep =
        Score(stats) >= delete_threshold_ && stats.unseen_days <= delete_after_unseen_days_;
    if (stats.unseen_days < UINT16_MAX) ++stats.unseen_days;
    return keep;
  }

  bool Exports(const Stats& stats, psctl_export_kind kind) const override {
    return Score(stats) >= base_threshold_ && stats.unseen_days <= delta_keep_days_ &&
           (kind != PSCTL_EXPORT_DELTA || stats.delta_score >= delta_threshold_);
  }

  void Published(Stats& stats, psctl_export_kind /*kind*/) const override { stats.delta_score = 0; }

  double Score(const Stats& stats) const final { return ScoreOf(stats.show, stats.click); }

 private:
  double ScoreOf(double show, double click) const {
    return (show - click) * nonclk_coeff_ + click * click_coeff_;
  }

  double admit_probability_;
  double admit_count_;
  double embedx_threshold_;
  double nonclk_coeff_;
  double click_coeff_;
  double decay_rate_;
  double delete_threshold_;
  double delete_after_unseen_days_;
  double base_threshold_;
  double delta_keep_days_;
  double delta_threshold_;
};

}  // namespace psctl::plugin
