// The functions that psctl/_library.py calls. The two are shipped together, so they may change
// freely. A function that returns an int returns a Status::Code, and leaves a failure's message in
// PsctlPythonError. A returned text is valid until the thread's next call.
#include <stdexcept>

#include "engine/base/text.h"
#include "engine/inference/embeddings.h"
#include "engine/python/frame_model.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);
// NOLINTEND(readability-identifier-naming)

namespace psctl {

// Replaces the engine's own, which would end the user's whole Python process.
void CheckFailed(const char* file, int line, const char* condition) {
  throw std::logic_error(fmt::format("internal error at {}:{}: {}", file, line, condition));
}

namespace {

thread_local std::string returned_text;

template <typename Call>
int ToCode(Call call) {
  // Scoring limits its thread to one OpenMP thread, and a library such as PyTorch may share that
  // setting.
  const int threads = omp_get_max_threads();
  Status status;
  try {
    status = call();
  } catch (const std::bad_alloc&) {
    status = Failed("out of memory");
  } catch (const std::exception& error) {
    status = Failed("{}", error.what());
  }
  omp_set_num_threads(threads);
  if (!status.ok()) returned_text = status.message();
  return static_cast<int>(status.code());
}

const char* Keep(std::string text) { return (returned_text = std::move(text)).c_str(); }

std::string JsonList(const std::vector<std::string>& texts) {
  std::vector<std::string> items;
  items.reserve(texts.size());
  for (const std::string& text : texts) items.push_back(JsonString(text));
  return "[" + Join(items, ",") + "]";
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* PsctlPythonError() { return returned_text.c_str(); }

// `overrides` ends with a null. `map` is a Placement::Map.
int PsctlPythonLoad(const char* prefix, const char* path, const char* const* overrides, int map,
                    size_t threads, FrameModel** loaded) {
  return ToCode([&]() -> Status {
    std::vector<std::string> assignments;
    for (; *overrides != nullptr; ++overrides) assignments.emplace_back(*overrides);
    auto model = std::make_unique<FrameModel>(prefix);
    PSCTL_TRY(model->Load(path, assignments, static_cast<Placement::Map>(map), threads));
    *loaded = model.release();
    return {};
  });
}

void PsctlPythonFreeModel(const FrameModel* model) { delete model; }

const char* PsctlPythonDirectory(const FrameModel* model) { return model->directory().c_str(); }

int PsctlPythonCheckStillStored(const FrameModel* model) {
  return ToCode([&] { return model->CheckStillStored(); });
}

// Gives a JSON list of three lists of names: the columns, the outputs and the sparse features.
int PsctlPythonNames(const FrameModel* model, const char** json) {
  return ToCode([&] {
    const Job& job = model->model().job();
    std::vector<std::string> features;
    features.reserve(job.slots.size());
    for (const Slot& slot : job.slots) features.push_back(slot.name);
    *json = Keep(fmt::format("[{},{},{}]", JsonList(RowBuilder(job, Purpose::kScoring).columns()),
                             JsonList(OutputNames(job)), JsonList(features)));
    return Status();
  });
}

int PsctlPythonBeginScoring(const FrameModel* model, ArrowArrayStream* stream,
                            FrameScoring** begun) {
  return ToCode([&]() -> Status {
    auto scoring = std::make_unique<FrameScoring>(*model, *stream);
    PSCTL_TRY(scoring->Open());
    *begun = scoring.release();
    return {};
  });
}

// Scores whole batches for as long as they fit in predictions[capacity], and gives the number of
// predictions, which is 0 at the end.
int PsctlPythonScore(FrameScoring* scoring, double* predictions, size_t capacity, size_t* count) {
  return ToCode([&]() -> Status {
    PSCTL_ASSIGN(*count, scoring->Score({predictions, capacity}));
    return {};
  });
}

// Gives "" if there is nothing to warn of.
int PsctlPythonWarning(FrameScoring* scoring, const char** warning) {
  return ToCode([&] {
    *warning = Keep(scoring->TakeWarning().value_or(""));
    return Status();
  });
}

void PsctlPythonEndScoring(const FrameScoring* scoring) { delete scoring; }

int PsctlPythonFindFeature(const FrameModel* model, const char* name, size_t* slot, size_t* dim) {
  return ToCode([&]() -> Status {
    const Job& job = model->model().job();
    PSCTL_ASSIGN(*slot, FindSlot(job, name));
    *dim = job.tables[job.slots[*slot].table].dim;
    return {};
  });
}

int PsctlPythonEmbeddings(const FrameModel* model, size_t slot, const ArrowSchema* type,
                          const ArrowArray* ids, int64_t first, int64_t count, bool* known,
                          float* weights, float* vectors) {
  return ToCode([&] {
    return model->FindEmbeddings(slot, *type, *ids, first, count, known, weights, vectors);
  });
}
}
#pragma GCC visibility pop

}  // namespace psctl
