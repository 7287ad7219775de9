#include "engine/plugin_tools/conformance.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <latch>
#include <set>
#include <thread>

#include "engine/base/child_process.h"
#include "engine/base/cpu.h"
#include "engine/base/text.h"
#include "engine/job/plugin_settings.h"
#include "engine/plugin_tools/plugin_harness.h"

namespace psctl {
namespace {

// The checks of one plugin, over each Setup that it accepts. Used only in the child process.
class ConformanceRun {
 public:
  static Result<ConformanceRun> Open(const PluginLoader& plugins, const ConformanceOptions& options,
                                     const Activity& activity);

  // Each check returns a failure if the plugin breaks a rule, and may add advice for the plugin's
  // author to notes().
  Status Interface();
  Status Layout();
  Status Bounds();
  Status Calls();
  Status Training();
  Status Determinism();
  Status Grouping();
  Status SaveAndLoad();
  Status Threads();

  const std::set<std::string>& notes() const { return notes_; }

 private:
  ConformanceRun(const PluginLoader& plugins, PluginChoice choice, Activity activity)
      : plugins_(plugins), choice_(std::move(choice)), activity_(std::move(activity)) {}

  bool is_accessor() const { return choice_.plugin->kind() == PluginKind::kAccessor; }
  Status ChooseSetups(std::optional<size_t> dim);
  Result<PluginUnderTest> Create(const Setup& setup) const;
  PluginHarness MakeHarness(const PluginUnderTest& tested,
                            PluginHarness::Options options = {}) const;
  Status ForEachSetup(const std::function<Status(const PluginUnderTest&)>& check) const;

  Result<std::vector<double>> Descend(const PluginUnderTest& tested, float gradient,
                                      double rate_scale) const;

  // Runs one harness normally, and another with `options` through `vary`. Fails, with `advice` in
  // the message, if their results differ.
  Status ExpectSame(const PluginUnderTest& tested, PluginHarness::Options options,
                    const char* advice, const std::function<Status(PluginHarness&)>& vary) const;

