// Turns a rule of accessor.hpp into the functions of psctl_accessor. A head is the rule's Stats,
// the scalar weight and its state; a tail is the vector and its state.
#pragma once

#include <algorithm>
#include <new>
#include <psctl/helper/accessor.hpp>
#include <psctl/helper/entry.hpp>
#include <psctl/helper/update_queue.hpp>
#include <utility>

namespace psctl::plugin::internal {

template <typename Rule>
class AccessorAdapter {
 public:
  static psctl_accessor Functions() {
    using Self = AccessorAdapter;
    psctl_accessor functions = {};
    functions.size = sizeof functions;
    functions.create = [](const psctl_accessor_config* config, void** self) {
      return Guard([&] { *self = new Self(*config); });
    };
    functions.destroy = [](void* self) { delete static_cast<Self*>(self); };
    functions.layout = [](const void* self) { return &static_cast<const Self*>(self)->layout_; };
    functions.pull = Call<&Self::Read<kCountColumns>>;
    functions.push = Call<&Self::Apply<Values::kGradients>>;
    functions.end_day = Call<&Self::EndDay>;
    functions.select = Call<&Self::Select>;
    functions.published = Call<&Self::Published>;
    functions.score = Call<&Self::Score>;
    functions.read_weights = Call<&Self::Read<0>>;
    functions.add_differences = Call<&Self::Apply<Values::kDifferences>>;
    if constexpr (kCanUpgrade) functions.upgrade = Call<&Self::Upgrade>;
    return functions;
  }

 private:
  using Stats = typename Rule::Stats;
  enum class Values { kGradients, kDifferences };

  static_assert(std::is_trivially_copyable_v<Stats> && alignof(Stats) <= 8,
                "Stats is saved as bytes, so it must be plain data");
  static constexpr uint32_t kFloat = sizeof(float);
  static constexpr uint32_t kWeightOffset = (sizeof(Stats) + kFloat - 1) / kFloat * kFloat;
  static constexpr uint32_t kCountColumns = std::tuple_size_v<typename Rule::CountArray>;
  using Base = Accessor<Stats, kCountColumns>;
  static constexpr bool kCanUpgrade =
      !std::is_same_v<decltype(&Rule::Upgrade), decltype(&Base::Upgrade)>;

  static_assert(
      Overrides(&Rule::Inputs, &Base::Inputs) && Overrides(&Rule::Admits, &Base::Admits) &&
          Overrides(&Rule::Count, &Base::Count) && Overrides(&Rule::Touch, &Base::Touch) &&
          Overrides(&Rule::Ready, &Base::Ready) &&
          Overrides(&Rule::EarnsVector, &Base::EarnsVector) &&
          Overrides(&Rule::Counts, &Base::Counts) && Overrides(&Rule::EndDay, &Base::EndDay) &&
          Overrides(&Rule::Exports, &Base::Exports) &&
          Overrides(&Rule::Published, &Base::Published) && Overrides(&Rule::Score, &Base::Score) &&
          Overrides(&Rule::Upgrade, &Base::Upgrade),
      "a function has another signature than Accessor's; mark each `override` to see which");

  template <auto kMethod, typename... Arguments>
  static const char* Call(const void* self, Arguments... arguments) {
    return Guard([&] { (static_cast<const AccessorAdapter*>(self)->*kMethod)(arguments...); });
  }

  static Stats& StatsOf(const psctl_rows* rows, size_t i) {
    return *static_cast<Stats*>(rows->heads[i]);
  }
  static float* WeightOf(const psctl_rows* rows, size_t i) {
    return static_cast<float*>(rows->heads[i]) + kWeightOffset / kFloat;
  }
  static float* VectorOf(const psctl_rows* rows, size_t i) {
    return static_cast<float*>(rows->tails[i]);
  }

