#include "tests/support/jobs.h"

#include "engine/formats/row_reader.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

constexpr const char* kCommon = R"([data]
label = "clicked"
train = ["train.csv"]

[[features]]
columns = ["price", "position"]
kind = "dense"
transform = "log1p"

[[features]]
columns = ["user", "ad", "site"]
kind = "sparse"

[[features]]
columns = ["tags"]
kind = "sparse"
separator = "|"
pooling = "mean"

[tables.ids]
dim = 4

[train]
mode = "sync"
workers = 2
batch_size = 32
pass_rows = 500
)";

PluginChoice Choose(const std::string& name, PluginKind kind, const PluginSettings& settings) {
  PluginChoice choice(Must(Plugins().Load(name, kind)));
  size_t used = 0;
  for (size_t i = 0; i < choice.numbers.size(); ++i) {
    const auto found = settings.find(choice.plugin->settings()[i].name);
    if (found == settings.end()) continue;
    choice.numbers[i] = found->second;
    ++used;
  }
  PSCTL_CHECK(used == settings.size());
  return choice;
}

}  // namespace

std::string OnePhaseJob() {
  return std::string(kCommon) + R"(
[[phases]]
name = "train"
model = { type = "dnn", hidden = [48, 8] }
)";
}

std::string TwoPhaseJob() {
  return std::string(kCommon) + R"(
[[phases]]
name = "join"
trains = ["dense"]
counts = true
data_norm = true
model = { type = "dnn", hidden = [48, 8] }

[[phases]]
name = "update"
model = { type = "dnn", hidden = [16] }
)";
}

Settings SequenceFor(const std::string& type, size_t feature) {
  if (type != "din" && type != "bst") return {};
  return {fmt::format("features.{}.kind=sequence", feature)};
}

std::string EveryBlock() {
  const std::string text = Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_block.toml");
  return text.substr(text.find("= [") + 2);
}

const PluginLoader& Plugins() {
  static const PluginLoader kLoader(Disk(), PSCTL_BUILD_DIR "/lib/psctl");
  return kLoader;
}

std::string TestPlugin(const std::string& name) {
  return PSCTL_BUILD_DIR "/tests/plugins/" + name + ".so";
}

Result<Job> ParseJob(const std::string& text, const Settings& settings) {
  PSCTL_ASSIGN(Value document, ParseJobFile(text, "job.toml", "/", settings, "/here"));
  return ReadJob(std::move(document), &Plugins());
}

std::shared_ptr<const Optimizer> MakeOptimizer(const std::string& name,
                                               const PluginSettings& settings) {
  return Must(Optimizer::Create(Choose(name, PluginKind::kOptimizer, settings)));
}

std::shared_ptr<const Accessor> MakeAccessor(const std::string& name, size_t dim,
                                             const PluginSettings& settings,
                                             const std::string& optimizer) {
  return Must(Accessor::Create(Choose(name, PluginKind::kAccessor, settings), dim,
                               MakeOptimizer(optimizer), MakeOptimizer(optimizer)));
}

Result<Rows> ParseRows(const Job& job, const std::string& text, bool labelled) {
  MemoryFileSystem files;
  Write("/rows.csv", text, files);
  const RowBuilder builder(job, labelled ? Purpose::kTraining : Purpose::kScoring);
  PSCTL_ASSIGN(auto reader, RowReader::Open({files}, "/rows.csv", builder));
  Rows rows(job);
  for (bool more = true; more;) {
    PSCTL_ASSIGN(more, reader->Next(&rows));
  }
  return rows;
}

}  // namespace psctl::test
