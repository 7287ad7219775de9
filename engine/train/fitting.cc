#include "engine/train/fitting.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/base/text.h"

namespace psctl {
namespace {

// Limits the sample's memory, so very wide rows get a smaller sample.
constexpr size_t kFitNumbers = size_t{16} << 20;
constexpr size_t kFitRowsAtOnce = 4096;

// For each dense number of a row, its values in the sampled rows, without missing ones.
using NumberSamples = std::vector<std::vector<double>>;

void AddSamples(const Pass& pass, size_t rows, NumberSamples* samples) {
  for (size_t i = 0; i < rows; ++i) {
    const Pass::Place place = pass.ByNumber(i);
    const double* number = &place.rows.numbers[place.row * samples->size()];
    for (std::vector<double>& sample : *samples) {
      if (!std::isnan(*number)) sample.push_back(*number);
      ++number;
    }
  }
}

Result<NumberSamples> ReadSamples(TrainingInput& input, const Job& job) {
  NumberSamples samples(job.DenseWidth());
  Pass pass(job);
  std::optional<uint64_t> epoch;
  for (size_t left = std::min(NumberFit::kFullSample, kFitNumbers / samples.size()); left > 0;) {
    const PassLimit limit = job.online ? input.Limit(0) : PassLimit{std::min(left, kFitRowsAtOnce)};
    PSCTL_TRY(input.source().Read(limit, &pass));
    if (job.online && pass.size() == 0 && pass.end().period.end < job.online->end) continue;
    if (pass.size() == 0 || epoch.value_or(pass.end().epoch) != pass.end().epoch) break;
    epoch = pass.end().epoch;
    const size_t rows = std::min(left, pass.size());
    AddSamples(pass, rows, &samples);
    left = job.online ? 0 : left - rows;
  }
  return samples;
}

// A default pass has this many rows. Within it their order does not matter, so the sample must
// cover them all: a file may well be sorted by price.
constexpr uint64_t kFitLabelRows = 1'000'000;
constexpr size_t kLeastFitLabels = 100;
constexpr uint64_t kMostOnlineFitRows = 20'000;

struct LabelSamples {
  uint64_t rows = 0;
  std::vector<std::vector<double>> by_head;  // Empty for a head that needs no fit.
};

void AddLabels(const Job& job, const Pass& pass, LabelSamples* samples) {
  samples->rows += pass.size();
  for (size_t head = 0; head < job.heads.size(); ++head) {
    std::vector<double>& sample = samples->by_head[head];
    if (!job.heads[head].NeedsFit()) continue;
    for (size_t i = 0; i < pass.size() && sample.size() < kFitLabelRows; ++i) {
      const Pass::Place place = pass.ByNumber(i);
      const std::optional<double> label = TrainingLabelOf(job, head, place.rows, place.row);
      if (label && ExampleWeight(job, place.rows, place.row) > 0) sample.push_back(*label);
    }
  }
}

bool WantsMoreLabels(const Job& job, const LabelSamples& samples) {
  if (!job.online && samples.rows < kFitLabelRows) return true;
  if (job.online && samples.rows >= kMostOnlineFitRows) return false;
  for (size_t head = 0; head < job.heads.size(); ++head) {
    const std::vector<double>& sample = samples.by_head[head];
    if (!job.heads[head].NeedsFit()) continue;
    if (job.online ? std::ranges::adjacent_find(sample, std::not_equal_to<>()) == sample.end()
                   : sample.size() < kLeastFitLabels) {
      return true;
    }
  }
  return false;
}

Result<LabelSamples> ReadLabels(TrainingInput& input, const Job& job) {
  LabelSamples samples = {0, std::vector<std::vector<double>>(job.heads.size())};
  Pass pass(job);
  std::optional<uint64_t> epoch;
  while (WantsMoreLabels(job, samples)) {
    PSCTL_TRY(input.source().Read(job.online ? input.Limit(0) : PassLimit{kFitRowsAtOnce}, &pass));
    if (epoch.value_or(pass.end().epoch) != pass.end().epoch) break;
    epoch = pass.end().epoch;
    AddLabels(job, pass, &samples);
    if (job.online ? pass.end().period.end >= job.online->end : pass.size() == 0) break;
  }
  return samples;
}

}  // namespace

Status FitLabels(TrainingInput& input, Logger& logger, Job* job) {
  PSCTL_ASSIGN(LabelSamples samples, ReadLabels(input, *job));
  for (size_t i = 0; i < job->heads.size(); ++i) {
    Head& head = job->heads[i];
    std::vector<double>& sample = samples.by_head[i];
    if (!head.NeedsFit()) continue;
    if (sample.empty() && samples.rows > 0) {
      return BadData(
          "{}: none of {} rows has a label for head {}{}{}; check column {} and its name",
          job->data.train.place, samples.rows, Quote(head.name),
          head.given ? ", with its given head positive" : "",
          job->data.weight ? ", and a weight above 0" : "",
          Quote(job->targets[head.target].column));
    }
    if (const auto bound = FindOutlierBound(sample); bound && head.task != Head::Task::kHuber) {
      logger.Warning(
          fmt::format("the few labels of head {} above {:.6g} outweigh all others, and reach "
                      "{:.6g}; if they are "
                      "mistakes, set max_label",
                      Quote(head.name), *bound, std::ranges::max(sample)));
    }
    LabelScale scale = head.task == Head::Task::kHuber ? LabelScale::OfBulk(std::move(sample))
                                                       : LabelScale::OfMoments(sample);
    // The log link multiplies by the center, which labels that are all 0 would make 0.
    if (head.link() == Head::Link::kLog && scale.center <= 0) scale.center = 1;
    head.fit = scale;
  }
  return {};
}

Status FitNumbers(TrainingInput& input, Job* job) {
  PSCTL_ASSIGN(NumberSamples samples, ReadSamples(input, *job));
  size_t first = 0;
  for (DenseFeature& feature : job->dense) {
    const size_t count = feature.NeedsFit() ? feature.width : 0;
    for (size_t i = 0; i < count; ++i) {
      feature.fits.push_back(NumberFit::Of(std::move(samples[first + i]), feature.bins));
    }
    first += feature.width;
  }
  return {};
}

}  // namespace psctl
