#include "engine/inference/score_files.h"

#include <atomic>

#include "engine/formats/block_reader.h"
#include "engine/formats/file_list.h"

namespace psctl {
namespace {

static_assert(RowBlock::kRows == Scorer::kBatchRows);

// Scores one file after another.
class FileScoring {
 public:
  using Visitor = std::function<Status(const Rows&, std::span<const double>)>;

  FileScoring(const ReaderEnv& env, const Model& model, Purpose purpose, size_t threads)
      : env_(env),
        logger_(env.logger),
        builder_(model.job(), purpose),
        threads_(threads),
        scorers_(model, env.files, threads) {
    if (logger_ != nullptr) env_.logger = &log_;
    // When one thread fails, another may be waiting for a pipe that has nothing more for now.
    env_.cancels_reads = threads > 1;
    env_.cancelled = [this, outer = env.cancelled] { return failed_ || (outer && outer()); };
  }

  Status Score(const std::string& path, const Visitor& visit) {
    PSCTL_ASSIGN(const auto reader, RowReader::Open(env_, path, builder_));
    BlockReader blocks(*reader, builder_.job(), {.threads = threads_, .log = &log_});
    outcomes_.resize(blocks.slots());
    const auto score = [this](BlockReader::Task task, RowBlock& block) {
      Outcome& outcome = outcomes_[task.slot];
      auto scores = scorers_.Score(task.thread, block.rows, block.place);
      outcome.status = scores.status();
      if (scores.ok()) outcome.predictions.assign(scores->begin(), scores->end());
    };
    return blocks.Read(score, [&](BlockReader::Task task, RowBlock& block) {
      Status status = HandOut(block, outcomes_[task.slot], visit);
      failed_ = !status.ok();
      return status;
    });
  }

  IdCounts TakeIdCounts() { return scorers_.TakeIdCounts(); }

 private:
  struct Outcome {
    Status status;
    std::vector<double> predictions;
  };

  Status HandOut(const RowBlock& block, const Outcome& outcome, const Visitor& visit) const {
    for (const RowBlock::Event& event : block.events) {
      PSCTL_TRY(event.failure);
      event.line.WriteTo(*logger_);
    }
    PSCTL_TRY(outcome.status);
    return visit(block.rows, outcome.predictions);
  }

  ReaderEnv env_;
  Logger* const logger_;
  HeldLog log_;
  const RowBuilder builder_;
  const size_t threads_;
  ThreadScorers scorers_;
  std::vector<Outcome> outcomes_;  // For each slot.
  std::atomic<bool> failed_ = false;
};

}  // namespace

Result<std::span<const double>> ThreadScorers::Score(size_t thread, Rows& batch,
                                                     const std::string& place) {
  std::unique_ptr<Scorer>& scorer = scorers_[thread];
  if (scorer == nullptr) scorer = model_.NewScorer();
  model_.NoticeChangedFiles(files_);
  std::swap(scorer->batch(), batch);
  auto scored = model_.Score(*scorer);
  std::swap(scorer->batch(), batch);
  if (scored.ok()) return scored->predictions;
  const Status::Code code = scored.status().code();
  if (code == Status::Code::kCorruption || code == Status::Code::kIoError) return scored.status();
  return scored.status().At(place + ", or a row shortly before");
}

IdCounts ThreadScorers::TakeIdCounts() {
  IdCounts counts;
  for (const auto& scorer : scorers_) {
    if (scorer != nullptr) AddIdCounts(scorer->TakeIdCounts(), &counts);
  }
  return counts;
}

Status ScoreFiles(const ReaderEnv& env, const Model& model,
                  const std::vector<std::string>& patterns, Purpose purpose,
                  const std::function<Status(const Rows&, std::span<const double>)>& visit,
                  size_t threads) {
  PSCTL_ASSIGN(const std::vector<DataFile> inputs, ListFiles(env.files, patterns));
  FileScoring scoring(env, model, purpose, threads);
  for (const DataFile& input : inputs) PSCTL_TRY(scoring.Score(input.path, visit));
  if (env.logger == nullptr) return {};
  const IdCounts ids = scoring.TakeIdCounts();
  const std::string shares = DescribeUnknownIds(model.job(), ids);
  if (!shares.empty()) env.logger->Info(shares);
  const auto warning = WarnOfUnknownIds(model.job(), ids, model.UnknownIdsInTraining());
  if (warning) env.logger->Warning(*warning);
  return {};
}

}  // namespace psctl
