#include "engine/plugin_tools/plugin_harness.h"

#include <algorithm>
#include <cmath>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/plugin/finite.h"

namespace psctl {
namespace {

constexpr uint64_t kSeed = 7;
constexpr uint64_t kStepsPerDay = 3;
constexpr char kNanFill = '\xff';

// Separate random streams for the synthetic job.
enum Stream : uint64_t { kPresence = 1, kLoad = 2 };

std::string_view BytesOf(const std::optional<GuardedBlock>& part) {
  return part ? part->view() : std::string_view();
}

uint64_t DigestRows(std::span<PluginHarness::Entry* const> group) {
  uint64_t digest = 0;
  for (const PluginHarness::Entry* entry : group) {
    digest = Hash(BytesOf(entry->tail), Hash(BytesOf(entry->head), digest));
  }
  return digest;
}

std::string PlaceOf(const RowLayout& layout, bool in_tail, size_t byte) {
  for (const RowField& field : layout.fields) {
    if (field.in_tail() == in_tail && byte >= field.offset && byte < field.offset + field.bytes()) {
      return "field " + Quote(field.name);
    }
  }
  return fmt::format("byte {} of the {}", byte, in_tail ? "tail" : "head");
}

}  // namespace

PluginHarness::PluginHarness(const PluginUnderTest& tested, size_t keys, Options options)
    : tested_(&tested), options_(std::move(options)), entries_(keys) {
  // Two of the keys are 0 and 2^64 - 1.
  for (size_t i = 0; i < keys; ++i) entries_[i].key = i < 2 ? 0 - i : Mix(i);
}

Status PluginHarness::Run(uint64_t first, uint64_t last) {
  for (uint64_t number = first; number <= last; ++number) {
    const auto day = static_cast<uint32_t>((number - 1) / kStepsPerDay);
    const psctl_step step = MakeStep(kSeed, number, day);
    for (const bool ends_day : {false, true}) {
      if (ends_day && number % kStepsPerDay != 0) break;
      std::vector<Entry*> chosen;
      for (Entry& entry : entries_) {
        const bool present = Random(number, kPresence, entry.key).Below(4) != 0;
        if (ends_day ? entry.head.has_value() : present) chosen.push_back(&entry);
      }
      if (options_.reversed) std::reverse(chosen.begin(), chosen.end());
      for (Group rest = chosen; !rest.empty();) {
        const Group group = rest.first(std::min(options_.group, rest.size()));
        PSCTL_TRY(ends_day ? MaintainRows(step, group) : RunGroup(step, group));
        rest = rest.subspan(group.size());
      }
    }
  }
  return {};
}

// Most keys are rare, and some are frequent enough to pass any likely threshold.
PluginHarness::Load PluginHarness::MakeLoad(uint64_t step, Group group) const {
  Load load;
  for (const Entry* entry : group) {
    Random random(step, kLoad, entry->key);
    const uint64_t shows = random.Below(entry->key % 8 == 0 ? 5000 : 4);
    load.features.push_back(static_cast<uint32_t>(entry->key % 3));
    for (const RowInput& input : tested_->layout.inputs) {
      const uint64_t value = input.name == "show" ? shows : random.Below(shows / 2 + 1);
      load.inputs.push_back(static_cast<double>(value));
    }
    const bool zero = random.Below(16) == 0;
    for (size_t i = 0; i < tested_->layout.weight_width(); ++i) {
      load.values.push_back(zero ? 0 : random.Uniform() - 0.5F);
    }
  }
  return load;
}

Status PluginHarness::RunGroup(const psctl_step& step, Group group) {
  const psctl_accessor& functions = tested_->functions;
  const RowLayout& layout = tested_->layout;
  const Load load = MakeLoad(step.number, group);
  const bool add_counts = step.number % 4 != 0;
  PSCTL_ASSIGN(const auto before, Read("pull", functions.pull, layout.count_columns, group));
  PSCTL_TRY(Push(tested_->push_name, functions.push, step, add_counts, group, load));
  PSCTL_ASSIGN(const auto after, Read("pull", functions.pull, layout.count_columns, group));
  for (size_t i = 0; !add_counts && i < before.size(); ++i) {
    // A row that this push creates or first uses may start with non-zero counts.
    const bool in_use = before[i / layout.pull_width() * layout.pull_width()] > 0;
    if (i % layout.pull_width() >= layout.count_columns || after[i] <= before[i] || !in_use) {
      continue;
    }
    return UnlessBoundsOnly(
        Failed("push raised a count although add_counts was 0, so two phases would count twice"));
  }
  if (functions.add_differences != nullptr && step.number % 2 == 0) {
    PSCTL_TRY(Push("add_differences", functions.add_differences, step, true, group, load));
  }
  if (functions.read_weights == nullptr) return {};
  return Read("read_weights", functions.read_weights, 0, group).status();
}

// Makes the calls that a table makes on all of its rows: select, published, score and end_day.
Status PluginHarness::MaintainRows(const psctl_step& step, Group group) {
  const psctl_accessor& functions = tested_->functions;
  const void* self = tested_->self;
  for (const uint32_t kind : {PSCTL_EXPORT_DELTA, PSCTL_EXPORT_BASE}) {
    const auto select = [&](const psctl_rows& rows, char* out) {
      return functions.select(self, &rows, kind, reinterpret_cast<uint8_t*>(out));
    };
    const auto published = [&](const psctl_rows& rows, char* /*out*/) {
      return functions.published(self, &rows, kind);
    };
    if (functions.select != nullptr) {
      PSCTL_TRY(Invoke({"select", Call::Rows::kRead, 1, 1, select}, group).status());
    }
    if (functions.published != nullptr) {
      PSCTL_TRY(Invoke({"published", Call::Rows::kChanged, 0, 0, published}, group).status());
    }
  }
  if (functions.score != nullptr) {
    const auto score = [&](const psctl_rows& rows, char* out) {
      return functions.score(self, &rows, reinterpret_cast<double*>(out));
    };
    PSCTL_ASSIGN(const std::string out,
                 Invoke({"score", Call::Rows::kRead, sizeof(double), kNanFill, score}, group));
    for (size_t i = 0; i < out.size(); i += sizeof(double)) {
      if (std::isnan(psctl::Load<double>(&out[i]))) {
        return UnlessBoundsOnly(Failed("score left a row without a score, or gave it NaN"));
      }
    }
  }
  if (functions.end_day == nullptr) return {};
  const auto end_day = [&](const psctl_rows& rows, char* out) {
    return functions.end_day(self, &rows, &step, reinterpret_cast<uint8_t*>(out));
  };
  PSCTL_ASSIGN(const std::string keep,
               Invoke({"end_day", Call::Rows::kChanged, 1, 1, end_day}, group));
  for (size_t i = 0; i < group.size(); ++i) {
    if (keep[i] != 0) continue;
    group[i]->head.reset();
    group[i]->tail.reset();
  }
  return {};
}

Result<std::vector<double>> PluginHarness::Descend(uint64_t step, float gradient,
                                                   double rate_scale) {
  const RowLayout& layout = tested_->layout;
  std::vector<Entry*> all;
  for (Entry& entry : entries_) all.push_back(&entry);
  Load load = {std::vector<uint32_t>(all.size()),
               {},
               std::vector<float>(all.size() * layout.weight_width(), gradient)};
  for (size_t i = 0; i < all.size(); ++i) {
    for (const RowInput& input : layout.inputs) {
      load.inputs.push_back(input.name == "show" ? 100 : 10);
    }
  }
  PSCTL_TRY(Push(tested_->push_name, tested_->functions.push, MakeStep(kSeed, step, 0, rate_scale),
                 true, all, load));
  PSCTL_ASSIGN(const auto pulled, Read("pull", tested_->functions.pull, layout.count_columns, all));
  std::vector<double> sums(layout.pull_width());
  for (size_t i = 0; i < pulled.size(); ++i) sums[i % sums.size()] += pulled[i];
  return sums;
}

Status PluginHarness::Push(const char* name, decltype(psctl_accessor::push) function,
                           const psctl_step& step, bool add_counts, Group group, const Load& load) {
  const Load lent = load;
  const psctl_push push = {sizeof push,          add_counts ? 1U : 0U, &step,
                           lent.features.data(), lent.inputs.data(),   lent.values.data()};
  const auto call = [&](const psctl_rows& rows, char* /*out*/) {
    return function(tested_->self, &rows, &push);
  };
  PSCTL_TRY(Invoke({name, Call::Rows::kAdded, 0, 0, call}, group).status());
  if (lent.values == load.values && lent.inputs == load.inputs) return {};
  return Failed("{} changed the gradients or inputs that it was given", name);
}

Result<std::vector<float>> PluginHarness::Read(const char* name,
                                               decltype(psctl_accessor::pull) function,
                                               size_t count_columns, Group group) {
  const size_t width = count_columns + tested_->layout.weight_width();
  const auto call = [&](const psctl_rows& rows, char* out) {
    return function(tested_->self, &rows, reinterpret_cast<float*>(out));
  };
  PSCTL_ASSIGN(const std::string out,
               Invoke({name, Call::Rows::kRead, width * sizeof(float), kNanFill, call}, group));
  std::vector<float> values(group.size() * width);
  std::memcpy(values.data(), out.data(), out.size());
  for (size_t i = 0; i < values.size() && !options_.bounds_only; ++i) {
    const bool has_row = group[i / width]->head.has_value();
    const char* fault = !std::isfinite(values[i])    ? "unwritten, or not finite"
                        : !has_row && values[i] != 0 ? "other than 0"
                        : i % width < count_columns && values[i] < 0
                            ? "negative, though it is a count"
                            : nullptr;
    if (fault == nullptr) continue;
    return Failed("{} left column {} of {} {}", name, i % width,
                  has_row ? "a row" : "a key without a row", fault);
  }
  return values;
}

psctl_rows PluginHarness::Lend(const Call& call, Group group) {
  group_ = group;
  keys_.clear();
  heads_.clear();
  tails_.clear();
  for (Entry* entry : group) {
    keys_.push_back(entry->key);
    heads_.push_back(entry->head ? entry->head->data() : nullptr);
    tails_.push_back(entry->tail ? entry->tail->data() : nullptr);
  }
  psctl_rows rows = {sizeof rows,   group.size(), keys_.data(), heads_.data(),
                     tails_.data(), nullptr,      nullptr,      this};
  if (call.rows != Call::Rows::kAdded) return rows;

  static constexpr auto kAdd = [](const psctl_rows* lent, size_t i, bool tail) -> void* {
    PluginHarness& harness = *static_cast<PluginHarness*>(lent->host);
    const RowLayout& layout = harness.tested_->layout;
    const size_t bytes = tail ? layout.tail_bytes : layout.head_bytes;
    if (i >= harness.group_.size() || (tail && harness.heads_[i] == nullptr)) {
      harness.misuse_ =
          Failed("it asked for {}",
                 i >= harness.group_.size() ? "a row past the last" : "a tail before the head");
      if (!harness.spare_) harness.spare_.emplace(layout.head_bytes + layout.tail_bytes, 0);
      return harness.spare_->data();
    }
    std::optional<GuardedBlock>& part = tail ? harness.group_[i]->tail : harness.group_[i]->head;
    if (!part) part.emplace(bytes, harness.options_.fill);
    return (tail ? harness.tails_ : harness.heads_)[i] = part->data();
  };
  rows.add_head = [](const psctl_rows* lent, size_t i) { return kAdd(lent, i, false); };
  rows.add_tail = [](const psctl_rows* lent, size_t i) { return kAdd(lent, i, true); };
  return rows;
}

Result<std::string> PluginHarness::Invoke(const Call& call, Group group) {
  if (options_.activity) {
    options_.activity(fmt::format("in {}, with {}", call.name, tested_->setup.Describe()));
  }
  const psctl_rows rows = Lend(call, group);
  const uint64_t rows_before = call.rows == Call::Rows::kRead ? DigestRows(group) : 0;
  GuardedBlock out(group.size() * call.out_bytes, options_.fill);
  std::fill_n(out.data(), out.view().size(), call.out_fill);
  // A read-only call must give the same output every time it is repeated.
  std::string first;
  bool steady = true;
  const char* error = nullptr;
  for (int i = 0; i < options_.repeats && error == nullptr; ++i) {
    error = call.function(rows, out.data());
    if (i == 0) first = out.view();
    steady = steady && (call.rows != Call::Rows::kRead || first == out.view());
  }
  PSCTL_TRY(CheckGuards(call, group, out));
  if (error != nullptr) {
    PSCTL_TRY(UnlessBoundsOnly(Failed("{} failed: {}", call.name, Printable(error))));
  }
  PSCTL_TRY(UnlessBoundsOnly(misuse_.At(call.name)));
  if (!steady) return Failed("{} gave two answers for the same rows", call.name);
  if (call.rows == Call::Rows::kRead && DigestRows(group) != rows_before) {
    PSCTL_TRY(UnlessBoundsOnly(Failed("{} changed a row, which it may only read", call.name)));
  }
  if (const std::optional<NonFinite> found = FindNonFinite(tested_->layout, rows)) {
    PSCTL_TRY(UnlessBoundsOnly(
        Failed("after {}, field {} is not finite; a gradient or a push's shows may be 0", call.name,
               Quote(found->field->name))));
  }
  for (size_t i = 0; i < group.size() && call.out_bytes > 0; ++i) {
    group[i]->answers =
        Hash(out.view().substr(i * call.out_bytes, call.out_bytes), group[i]->answers);
  }
  return std::string(out.view());
}

Status PluginHarness::CheckGuards(const Call& call, Group group, const GuardedBlock& out) const {
  const auto check = [&call](const GuardedBlock& block, const char* name) -> Status {
    const std::optional<ptrdiff_t> byte = block.Overrun();
    if (!byte) return {};
    return Failed("{} wrote outside the {}: at byte {} of {}", call.name, name, *byte,
                  block.view().size());
  };
  for (const Entry* entry : group) {
    if (entry->head) PSCTL_TRY(check(*entry->head, tested_->head_name));
    if (entry->tail) PSCTL_TRY(check(*entry->tail, tested_->tail_name));
  }
  return check(out, "output");
}

void PluginHarness::Reload(const PluginUnderTest& tested) {
  tested_ = &tested;
  entries_ = std::vector<Entry>(entries_);
}

Status PluginHarness::Compare(const PluginHarness& other) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Entry& a = entries_[i];
    const Entry& b = other.entries_[i];
    if (a.head.has_value() != b.head.has_value() || a.tail.has_value() != b.tail.has_value()) {
      return Failed("a key has its row or tail in one and not in the other");
    }
    for (const bool in_tail : {false, true}) {
      const std::string_view x = BytesOf(in_tail ? a.tail : a.head);
      const std::string_view y = BytesOf(in_tail ? b.tail : b.head);
      const size_t byte = std::mismatch(x.begin(), x.end(), y.begin()).first - x.begin();
      if (byte < x.size()) return Failed("{} differs", PlaceOf(tested_->layout, in_tail, byte));
    }
    if (a.answers != b.answers) {
      return Failed("the rows are equal, but what was read of them differs");
    }
  }
  return {};
}

}  // namespace psctl