  const PluginLoader& plugins_;
  const PluginChoice choice_;
  const Activity activity_;
  std::vector<Setup> setups_;
  std::vector<std::string> refusals_;
  std::set<std::string> notes_;
};

Result<ConformanceRun> ConformanceRun::Open(const PluginLoader& plugins,
                                            const ConformanceOptions& options,
                                            const Activity& activity) {
  activity("while it was being loaded");
  auto plugin = plugins.Load(options.plugin, std::nullopt);
  if (!plugin.ok() && !PluginLoader::IsPath(options.plugin)) return plugin.status();
  if (!plugin.ok()) return Failed("{}", plugin.status().message());
  PSCTL_ASSIGN(PluginChoice choice, ChooseSettings(*plugin, options.settings));
  ConformanceRun trial(plugins, std::move(choice), activity);
  PSCTL_TRY(trial.ChooseSetups(options.dim));
  return trial;
}

// An accessor may reject a dim, but must accept every optimizer. It is tested with optimizers that
// have no state (sgd), a little (rowwise_adagrad) and the most (adam).
Status ConformanceRun::ChooseSetups(std::optional<size_t> dim) {
  const std::vector<size_t> usual =
      is_accessor() ? std::vector<size_t>{8, 0, 1, 33} : std::vector<size_t>{7, 0, 32, 1023};
  Status refused;
  for (const size_t each :
       dim ? std::vector{is_accessor() ? *dim : std::max<size_t>(*dim, 1) - 1} : usual) {
    if (!is_accessor()) {
      setups_.push_back({each, "", ""});
      continue;
    }
    const Setup first = {each, "rowwise_adagrad", "rowwise_adagrad"};
    const Status status = Create(first).status();
    if (status.code() == Status::Code::kInvalidArgument) {
      refusals_.push_back(fmt::format("dim {} was not checked: {}", each, status.message()));
      if (refused.ok()) refused = status;
      continue;
    }
    setups_.insert(setups_.end(), {first, {each, "sgd", "adam"}, {each, "adam", "sgd"}});
  }
  if (!setups_.empty()) return {};
  return Failed("{}; if it needs a setting or a dim, use --set or --dim", refused.message());
}

Result<PluginUnderTest> ConformanceRun::Create(const Setup& setup) const {
  activity_(fmt::format("in create or {}, with {}", is_accessor() ? "layout" : "state_width",
                        setup.Describe()));
  auto tested = PluginUnderTest::Create(plugins_, choice_, setup);
  activity_("in destroy");
  return tested;
}

// Uses enough rows per call to overflow a fixed-size buffer in the plugin, but fewer if rows are
// wide, to save time.
PluginHarness ConformanceRun::MakeHarness(const PluginUnderTest& tested,
                                          PluginHarness::Options options) const {
  if (options.repeats == 1) options.activity = activity_;
  const size_t keys = tested.setup.dim == setups_[0].dim ? 1500 : 400;
  return {tested, std::clamp<size_t>(50'000 / (tested.setup.dim + 1), 16, keys),
          std::move(options)};
}

Status ConformanceRun::ForEachSetup(
    const std::function<Status(const PluginUnderTest&)>& check) const {
  for (const Setup& setup : setups_) {
    auto tested = Create(setup);
    const Status status = tested.ok() ? check(*tested) : tested.status();
    if (!status.ok()) return Failed("{} (with {})", status.message(), setup.Describe());
    activity_("in destroy");
  }
  return {};
}

Status ConformanceRun::ExpectSame(const PluginUnderTest& tested, PluginHarness::Options options,
                                  const char* advice,
                                  const std::function<Status(PluginHarness&)>& vary) const {
  PluginHarness plain = MakeHarness(tested);
  PSCTL_TRY(plain.Run());
  PluginHarness varied = MakeHarness(tested, std::move(options));
  PSCTL_TRY(vary(varied));
  const Status same = plain.Compare(varied);
  return same.ok() ? same : Failed("{}; {}", same.message(), advice);
}

Status ConformanceRun::Interface() {
  for (const psctl_setting& setting : choice_.plugin->settings()) {
    if (*setting.help == '\0') notes_.insert(fmt::format("setting {} has no help", setting.name));
  }
  if (is_accessor() && choice_.plugin->layout_version() > 1 &&
      choice_.plugin->accessor().upgrade == nullptr) {
    notes_.insert("it has no upgrade, so checkpoints of its earlier layouts will be refused");
  }
  return {};
}

Status CheckApart(const RowLayout& layout) {
  for (const RowField& a : layout.fields) {
    for (const RowField& b : layout.fields) {
      if (&a >= &b || a.in_tail() != b.in_tail() ||
          std::max(a.offset, b.offset) >= std::min(a.offset + a.bytes(), b.offset + b.bytes())) {
        continue;
      }
      return Failed("fields {} and {} overlap", Quote(a.name), Quote(b.name));
    }
  }
  return {};
}

Status ConformanceRun::Layout() {
  notes_.insert(refusals_.begin(), refusals_.end());
  return ForEachSetup([this](const PluginUnderTest& tested) -> Status {
    const RowLayout& a = tested.layout;
    PSCTL_TRY(CheckApart(a));
    PSCTL_ASSIGN(const PluginUnderTest second, Create(tested.setup));
    const RowLayout& b = second.layout;
    if (a.head_bytes == b.head_bytes && a.tail_bytes == b.tail_bytes &&
        a.count_columns == b.count_columns && a.fields == b.fields) {
      return {};
    }
    return Failed("two instances with the same settings lay out their rows differently");
  });
}

Status ConformanceRun::Bounds() {
  return ForEachSetup([this](const PluginUnderTest& tested) {
    return MakeHarness(tested, {.bounds_only = true}).Run();
  });
}

Status CheckNothingHidden(const RowLayout& layout, bool in_tail, std::string bytes) {
  for (const RowField& field : layout.fields) {
    if (field.in_tail() == in_tail) bytes.replace(field.offset, field.bytes(), field.bytes(), '\0');
  }
  const size_t byte = bytes.find_first_not_of('\0');
  if (byte == std::string::npos) return {};
  return Failed("byte {} of the {} is in use, but in no field, so a warm start would lose it", byte,
                in_tail ? "tail" : "head");
}

Status ConformanceRun::Calls() {
  return ForEachSetup([this](const PluginUnderTest& tested) -> Status {
    PluginHarness harness = MakeHarness(tested);
    PSCTL_TRY(harness.Run());
    for (const PluginHarness::Entry& entry : harness.entries()) {
      if (entry.head) {
        PSCTL_TRY(CheckNothingHidden(tested.layout, false, std::string(entry.head->view())));
      }
      if (entry.tail) {
        PSCTL_TRY(CheckNothingHidden(tested.layout, true, std::string(entry.tail->view())));
      }
    }
    return {};
  });
}

// Trains with a constant gradient, and returns the sum of each pulled column over all keys.
Result<std::vector<double>> ConformanceRun::Descend(const PluginUnderTest& tested, float gradient,
                                                    double rate_scale) const {
  constexpr uint64_t kSteps = 20;
  PluginHarness harness(tested, 64, {.activity = activity_});
  std::vector<double> sums;
  for (uint64_t step = 1; step <= kSteps; ++step) {
    PSCTL_ASSIGN(sums, harness.Descend(step, gradient, rate_scale));
  }
  const auto row =
      std::find_if(harness.entries().begin(), harness.entries().end(),
                   [](const PluginHarness::Entry& entry) { return entry.head.has_value(); });
  if (row == harness.entries().end()) {
    return Failed(
        "no key got a row in {} pushes of 100 shows; if a setting holds them back, lower it with "
        "--set",
        kSteps);
  }
  const RowField* weight = tested.layout.Find("weight");
  if (weight == nullptr || !weight->is_floating() || weight->in_tail() || weight->count != 1) {
    return sums;
  }
  const auto sign = [](auto x) { return (x > 0) - (x < 0); };
  const int pulled = sign(sums[tested.layout.count_columns]);
  if (pulled == 0 || pulled == std::visit(sign, ReadField(*weight, row->head->view().data(), 0))) {
    return sums;
  }
  return Failed("field \"weight\" is not the weight that a pull shows; check the fields' offsets");
}

Status ConformanceRun::Training() {
  return ForEachSetup([this](const PluginUnderTest& tested) -> Status {
    PSCTL_ASSIGN(const std::vector<double> down, Descend(tested, 0.5F, 1));
    PSCTL_ASSIGN(const std::vector<double> up, Descend(tested, -0.5F, 1));
    const size_t counts = tested.layout.count_columns;
    for (size_t i = 0; i < down.size(); ++i) {
      if (i != counts && is_accessor() && down[i] == 0 && up[i] == 0) {
        notes_.insert(i < counts ? fmt::format("count {} stayed at zero", i)
                                 : "no row got a vector");
      } else if (i >= counts && down[i] >= up[i]) {
        return Failed("weight {} of a row {}", i - counts,
                      down[i] == up[i]
                          ? "is not trained"
                          : "moves with the gradient; that is of the loss, so subtract it");
      }
    }
    PSCTL_ASSIGN(const std::vector<double> slow, Descend(tested, 0.5F, 0.25));
    if (slow != down) return {};
    const char* fault =
        "it ignores the step's rate_scale, so warm-up and decay would have no effect";
    if (!is_accessor()) return Failed("{}", fault);
    notes_.insert(fault);
    return {};
  });
}

// Whether `bytes` seem to contain a pointer. Ordinary row data is rarely in the range of user-space
// addresses, so a word in that range that points to mapped memory is taken as a pointer.
bool HoldsAddress(std::string_view bytes) {
#if defined(__SANITIZE_ADDRESS__)
  constexpr int kLowBits = 45;  // ASan's shadow memory fills the lower addresses.
#else
  constexpr int kLowBits = 40;
#endif
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  for (size_t i = 0; i + sizeof(uint64_t) <= bytes.size(); i += sizeof(uint64_t)) {
    const auto word = Load<uint64_t>(&bytes[i]);
    if (word >> kLowBits == 0 || word >> 48 != 0) continue;
    unsigned char resident = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is the question.
    if (mincore(reinterpret_cast<void*>(word / page * page), 1, &resident) == 0) return true;
  }
  return false;
}

Status ConformanceRun::SaveAndLoad() {
  return ForEachSetup([this](const PluginUnderTest& tested) -> Status {
    std::optional<PluginUnderTest> saver;
    std::optional<PluginUnderTest> loader;
    const char* advice =
        "a checkpoint holds the rows' bytes alone, so keep nothing elsewhere and change no `self`";
    // Each run starts with a fresh instance, so the switch of instances halfway is the only
    // difference between the runs.
    return ExpectSame(tested, {}, advice, [&](PluginHarness& harness) -> Status {
      PSCTL_ASSIGN(saver, Create(tested.setup));
      harness.Reload(*saver);
      PSCTL_TRY(harness.Run(1, PluginHarness::kSteps / 2));
      for (const PluginHarness::Entry& entry : harness.entries()) {
        if ((entry.head && HoldsAddress(entry.head->view())) ||
            (entry.tail && HoldsAddress(entry.tail->view()))) {
          return Failed("a row holds a pointer, which means nothing to the process that loads it");
        }
      }
      PSCTL_ASSIGN(loader, Create(tested.setup));
      saver.reset();
      harness.Reload(*loader);
      return harness.Run(PluginHarness::kSteps / 2 + 1, PluginHarness::kSteps);
    });
  });
}

Status ConformanceRun::Determinism() {
  return ForEachSetup([this](const PluginUnderTest& tested) -> Status {
    PSCTL_ASSIGN(const PluginUnderTest second, Create(tested.setup));
    const char* advice =
        "two runs must agree, so use no clock, address, rand(), global variable, or memory that "
        "is unset or outside the row";
    return ExpectSame(tested, {.fill = '\x3c'}, advice, [&second](PluginHarness& harness) {
      harness.Reload(second);
      return harness.Run();
    });
  });
}

Status ConformanceRun::Grouping() {
  return ForEachSetup([this](const PluginUnderTest& tested) {
    const char* advice =
        "a row must fare the same whichever rows share its call, and in whatever order";
    return ExpectSame(tested, {.group = 37, .reversed = true}, advice,
                      [](PluginHarness& harness) { return harness.Run(); });
  });
}

// Calls are repeated, so that the threads spend their time in the plugin and not around it.
Status ConformanceRun::Threads() {
  constexpr size_t kThreads = 4;
  constexpr int kRepeats = 60;
  PSCTL_ASSIGN(const PluginUnderTest tested, Create(setups_[0]));
  activity_("while several threads were calling it");
  PluginHarness alone = MakeHarness(tested, {.repeats = kRepeats});
  PSCTL_TRY(alone.Run());
  std::array<Status, kThreads> results;
  {
    std::latch start(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (Status& result : results) {
      threads.emplace_back([&, result = &result] {
        FlushSubnormalsToZero();
        PluginHarness harness = MakeHarness(tested, {.repeats = kRepeats});
        start.arrive_and_wait();
        *result = harness.Run();
        if (result->ok()) *result = harness.Compare(alone);
      });
    }
  }
  for (const Status& result : results) {
    if (result.ok()) continue;
    return Failed("{}; calls run at once, so they may share no memory that they write",
                  result.message());
  }
  return {};
}

struct Check {
  const char* name;
  Status (ConformanceRun::*run)();
};

// The order matters: each check assumes that the earlier checks have passed.
constexpr std::array<Check, 9> kChecks = {{{"interface", &ConformanceRun::Interface},
                                           {"layout", &ConformanceRun::Layout},
                                           {"bounds", &ConformanceRun::Bounds},
                                           {"calls", &ConformanceRun::Calls},
                                           {"training", &ConformanceRun::Training},
                                           {"determinism", &ConformanceRun::Determinism},
                                           {"save and load", &ConformanceRun::SaveAndLoad},
                                           {"grouping", &ConformanceRun::Grouping},
                                           {"threads", &ConformanceRun::Threads}}};

}  // namespace

Status CheckConformance(const PluginLoader& plugins, const ConformanceOptions& options,
                        const std::function<Status(std::string_view line)>& report) {
  for (const Check& check : kChecks) {
    auto notes = RunInChild(
        [&](const Activity& activity) -> Result<std::string> {
          FlushSubnormalsToZero();
          PSCTL_ASSIGN(ConformanceRun trial, ConformanceRun::Open(plugins, options, activity));
          PSCTL_TRY((trial.*check.run)());
          return Join({trial.notes().begin(), trial.notes().end()}, "\n");
        },
        options.seconds);
    if (!notes.ok()) {
      if (notes.status().code() != Status::Code::kFailed) return notes.status();
      std::string_view cause = notes.status().message();
      if (cause.starts_with(options.plugin + ": ")) cause.remove_prefix(options.plugin.size() + 2);
      PSCTL_TRY(report(fmt::format("FAILED  {}", check.name)));
      return Failed("{}: {}: {}", options.plugin, check.name, cause);
    }
    PSCTL_TRY(report(fmt::format("ok      {}", check.name)));
    for (const std::string_view note : Split(*notes, '\n')) {
      if (!note.empty()) PSCTL_TRY(report(fmt::format("        note: {}", Printable(note))));
    }
  }
  return {};
}

}  // namespace psctl
