#include "tests/support/cluster.h"

#include <unistd.h>

#include <algorithm>

#include "engine/base/text.h"

namespace psctl::test {

std::string OwnHost() {
  const int id = getpid();
  return fmt::format("127.{}.{}.{}", 2 + id / 62'500, id / 250 % 250, 1 + id % 250);
}

Processes::Processes(std::string directory, Options options)
    : directory_(std::move(directory)),
      options_(std::move(options)),
      processes_(options_.servers + options_.trainers) {}

std::string Processes::AddressOf(size_t server) const {
  return fmt::format("{}:{}", options_.hosts.empty() ? OwnHost() : options_.hosts[server],
                     7000 + server);
}

std::string Processes::addresses() const {
  Words all;
  for (size_t server = 0; server < options_.servers; ++server) all.push_back(AddressOf(server));
  return Join(all, ",");
}

void Processes::Start(size_t index, const Words& more, const Words& variables) {
  Kill(index);
  const bool serves = index < options_.servers;
  Words words = Words{std::string("PSCTL_SECRET=") + kSecret, "PSCTL_SERVERS=" + addresses(),
                      fmt::format("PSCTL_TRAINERS={}", options_.trainers)} +
                variables;
  if (!options_.wrappers.empty()) words = words + options_.wrappers[index];
  words = words + Words{Process::Options().program, serves ? "serve" : "train", "job.toml",
                        "--index", std::to_string(serves ? index : index - options_.servers)};
  if (std::find(more.begin(), more.end(), "--output") == more.end()) {
    words = words + Words{"--output", options_.run};
  }
  for (const std::string& setting : options_.settings) words = words + Words{"--set", setting};
  processes_[index] =
      std::make_unique<Process>(directory_, words + more, Process::Options{.program = "env"});
}

void Processes::StartAll() {
  for (size_t index = 0; index < size(); ++index) Start(index);
}

size_t Processes::CountReports() const {
  auto text =
      ReadFile(Disk(), fmt::format("{}/{}/metrics.jsonl", directory_, options_.run), SIZE_MAX);
  return text.ok() ? std::count(text->begin(), text->end(), '\n') : 0;
}

void Processes::AwaitReports(size_t count) {
  Process& first = (*this)[Trainer(0)];
  if (!first.WaitUntil([&] { return CountReports() >= count; }) && CountReports() < count) {
    throw std::runtime_error("trainer 0 has ended early: " + first.Wait().err);
  }
}

std::string Processes::Finish() {
  std::string errors;
  bool failed = false;
  for (size_t index = 0; index < size(); ++index) {
    const Outcome outcome = processes_[index]->Wait();
    errors += fmt::format("process {} exited with {}:\n{}", index, outcome.status, outcome.err);
    failed = failed || outcome.status != 0;
  }
  if (failed) throw std::runtime_error(errors);
  return errors;
}

std::string ClusterTest::TrainOn(const Processes::Options& options) {
  Processes processes(dir_.path(), options);
  processes.StartAll();
  return processes.Finish();
}

std::string ClusterTest::ReportsAsText(const std::string& run) {
  std::string text;
  for (const Fields& report : Reports(run, "train") + Reports(run, "eval")) {
    for (const auto& [name, value] : report.all()) {
      if (name == "seconds") continue;
      const bool number = value.find('.') != std::string::npos && std::isdigit(value[0]) != 0;
      text +=
          fmt::format("{} {}\n", name, number ? fmt::format("{:.6g}", std::stod(value)) : value);
    }
  }
  return text;
}

}  // namespace psctl::test
