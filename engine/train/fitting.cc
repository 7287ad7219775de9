#include "engine/train/fitting.h"

#include <cmath>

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

}  // namespace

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
