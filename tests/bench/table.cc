// Grows a table, saves it and loads it, with vectors and without, and prints the medians: resident
// bytes a key, the longest push, and the speed of its file beside plain writes and reads.
//
//   bench_table FOLDER REPEATS [KEYS]
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>
#include <numeric>

#include "engine/base/clock.h"
#include "engine/base/path.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/checkpoint/table_file.h"

namespace psctl {
namespace {

constexpr size_t kPushKeys = 10'000;  // About those of a batch of 1000 rows.
constexpr size_t kPlainBytes = 1 << 20;

constexpr std::string_view kJob = R"(
data = { label = "label" }
features = [{ columns = ["id"], kind = "sparse" }]
phases = [{}]
[tables.ids]
dim = 8
accessor = { plugin = "ctr" }
optimizer = { plugin = "ctr_adagrad" }
)";

using Figures = std::map<std::string, std::vector<double>>;

double ResidentBytes() {
  malloc_trim(0);
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void DropFromCache(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  PSCTL_CHECK(file >= 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
  close(file);
}

template <typename Work>
Result<double> Seconds(Work work) {
  const SystemClock clock;
  const double started = clock.Now();
  PSCTL_TRY(work());
  return clock.Now() - started;
}

// Returns the seconds of the longest push.
Result<double> Grow(size_t keys, SparseTable* table) {
  std::vector<uint64_t> ids(kPushKeys);
  const std::vector<uint32_t> features(kPushKeys);
  const std::vector<double> inputs(kPushKeys * table->layout().inputs.size(), 1);
  const std::vector<float> gradients(kPushKeys * table->layout().weight_width(), 0.1F);
  double longest = 0;
  for (size_t first = 0; first < keys; first += kPushKeys) {
    std::iota(ids.begin(), ids.end(), first);
    PSCTL_ASSIGN(const double seconds, Seconds([&] {
                   return table->Push({ids, features, inputs, gradients}, MakeStep(1, 1, 0), true);
                 }));
    longest = std::max(longest, seconds);
  }
  return longest;
}

Status WritePlainly(FileSystem& files, const std::string& path, size_t bytes) {
  const std::string block(kPlainBytes, 'x');
  PSCTL_ASSIGN(const auto file, files.OpenOutput(path, FileSystem::Mode::kReplace));
  for (size_t done = 0; done < bytes; done += block.size()) {
    PSCTL_TRY(file->Append(std::string_view(block).substr(0, bytes - done)));
  }
  return file->Sync();
}

Status ReadPlainly(FileSystem& files, const std::string& path) {
  std::string block(kPlainBytes, 0);
  PSCTL_ASSIGN(const auto file, files.OpenInput(path));
  for (size_t read = 1; read > 0;) {
    PSCTL_ASSIGN(read, file->Read(block.data(), block.size()));
  }
  return {};
}

Status Measure(FileSystem& files, const std::string& folder, const TableSpec& spec, size_t keys,
               Figures* figures) {
  const auto note = [figures](const char* name, double value) {
    (*figures)[name].push_back(value);
  };
  const std::string path = JoinPath(folder, TableFileName(spec.name, 0));
  const std::string plain = JoinPath(folder, "plain");
  const double before = ResidentBytes();
  std::optional<SparseTable> table(spec.accessor);
  PSCTL_ASSIGN(const double longest, Grow(keys, &*table));
  note("longest push, ms", 1000 * longest);
  note("resident bytes a key", (ResidentBytes() - before) / static_cast<double>(table->size()));

  proto::StoredTable stored = StoreTable(spec);
  PSCTL_ASSIGN(const double save, Seconds([&]() -> Status {
                 PSCTL_ASSIGN(*stored.add_parts(), SaveTable(files, path, *table));
                 return {};
               }));
  DropFromCache(path);
  const size_t bytes = stored.parts(0).bytes();
  PSCTL_ASSIGN(const double write, Seconds([&] { return WritePlainly(files, plain, bytes); }));
  DropFromCache(plain);
  PSCTL_TRY(files.Remove(plain));
  note("save, MB/s", static_cast<double>(bytes) / 1e6 / save);
  note("save / plain write and sync", write / save);

  table.emplace(spec.accessor);
  PSCTL_ASSIGN(const double read, Seconds([&] { return ReadPlainly(files, path); }));
  DropFromCache(path);
  PSCTL_ASSIGN(const double load,
               Seconds([&] { return LoadTable(files, folder, stored, {}, &*table); }));
  PSCTL_CHECK(table->size() == stored.parts(0).rows());
  note("load, MB/s", static_cast<double>(bytes) / 1e6 / load);
  note("load / plain read", read / load);
  return files.Remove(path);
}

Status Run(const std::string& folder, size_t repeats, size_t keys) {
  const std::unique_ptr<FileSystem> files = NewPosixFileSystem();
  const PluginLoader plugins(*files, PSCTL_BUILD_DIR "/lib/psctl");
  for (const bool vectors : {true, false}) {
    const std::string threshold =
        fmt::format("tables.ids.accessor.embedx_threshold={}", vectors ? 0 : 10);
    PSCTL_ASSIGN(Value document, ParseJobFile(kJob, "job", "/", {threshold}, "/"));
    PSCTL_ASSIGN(const Job job, ReadJob(std::move(document), &plugins));
    Figures figures;
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
      PSCTL_TRY(Measure(*files, folder, job.tables[0], keys, &figures));
    }
    fmt::print("{} keys {} vectors\n", keys, vectors ? "with" : "without");
    for (auto& [name, values] : figures) {
      std::ranges::sort(values);
      fmt::print("  {:30}{:9.2f}  ({:.2f} to {:.2f})\n", name, values[values.size() / 2],
                 values.front(), values.back());
    }
  }
  return {};
}

}  // namespace
}  // namespace psctl

int main(int argc, char** argv) {
  const size_t repeats = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 0;
  const size_t keys = argc > 3 ? std::strtoul(argv[3], nullptr, 10) : 20'000'000;
  if (repeats == 0 || keys == 0) {
    std::fputs("usage: bench_table FOLDER REPEATS [KEYS]\n", stderr);
    return 2;
  }
  const psctl::Status status = psctl::Run(argv[1], repeats, keys);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