  explicit AccessorAdapter(const psctl_accessor_config& config)
      : rule_(MakeRule<Rule>(Settings(std::data(Rule::kSettings), *config.settings))),
        dim_(config.dim),
        scalar_(*config.scalar_optimizer),
        vector_(*config.vector_optimizer),
        inputs_(rule_.Inputs()),
        fields_(std::begin(Rule::kFields), std::end(Rule::kFields)) {
    CheckAllListed<Stats>(fields_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (rule_.show_scale && std::strcmp(inputs_[i].name, "show") == 0) show_input_ = i;
    }
    const uint32_t scalar_state = scalar_.functions->state_width(scalar_.self, 1);
    const uint32_t vector_state =
        dim_ == 0 ? 0 : vector_.functions->state_width(vector_.self, dim_);
    const auto add = [this](const char* name, uint32_t flags, uint32_t offset, uint32_t count) {
      fields_.push_back({sizeof(psctl_field), PSCTL_FIELD_F32, name, flags, offset, count});
    };
    add("weight", 0, kWeightOffset, 1);
    add("weight_state", PSCTL_FIELD_ARRAY, kWeightOffset + kFloat, scalar_state);
    add("vector", PSCTL_FIELD_IN_TAIL | PSCTL_FIELD_ARRAY, 0, dim_);
    add("vector_state", PSCTL_FIELD_IN_TAIL | PSCTL_FIELD_ARRAY, dim_ * kFloat, vector_state);
    layout_.size = sizeof layout_;
    layout_.head_bytes = kWeightOffset + (1 + scalar_state) * kFloat;
    layout_.tail_bytes = (dim_ + vector_state) * kFloat;
    layout_.count_columns = kCountColumns;
    layout_.input_count = static_cast<uint32_t>(inputs_.size());
    layout_.field_count = static_cast<uint32_t>(fields_.size());
    layout_.inputs = inputs_.data();
    layout_.fields = fields_.data();
  }

  // Whether the row is untrained and not yet Ready. Checking the weights keeps a trained row in use
  // after its counts have decayed.
  bool Waits(const psctl_rows* rows, size_t i) const {
    return rows->tails[i] == nullptr && *WeightOf(rows, i) == 0 && !rule_.Ready(StatsOf(rows, i));
  }

  template <uint32_t kCounts>
  void Read(const psctl_rows* rows, float* out) const {
    const size_t width = kCounts + 1 + dim_;
    std::fill_n(out, rows->count * width, 0.0F);
    for (size_t i = 0; i < rows->count; ++i, out += width) {
      if (rows->heads[i] == nullptr || Waits(rows, i)) continue;
      if constexpr (kCounts > 0) {
        const auto counts = rule_.Counts(StatsOf(rows, i));
        for (size_t j = 0; j < kCounts; ++j) out[j] = static_cast<float>(counts[j]);
      }
      out[kCounts] = *WeightOf(rows, i);
      if (rows->tails[i] != nullptr) std::copy_n(VectorOf(rows, i), dim_, out + kCounts + 1);
    }
  }

  template <Values kValues>
  void Apply(const psctl_rows* rows, const psctl_push* push) const {
    for (size_t begin = 0; begin < rows->count; begin += UpdateQueue::kCapacity) {
      UpdateQueue scalars(scalar_, 1);
      UpdateQueue vectors(vector_, dim_);
      const size_t end = std::min(rows->count, begin + UpdateQueue::kCapacity);
      for (size_t i = begin; i < end; ++i) Take(rows, *push, i, &scalars, &vectors);
      for (const UpdateQueue* queue : {&scalars, &vectors}) {
        queue->InitNew();
        kValues == Values::kGradients ? queue->Train(push->step) : queue->AddDirectly();
        queue->Clip(rule_.weight_bound);
      }
    }
  }

