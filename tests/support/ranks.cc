#include "tests/support/ranks.h"

#include <sstream>

#include "engine/base/text.h"

namespace psctl::test {

Words RankTest::OnRanks(size_t ranks, const std::string& run, const Settings& settings,
                        const std::string& psctl) {
  return Words{"-np", std::to_string(ranks), psctl} +
         TrainCommand(run, Settings{"train.mode=collective", "train.workers=1"} + settings);
}

std::unique_ptr<Process> RankTest::StartMpirun(const Words& arguments) {
  const std::vector<std::string_view> start = psctl::Split(Trim(kMpirun), ' ');
  return std::make_unique<Process>(dir_.path(), Words(start.begin() + 1, start.end()) + arguments,
                                   Process::Options{.program = "mpirun"});
}

std::string RankTest::TrainOnRanks(size_t ranks, const std::string& run, const Settings& settings,
                                   const std::string& psctl) {
  const Outcome outcome = Mpirun(OnRanks(ranks, run, settings, psctl));
  if (outcome.status != 0) throw std::runtime_error(run + ": " + outcome.err);
  return outcome.err;
}

void RankTest::ExpectSameModel(const std::string& run, const std::string& other,
                               const Words& phases, double tolerance) {
  for (const std::string& phase : phases) {
    const Words options = {"--format", "text", "--phase", phase};
    const Tree expected = ReadTree(dir_ / Export(other, options));
    for (const auto& [name, text] : ReadTree(dir_ / Export(run, options))) {
      if (name == "model.json") continue;
      std::istringstream own(text);
      std::istringstream theirs(expected.at(name));
      for (std::string a, b; !(own >> a).fail() + !(theirs >> b).fail() > 0;) {
        ASSERT_TRUE(own && theirs) << name << " of " << run << " has another length";
        if (a == b) continue;
        ASSERT_NEAR(std::stold(a), std::stold(b), tolerance) << name << " of " << run;
      }
    }
  }
}

void RankTest::ExpectOneRanksModel(const Settings& settings, const Words& phases) {
  const auto train = [&](size_t ranks, const std::string& placement, const std::string& splits) {
    Settings all = settings + Settings{fmt::format("train.batch_size={}", 144 / ranks),
                                       "tables.ids.placement=" + placement};
    for (const std::string& phase : phases) {
      all.push_back(fmt::format("phases.{}.model.hidden=[45, 7]", phase));
      all.push_back(fmt::format("phases.{}.model.split=[{}]", phase, splits));
    }
    std::string run = fmt::format("{} {} {}", ranks, placement, splits);
    TrainOnRanks(ranks, run, all);
    return run;
  };
  const std::string one = train(1, "split", "");
  for (size_t ranks = 1; ranks <= 4; ++ranks) {
    const bool odd = ranks % 2 != 0;
    for (const std::string& run : {train(ranks, "replicated", odd ? "" : "'rows', 'columns'"),
                                   train(ranks, "split", odd ? "'columns', 'rows'" : "")}) {
      ExpectSameModel(run, one, phases);
      for (const std::string& phase : phases) {
        EXPECT_EQ(CountExamples(run, phase), CountExamples(one, phase));
        EXPECT_NEAR(Reports(run, "train", phase).back().Number("logloss"),
                    Reports(one, "train", phase).back().Number("logloss"), 1e-5);
      }
    }
  }
}

pid_t RankTest::FindRank(const Process& mpirun, size_t rank) {
  const std::string mark = fmt::format("{0}OMPI_COMM_WORLD_RANK={1}{0}", '\0', rank);
  std::istringstream children(Shell("/", fmt::format("pgrep -P {}", mpirun.id())).out);
  for (pid_t child = 0; children >> child;) {
    if (Read(fmt::format("/proc/{}/environ", child)).find(mark) != kNowhere) return child;
  }
  throw std::runtime_error("no such rank");
}

}  // namespace psctl::test
