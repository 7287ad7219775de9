#include "engine/train/plan.h"

#include <algorithm>
#include <set>

#include "engine/base/text.h"
#include "engine/device/multiply.h"
#include "engine/model/net_graph.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

Result<double> CountNetBytes(const Job& job, const std::vector<NetShape>& shapes,
                             uint64_t memory_bytes) {
  const auto workers = static_cast<double>(job.train.workers);
  double bytes = 0;
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    const auto state = static_cast<double>(job.phases[phase].optimizer->StateWidth(kBlockWeights));
    // On the servers: the weights, their state, and a frame in each direction for each worker.
    const double copies = 1 + state / kBlockWeights + 2 * workers;
    const Graph share = TrainingGraph(job, phase, {0, job.cluster.trainers});
    bytes += workers * share.WorkerBytes(job.train.batch_size) +
             copies * sizeof(float) * static_cast<double>(share.shape.weight_count);
    // Rank 0 generates the whole net's initial values, and sends them to the other ranks.
    if (share.shape.HasSplitLayers()) {
      bytes += 2 * sizeof(float) * static_cast<double>(shapes[phase].weight_count);
    }
    if (bytes <= static_cast<double>(memory_bytes)) continue;
    return InvalidArgument(
        "{}: with train.workers = {} and train.batch_size = {}, the nets need {:.0f} bytes ({}), "
        "but this process may use {}",
        job.phases[phase].model.place, job.train.workers, job.train.batch_size, bytes,
        HumanBytes(bytes), HumanBytes(static_cast<double>(memory_bytes)));
  }
  return bytes;
}

Result<std::vector<DataFile>> ListInputs(FileSystem& files, const DataSpec& data,
                                         const FileList& list) {
  // A run that resumes reads its files again.
  auto inputs = ListRereadableFiles(files, list.patterns, data);
  PSCTL_TRY(inputs.status().At(list.place));
  return inputs;
}

Status CheckOrderOfPhases(const Job& job) {
  for (size_t table = 0; table < job.tables.size(); ++table) {
    const Phase* counter = nullptr;
    for (const Phase& phase : job.phases) {
      if (counter != nullptr && phase.counts && job.tables[table].count_columns > 0) {
        return job.RefuseLabelLeak(fmt::format(
            "{}: phase \"{}\" comes after \"{}\", which counts the rows in table \"{}\"",
            job.resolved.Find("phases")->origin.place, phase.name, counter->name,
            job.tables[table].name));
      }
      if (phase.pushes[table] == Phase::Push::kGradientsAndCounts) counter = &phase;
    }
  }
  return {};
}

Status CheckRepeats(FileSystem& files, const Job& job, Plan* plan) {
  const auto identity = [&files](const DataFile& file) {
    auto real = files.RealPath(file.path);
    return real.ok() ? *real : file.path;
  };
  std::set<std::string> seen;
  const auto twice = [&](const DataFile& file) { return !seen.insert(identity(file)).second; };
  const auto trained = [&](const DataFile& file) { return seen.contains(identity(file)); };
  const DataFile* repeated = nullptr;
  for (const DataFile& file : plan->train) repeated = twice(file) ? &file : repeated;
  if (repeated != nullptr) {
    const std::string cause = repeated->path + " is in data.train twice";
    PSCTL_TRY(job.RefuseLabelLeak(cause));
    plan->warnings.push_back(cause);
  }
  const auto shared = std::find_if(plan->eval.begin(), plan->eval.end(), trained);
  if (shared != plan->eval.end()) {
    plan->warnings.push_back(shared->path +
                             " is in both data.train and data.eval, which flatters the evaluation");
  }
  return {};
}

// Reads the header and the first row.
Status CheckStart(const ReaderEnv& env, const RowBuilder& builder, const DataFile& input) {
  PSCTL_ASSIGN(auto reader, RowReader::Open(env, input.path, builder));
  Rows rows(builder.job());
  Status status = reader->Next(&rows).status();
  const bool skipped =
      status.code() == Status::Code::kBadRow && builder.job().data.max_bad_rows > 0;
  return skipped ? Status() : status;
}

}  // namespace

Result<Plan> Plan::Of(ReaderEnv env, const Job& job, uint64_t memory_bytes) {
  PSCTL_TRY(job.CheckTrains());
  PSCTL_TRY(CheckOrderOfPhases(job));
  if (job.train.device == TrainSpec::Device::kCpu && job.train.precision == Precision::kBf16 &&
      !HostHasBf16()) {
    return Failed("{}: this processor has no bf16 instructions (avx512_bf16); use \"fp32\"",
                  job.train.precision_place);
  }
  Plan plan;
  PSCTL_ASSIGN(plan.shapes, NetShapes(job));
  PSCTL_ASSIGN(plan.net_bytes, CountNetBytes(job, plan.shapes, memory_bytes));
  if (job.data.train.patterns.empty()) {
    return InvalidArgument("{}: name the files to train on, here or with --set data.train=FILE",
                           job.data.train.place);
  }
  if (!job.online) {
    PSCTL_ASSIGN(plan.train, ListInputs(env.files, job.data, job.data.train));
  } else {
    const std::string& root = job.data.train.patterns[0];
    PSCTL_ASSIGN(const bool present, IsDirectory(env.files, root));
    if (!present) {
      return InvalidArgument("{}: {} is not a directory, which [online] needs to find days in",
                             job.data.train.place, root);
    }
  }
  PSCTL_ASSIGN(plan.eval, ListInputs(env.files, job.data, job.data.eval));
  plan.warnings = job.warnings;
  PSCTL_TRY(CheckRepeats(env.files, job, &plan));
  env.logger = nullptr;  // Avoid duplicate warnings: the files will be read again.
  const RowBuilder builder(job, Purpose::kProfiling);
  if (!job.online) PSCTL_TRY(CheckStart(env, builder, plan.train[0]));
  for (const DataFile& input : plan.eval) PSCTL_TRY(CheckStart(env, builder, input));
  if (job.data.validation) {
    PSCTL_ASSIGN(plan.holdout, Holdout::Of(env, job, plan.train));
  }
  return plan;
}

}  // namespace psctl
