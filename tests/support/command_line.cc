#include "tests/support/command_line.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "engine/base/text.h"
#include "tests/support/checkpoint_contents.h"
#include "tests/support/click_log.h"

namespace psctl::test {

std::vector<std::string_view> Lines(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

Process::Process(const std::string& directory, const Words& arguments, const Options& options) {
  const std::string out = streams_ / "out";
  const std::string err = options.terminal != nullptr ? options.terminal : streams_ / "err";
  std::vector<char*> argv = {const_cast<char*>(options.program)};
  for (const std::string& word : arguments) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  id_ = fork();
  PSCTL_CHECK(id_ >= 0);
  if (id_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(open(out.c_str(), O_WRONLY | O_CREAT, 0600), STDOUT_FILENO);
  dup2(open(err.c_str(), O_WRONLY | O_CREAT | O_NOCTTY, 0600), STDERR_FILENO);
  if (options.max_file_bytes) {
    const rlimit limit = {*options.max_file_bytes, *options.max_file_bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  if (chdir(directory.c_str()) == 0 && dup2(open(options.input, O_RDONLY), STDIN_FILENO) >= 0) {
    execvp(argv[0], argv.data());
  }
  _exit(127);
}

Process::Process(const std::string& directory, const Words& arguments)
    : Process(directory, arguments, Options()) {}

Process::~Process() {
  Signal(SIGKILL);
  Reap(0);
}

void Process::Signal(int number) const {
  if (!status_) kill(id_, number);
}

double PeakResidentBytes(pid_t process) {
  const std::string status = Read(fmt::format("/proc/{}/status", process));
  return 1024 * std::stod(status.substr(status.find("VmHWM:") + 6));
}

bool Process::Reap(int flags) {
  int status = 0;
  rusage usage = {};
  if (!status_ && wait4(id_, &status, flags, &usage) == id_) {
    final_peak_ = 1024 * static_cast<double>(usage.ru_maxrss);
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_.has_value();
}

bool Process::WaitUntil(const std::function<bool()>& condition) {
  while (!condition()) {
    if (Reap(WNOHANG)) return false;
    usleep(200);
  }
  return true;
}

Outcome Process::Wait() {
  Reap(0);
  return Peek();
}

Outcome Process::Peek() const {
  const Tree streams = ReadTree(streams_.path());
  const auto text = [&](const char* name) {
    return streams.contains(name) ? streams.at(name) : "";
  };
  return {status_.value_or(-1), text("out"), text("err"), final_peak_};
}

Outcome Shell(const std::string& directory, const std::string& script, const std::string& bin) {
  const Words arguments = {"-e",   "-o", "pipefail", "-c", "PATH=$1:$PATH; shift\n" + script,
                           "bash", bin};
  return Process(directory, arguments, {.program = "/bin/bash"}).Wait();
}

Fields::Fields(const std::string& json) {
  const nlohmann::json flat = nlohmann::json::parse(json).flatten();
  for (const auto& item : flat.items()) {
    std::string path = item.key().substr(1);
    std::replace(path.begin(), path.end(), '/', '.');
    values_[path] =
        item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
  }
}

double ExactAuc(const std::vector<double>& scores, const std::vector<bool>& labels) {
  PSCTL_CHECK(scores.size() == labels.size());
  std::vector<double> negatives;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (!labels[i]) negatives.push_back(scores[i]);
  }
  std::sort(negatives.begin(), negatives.end());
  double pairs = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    const auto [below, above] = std::equal_range(negatives.begin(), negatives.end(), scores[i]);
    if (labels[i]) pairs += (below - negatives.begin()) + 0.5 * (above - below);
  }
  return pairs / negatives.size() / (scores.size() - negatives.size());
}

void CommandLineTest::Prepare(const std::string& job, size_t rows) {
  Write(dir_ / "job.toml", job);
  Write(dir_ / "train.csv", ClickLog(rows, 1));
}

std::string CommandLineTest::Succeed(const Words& arguments) {
  const Outcome outcome = Run(arguments);
  if (outcome.status != 0) {
    throw std::runtime_error(fmt::format("psctl {} exited with {}: {}", Join(arguments, " "),
                                         outcome.status, outcome.err));
  }
  return outcome.out;
}

std::string CommandLineTest::SucceedInShell(const std::string& script, const std::string& bin) {
  const Outcome outcome = Shell(dir_.path(), script, bin);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{}\nexited with {}: {}{}", script, outcome.status, outcome.out, outcome.err));
  }
  return outcome.out;
}

std::string_view WithoutStamp(std::string_view line) {
  constexpr size_t kTimeBytes = 20;
  const bool stamped = line.size() > kTimeBytes && line[10] == 'T' && line[kTimeBytes - 1] == 'Z';
  return stamped ? line.substr(line.find(": ") + 2) : line;
}

void CommandLineTest::ExpectFailure(const Words& arguments, int status, const Words& parts) {
  SCOPED_TRACE("psctl " + Join(arguments, " "));
  const Outcome outcome = Run(arguments);
  EXPECT_EQ(outcome.status, status) << outcome.err;
  std::vector<std::string_view> errors = Lines(outcome.err);
  std::erase_if(errors, [](std::string_view line) {
    line = WithoutStamp(line);
    return line.starts_with("pass ") || line.starts_with("resuming ") ||
           line.starts_with("psctl: warning: ");
  });
  ASSERT_EQ(errors.size(), 1U) << outcome.err;
  EXPECT_TRUE(errors[0].starts_with("psctl: ")) << errors[0];
  for (const std::string& part : parts) EXPECT_THAT(std::string(errors[0]), HasSubstr(part));
}

Words CommandLineTest::TrainCommand(const std::string& run, const Settings& settings) {
  Words words = {"train", "job.toml", "--output", run};
  for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
  return words;
}

std::vector<Fields> CommandLineTest::Reports(const std::string& run, const std::string& event,
                                             const std::string& phase) {
  std::vector<Fields> reports;
  const std::string text = Read(dir_ / run + "/metrics.jsonl");
  for (const std::string_view line : Lines(text)) {
    const Fields report((std::string(line)));
    if (report.Text("event") == event && (phase.empty() || report.Text("phase") == phase)) {
      reports.push_back(report);
    }
  }
  return reports;
}

double CommandLineTest::CountExamples(const std::string& run, const std::string& phase) {
  double examples = 0;
  for (const Fields& report : Reports(run, "train", phase)) examples += report.Number("examples");
  return examples;
}

std::string CommandLineTest::Export(const std::string& run, const Words& more) {
  std::string model = fmt::format("model{}", ++exports_);
  Words words = {"export-model", run, "--to", model};
  words.insert(words.end(), more.begin(), more.end());
  Succeed(words);
  return model;
}

std::vector<double> CommandLineTest::Predict(const std::string& model, const std::string& file) {
  const std::string text = Succeed({"predict", model, file});
  std::vector<double> scores;
  for (const std::string_view line : Lines(text)) scores.push_back(std::stod(std::string(line)));
  return scores;
}

std::vector<double> CommandLineTest::DumpedScores(const std::string& run) {
  const std::string pass = Reports(run, "eval").back().Text("pass");
  const std::string text = Read(dir_ / fmt::format("{}/dumps/eval.pass-{:0>8}.csv", run, pass));
  std::vector<double> scores;
  for (const std::string_view line : Lines(std::string_view(text).substr(text.find('\n') + 1))) {
    scores.push_back(std::stod(std::string(Split(line, ',')[2])));
  }
  return scores;
}

Fields CommandLineTest::Inspect(const std::string& path, const std::string& key) {
  return Fields(key.empty() ? Succeed({"inspect", path, "--json"})
                            : Succeed({"inspect", path, "--json", "--key", key}));
}

Tree CommandLineTest::CheckpointFiles(const std::string& run) {
  return CheckpointContents(dir_ / Inspect(run).Text("checkpoint"));
}

}  // namespace psctl::test