  // Admits and counts key `i`, and queues its weights.
  void Take(const psctl_rows* rows, const psctl_push& all, size_t i, UpdateQueue* scalars,
            UpdateQueue* vectors) const {
    const KeyPush push = {rows->keys[i],
                          all.features[i],
                          all.add_counts != 0,
                          {all.inputs + i * layout_.input_count, layout_.input_count},
                          *all.step};
    const bool untrained = rows->heads[i] == nullptr || Waits(rows, i);
    if (rows->heads[i] == nullptr) {
      if (!rule_.Admits(push)) return;
      new (rows->add_head(rows, i)) Stats();
      scalars->AddNew(WeightOf(rows, i));
    }
    Stats& stats = StatsOf(rows, i);
    if (push.counted) rule_.Count(stats, push);
    rule_.Touch(stats, push);
    if (untrained && !rule_.Ready(stats)) return;
    // Use a separate random stream, so that the scalar differs from the vector's first weight.
    if (untrained && !rule_.zero_init) Randomize(push, UINT64_MAX, 1, WeightOf(rows, i));

    const double show = show_input_ == kNone ? 1 : push.inputs[show_input_];
    const float scale = show > 0 ? static_cast<float>(show) : 1;
    const float* values = all.values + i * (1 + dim_);
    scalars->Add(WeightOf(rows, i), values, scale);
    if (rows->tails[i] != nullptr) {
      vectors->Add(VectorOf(rows, i), values + 1, scale);
    } else if (dim_ > 0 && rule_.EarnsVector(stats)) {
      // This push's gradient was computed for a zero vector, not the new vector, so it is dropped.
      auto* vector = static_cast<float*>(rows->add_tail(rows, i));
      Randomize(push, 0, dim_, vector);
      vectors->AddNew(vector);
    }
  }

  void Randomize(const KeyPush& push, uint64_t stream, size_t count, float* weights) const {
    const float range = std::min(rule_.initial_range, rule_.weight_bound);
    push.step.uniform(&push.step, push.key, stream, count, weights);
    for (size_t i = 0; i < count; ++i) weights[i] = (2 * weights[i] - 1) * range;
  }

  void EndDay(const psctl_rows* rows, const psctl_step* step, uint8_t* keep) const {
    for (size_t i = 0; i < rows->count; ++i) keep[i] = rule_.EndDay(StatsOf(rows, i), *step);
  }

  void Select(const psctl_rows* rows, uint32_t kind, uint8_t* chosen) const {
    for (size_t i = 0; i < rows->count; ++i) {
      chosen[i] = !Waits(rows, i) && rule_.Exports(StatsOf(rows, i), psctl_export_kind(kind));
    }
  }

  void Published(const psctl_rows* rows, uint32_t kind) const {
    for (size_t i = 0; i < rows->count; ++i) {
      rule_.Published(StatsOf(rows, i), psctl_export_kind(kind));
    }
  }

  void Score(const psctl_rows* rows, double* scores) const {
    for (size_t i = 0; i < rows->count; ++i) scores[i] = rule_.Score(StatsOf(rows, i));
  }

  // The optimizers are the same, so only Stats can have changed.
  void Upgrade(const psctl_old_rows* old, const psctl_rows* rows) const {
    const uint32_t weight_bytes = layout_.head_bytes - kWeightOffset;
    if (old->head_bytes <= weight_bytes || old->tail_bytes != layout_.tail_bytes) {
      throw std::invalid_argument("the old rows do not hold their weights as the helper does");
    }
    const uint32_t stats_bytes = old->head_bytes - weight_bytes;
    for (size_t i = 0; i < rows->count; ++i) {
      const auto* head = static_cast<const char*>(old->heads[i]);
      rule_.Upgrade({old->layout_version, head, stats_bytes}, *new (rows->heads[i]) Stats());
      std::memcpy(WeightOf(rows, i), head + stats_bytes, weight_bytes);
      if (old->tails[i] == nullptr) continue;
      std::memcpy(rows->add_tail(rows, i), old->tails[i], old->tail_bytes);
    }
  }

  static constexpr size_t kNone = SIZE_MAX;

  const Rule rule_;
  const uint32_t dim_;
  const psctl_bound_optimizer& scalar_;
  const psctl_bound_optimizer& vector_;
  const std::vector<psctl_input> inputs_;
  std::vector<psctl_field> fields_;
  size_t show_input_ = kNone;
  psctl_layout layout_ = {};
};

}  // namespace psctl::plugin::internal

// Defines the entry point. Use it once, outside any namespace.
#define PSCTL_ACCESSOR(Rule, name, help)                                             \
  const psctl_plugin* psctl_plugin_v1() {                                            \
    static const psctl_accessor kFunctions =                                         \
        ::psctl::plugin::internal::AccessorAdapter<Rule>::Functions();               \
    static const psctl_plugin kPlugin =                                              \
        ::psctl::plugin::internal::Describe<Rule>(name, help, &kFunctions, nullptr); \
    return &kPlugin;                                                                 \
  }
