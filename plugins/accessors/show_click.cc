#include "show_click.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <new>

#include "../settings.h"

namespace psctl::plugins {
namespace {

constexpr std::array kSettings = {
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

// The members follow kSettings.
struct Settings {
  double embedx_threshold;
  double nonclk_coeff;
  double click_coeff;
  double initial_range;
  double zero_init;
  double weight_bound;
  double show_scale;
  double show_click_decay_rate;
  double delete_threshold;
  double delete_after_unseen_days;
  double base_threshold;
  double delta_keep_days;
  double delta_threshold;
};
static_assert(sizeof(Settings) == kSettings.size() * sizeof(double));

// The scalar's optimizer state follows `weight`. A tail is the vector, then its state.
struct Head {
  double show;  // Doubles keep counting past 2^24.
  double click;
  float delta_score;
  uint16_t unseen_days;
  uint16_t feature;
  float weight;
};
constexpr uint32_t kStateOffset = offsetof(Head, weight) + sizeof(float);

constexpr std::array<psctl_input, 2> kInputs = {{{sizeof(psctl_input), PSCTL_MERGE_SUM, "show"},
                                                 {sizeof(psctl_input), PSCTL_MERGE_SUM, "click"}}};

Head& HeadOf(const psctl_rows& rows, size_t i) { return *static_cast<Head*>(rows.heads[i]); }
float* VectorOf(const psctl_rows& rows, size_t i) { return static_cast<float*>(rows.tails[i]); }

// Gathers rows for an optimizer, so that it is called once for many, without allocating.
class Updates {
 public:
  static constexpr size_t kCapacity = 256;

  Updates(const psctl_bound_optimizer& optimizer, uint32_t width)
      : optimizer_(optimizer), width_(width) {}

  // The state follows the weights.
  void Add(float* weights, const float* gradient, float show) {
    weights_[count_] = weights;
    states_[count_] = weights + width_;
    gradients_[count_] = gradient;
    shows_[count_++] = show;
  }

  void AddNew(float* weights) { new_states_[new_count_++] = weights + width_; }

  // Initialises the new states, then updates.
  const char* Run(const psctl_step* step) {
    if (new_count_ > 0) {
      optimizer_.functions->init(optimizer_.self, width_, new_count_, new_states_.data());
    }
    if (count_ == 0) return nullptr;
    const psctl_update update = {
        sizeof(psctl_update), width_,       count_, step, weights_.data(), states_.data(),
        gradients_.data(),    shows_.data()};
    return optimizer_.functions->update(optimizer_.self, &update);
  }

  // Leaves a value that is not finite as it is, so that it stops the job instead of hiding.
  void Clip(float bound) {
    for (size_t i = 0; i < count_; ++i) {
      for (float* w = weights_[i]; w != weights_[i] + width_; ++w) {
        if (std::abs(*w) > bound && std::isfinite(*w)) *w = std::copysign(bound, *w);
      }
    }
  }

  // The alternative to an update: the "gradients" are differences.
  void AddDirectly() {
    for (size_t i = 0; i < count_; ++i) {
      for (size_t j = 0; j < width_; ++j) weights_[i][j] += gradients_[i][j];
    }
    count_ = 0;
  }

 private:
  const psctl_bound_optimizer& optimizer_;
  const uint32_t width_;
  size_t count_ = 0;
  size_t new_count_ = 0;
  std::array<float*, kCapacity> weights_;
  std::array<float*, kCapacity> states_;
  std::array<const float*, kCapacity> gradients_;
  std::array<float, kCapacity> shows_;
  std::array<float*, kCapacity> new_states_;
};

class ShowClick {
 public:
  enum class Values { kGradients, kDifferences };

  ShowClick(const psctl_accessor_config& config, bool pull_counts)
      : dim_(config.dim), scalar_(*config.scalar_optimizer), vector_(*config.vector_optimizer) {
    std::copy_n(reinterpret_cast<const char*>(config.settings->numbers), sizeof settings_,
                reinterpret_cast<char*>(&settings_));
    const uint32_t scalar_state = scalar_.functions->state_width(scalar_.self, 1);
    const uint32_t vector_state =
        dim_ == 0 ? 0 : vector_.functions->state_width(vector_.self, dim_);
    constexpr uint32_t kSize = sizeof(psctl_field);
    constexpr uint32_t kTailArray = PSCTL_FIELD_IN_TAIL | PSCTL_FIELD_ARRAY;
    constexpr uint32_t kFloat = sizeof(float);
    fields_ = {
        {{kSize, PSCTL_FIELD_F64, "show", 0, offsetof(Head, show), 1},
         {kSize, PSCTL_FIELD_F64, "click", 0, offsetof(Head, click), 1},
         {kSize, PSCTL_FIELD_F32, "delta_score", 0, offsetof(Head, delta_score), 1},
         {kSize, PSCTL_FIELD_U16, "unseen_days", 0, offsetof(Head, unseen_days), 1},
         {kSize, PSCTL_FIELD_U16, "feature", 0, offsetof(Head, feature), 1},
         {kSize, PSCTL_FIELD_F32, "weight", 0, offsetof(Head, weight), 1},
         {kSize, PSCTL_FIELD_F32, "weight_state", PSCTL_FIELD_ARRAY, kStateOffset, scalar_state},
         {kSize, PSCTL_FIELD_F32, "vector", kTailArray, 0, dim_},
         {kSize, PSCTL_FIELD_F32, "vector_state", kTailArray, dim_ * kFloat, vector_state}}};
    layout_ = {.size = sizeof(psctl_layout),
               .head_bytes = kStateOffset + scalar_state * kFloat,
               .tail_bytes = (dim_ + vector_state) * kFloat,
               .count_columns = pull_counts ? 2U : 0U,
               .input_count = kInputs.size(),
               .field_count = static_cast<uint32_t>(fields_.size()),
               .inputs = kInputs.data(),
               .fields = fields_.data()};
  }

  const psctl_layout& layout() const { return layout_; }

  double Score(double show, double click) const {
    return (show - click) * settings_.nonclk_coeff + click * settings_.click_coeff;
  }
  double Score(const Head& head) const { return Score(head.show, head.click); }

  void Read(const psctl_rows& rows, size_t count_columns, float* out) const {
    const size_t width = count_columns + 1 + dim_;
    std::fill_n(out, rows.count * width, 0.0F);
    for (size_t i = 0; i < rows.count; ++i, out += width) {
      if (rows.heads[i] == nullptr) continue;
      const Head& head = HeadOf(rows, i);
      if (count_columns > 0) {
        out[0] = static_cast<float>(head.show);
        out[1] = static_cast<float>(head.click);
      }
      out[count_columns] = head.weight;
      if (rows.tails[i] != nullptr) std::copy_n(VectorOf(rows, i), dim_, out + count_columns + 1);
    }
  }

  const char* Push(const psctl_rows& rows, const psctl_push& push, Values values) const {
    for (size_t begin = 0; begin < rows.count; begin += Updates::kCapacity) {
      Updates scalars(scalar_, 1);
      Updates vectors(vector_, dim_);
      const size_t end = std::min(rows.count, begin + Updates::kCapacity);
      for (size_t i = begin; i < end; ++i) Take(rows, push, i, &scalars, &vectors);
      for (Updates* updates : {&scalars, &vectors}) {
        if (values == Values::kDifferences) updates->AddDirectly();
        if (const char* error = updates->Run(push.step)) return error;
        updates->Clip(static_cast<float>(settings_.weight_bound));
      }
    }
    return nullptr;
  }

  // Returns whether the row stays.
  bool EndDay(Head& head) const {
    head.show *= settings_.show_click_decay_rate;
    head.click *= settings_.show_click_decay_rate;
    const bool keep = Score(head) >= settings_.delete_threshold &&
                      head.unseen_days <= settings_.delete_after_unseen_days;
    if (head.unseen_days < UINT16_MAX) ++head.unseen_days;
    return keep;
  }

  bool IsExported(const Head& head, uint32_t kind) const {
    return Score(head) >= settings_.base_threshold &&
           head.unseen_days <= settings_.delta_keep_days &&
           (kind != PSCTL_EXPORT_DELTA || head.delta_score >= settings_.delta_threshold);
  }

 private:
  // Admits and counts key `i`, and queues its weights for training.
  void Take(const psctl_rows& rows, const psctl_push& push, size_t i, Updates* scalars,
            Updates* vectors) const {
    if (rows.heads[i] == nullptr) {
      float* weight = &static_cast<Head*>(rows.add_head(&rows, i))->weight;
      // A stream of its own keeps the scalar from repeating the vector's first weight.
      if (settings_.zero_init == 0) Randomize(push.step, rows.keys[i], UINT64_MAX, 1, weight);
      scalars->AddNew(weight);
    }
    Head& head = HeadOf(rows, i);
    const double show = push.inputs[2 * i];
    const double click = push.inputs[2 * i + 1];
    if (push.add_counts != 0) {
      head.show += show;
      head.click += click;
      head.delta_score += static_cast<float>(Score(show, click));
    }
    head.feature = static_cast<uint16_t>(push.features[i]);
    head.unseen_days = 0;

    const float scale = settings_.show_scale != 0 && show > 0 ? static_cast<float>(show) : 1;
    const float* values = push.values + i * (1 + dim_);
    scalars->Add(&head.weight, values, scale);
    if (rows.tails[i] != nullptr) {
      vectors->Add(VectorOf(rows, i), values + 1, scale);
    } else if (dim_ > 0 && Score(head) >= settings_.embedx_threshold) {
      // This push's gradient was taken at zeros, not at the new vector, so it is dropped.
      auto* vector = static_cast<float*>(rows.add_tail(&rows, i));
      Randomize(push.step, rows.keys[i], 0, dim_, vector);
      vectors->AddNew(vector);
    }
  }

  void Randomize(const psctl_step* step, uint64_t key, uint64_t stream, size_t count,
                 float* weights) const {
    const auto range =
        static_cast<float>(std::min(settings_.initial_range, settings_.weight_bound));
    step->uniform(step, key, stream, count, weights);
    for (size_t i = 0; i < count; ++i) weights[i] = (2 * weights[i] - 1) * range;
  }

  const uint32_t dim_;
  const psctl_bound_optimizer& scalar_;
  const psctl_bound_optimizer& vector_;
  Settings settings_ = {};
  std::array<psctl_field, 9> fields_ = {};
  psctl_layout layout_ = {};
};

const ShowClick& Self(const void* self) { return *static_cast<const ShowClick*>(self); }

void Destroy(void* self) { delete static_cast<ShowClick*>(self); }

const psctl_layout* Layout(const void* self) { return &Self(self).layout(); }

const char* Pull(const void* self, const psctl_rows* rows, float* out) {
  Self(self).Read(*rows, Self(self).layout().count_columns, out);
  return nullptr;
}

const char* Push(const void* self, const psctl_rows* rows, const psctl_push* push) {
  return Self(self).Push(*rows, *push, ShowClick::Values::kGradients);
}

const char* EndDay(const void* self, const psctl_rows* rows, const psctl_step* /*step*/,
                   uint8_t* keep) {
  for (size_t i = 0; i < rows->count; ++i) keep[i] = Self(self).EndDay(HeadOf(*rows, i)) ? 1 : 0;
  return nullptr;
}

const char* Select(const void* self, const psctl_rows* rows, uint32_t kind, uint8_t* chosen) {
  for (size_t i = 0; i < rows->count; ++i) {
    chosen[i] = Self(self).IsExported(HeadOf(*rows, i), kind) ? 1 : 0;
  }
  return nullptr;
}

const char* Published(const void* /*self*/, const psctl_rows* rows, uint32_t /*kind*/) {
  for (size_t i = 0; i < rows->count; ++i) HeadOf(*rows, i).delta_score = 0;
  return nullptr;
}

const char* Score(const void* self, const psctl_rows* rows, double* scores) {
  for (size_t i = 0; i < rows->count; ++i) scores[i] = Self(self).Score(HeadOf(*rows, i));
  return nullptr;
}

const char* ReadWeights(const void* self, const psctl_rows* rows, float* out) {
  Self(self).Read(*rows, 0, out);
  return nullptr;
}

const char* AddDifferences(const void* self, const psctl_rows* rows, const psctl_push* push) {
  return Self(self).Push(*rows, *push, ShowClick::Values::kDifferences);
}

}  // namespace

const char* CreateShowClick(const psctl_accessor_config& config, bool pull_counts, void** self) {
  *self = new (std::nothrow) ShowClick(config, pull_counts);
  return *self == nullptr ? "out of memory" : nullptr;
}

const psctl_plugin* DescribeShowClick(const char* name, const char* help,
                                      decltype(psctl_accessor::create) create) {
  static const psctl_accessor kFunctions = {.size = sizeof(psctl_accessor),
                                            .create = create,
                                            .destroy = Destroy,
                                            .layout = Layout,
                                            .pull = Pull,
                                            .push = Push,
                                            .end_day = EndDay,
                                            .select = Select,
                                            .published = Published,
                                            .score = Score,
                                            .read_weights = ReadWeights,
                                            .add_differences = AddDifferences,
                                            .upgrade = nullptr};
  static const psctl_plugin kPlugin = {.size = sizeof(psctl_plugin),
                                       .layout_version = 1,
                                       .name = name,
                                       .help = help,
                                       .setting_count = kSettings.size(),
                                       .settings = kSettings.data(),
                                       .accessor = &kFunctions,
                                       .optimizer = nullptr};
  return &kPlugin;
}

}  // namespace psctl::plugins
