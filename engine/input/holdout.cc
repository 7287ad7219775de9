#include "engine/input/holdout.h"

#include <cmath>
#include <numeric>

#include "engine/base/random.h"

namespace psctl {
namespace {

Result<uint64_t> CountRows(ReaderEnv env, const RowBuilder& builder, const std::string& path) {
  env.logger = nullptr;
  PSCTL_ASSIGN(const auto reader, RowReader::Open(env, path, builder));
  // The filter skips every row until cancellation, so Next returns only at the end of the file or
  // when cancelled.
  reader->Select([&env](uint64_t /*row*/) { return env.cancelled && env.cancelled(); });
  Rows none(builder.job());
  PSCTL_ASSIGN(const bool stopped, reader->Next(&none));
  if (stopped) return Stopped("stopped");
  return reader->mark().rows;
}

}  // namespace

Result<Holdout> Holdout::Of(const ReaderEnv& env, const Job& job,
                            const std::vector<DataFile>& files) {
  Holdout holdout;
  holdout.spec_ = job.data.validation.value_or(DataSpec::Validation());
  holdout.seed_ = job.seed;
  if (!holdout.spec_.from_end) return holdout;
  const RowBuilder builder(job, Purpose::kProfiling);
  std::vector<uint64_t> counts(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    PSCTL_ASSIGN(counts[i], CountRows(env, builder, files[i].path));
  }
  const uint64_t total = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  holdout.first_row_ = total - std::llround(holdout.spec_.share * static_cast<double>(total));
  holdout.rows_before_ = holdout.first_row_;
  while (holdout.first_file_ + 1 < files.size() &&
         holdout.first_row_ >= counts[holdout.first_file_]) {
    holdout.first_row_ -= counts[holdout.first_file_++];
  }
  return holdout;
}

bool Holdout::Holds(size_t file, uint64_t row) const {
  if (spec_.from_end) return std::pair(file, row) >= std::pair(first_file_, first_row_);
  constexpr uint64_t kStream = 0x686f6c646f7574;  // A random stream that nothing else uses.
  return Random(seed_, kStream + file, row).Uniform() < spec_.share;
}

RowFilter Holdout::TrainingRows() const {
  return [*this](size_t file, uint64_t row) { return !Holds(file, row); };
}

RowFilter Holdout::HeldOutRows() const {
  return [*this](size_t file, uint64_t row) { return Holds(first_file_ + file, row); };
}

}  // namespace psctl
