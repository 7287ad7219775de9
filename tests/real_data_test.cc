// Accuracy on real logs, which cannot be shipped. PSCTL_TEST_DATA names a folder with
// criteo/{train,test,unlabelled}.tsv.gz and movielens/{train,test}.csv.gz.
#include <cstdlib>

#include "engine/data/line_reader.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

class RealData : public CommandLineTest {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("PSCTL_TEST_DATA");
    if (folder == nullptr || !Disk().Stat(folder).exists()) {
      GTEST_SKIP() << "set PSCTL_TEST_DATA to the folder of real data to run this test";
    }
    data_ = Must(Disk().RealPath(folder)) + "/";
  }

  // The label is the first column of both sets.
  void ExpectAuc(const std::string& job, const std::string& train, const std::string& test,
                 double least) {
    Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/configs/" + job));
    Train("run", {"data.train=" + data_ + train, "data.eval=" + data_ + test});
    const double reported = Reports("run", "eval").at(0).Number("auc");
    EXPECT_GE(reported, least);
    std::vector<bool> labels;
    for (LineReader lines = Must(LineReader::Open(Disk(), data_ + test)); Must(lines.Next());) {
      if (!lines.line().starts_with("liked")) labels.push_back(lines.line().starts_with('1'));
    }
    EXPECT_NEAR(ExactAuc(Predict(Export("run"), data_ + test), labels), reported, 1e-4);
  }

  std::string data_;
};

TEST_F(RealData, CriteoInTwoPhases) {
  ExpectAuc("criteo-two-phase.toml", "criteo/train.tsv.gz", "criteo/test.tsv.gz", 0.745);
  EXPECT_EQ(CountExamples("run", "join"), 19'800);
  EXPECT_EQ(CountExamples("run", "update"), 19'800);
  EXPECT_EQ(Predict(Export("run"), data_ + "criteo/unlabelled.tsv.gz").size(), 1000U);
}

TEST_F(RealData, MovieLens) {
  ExpectAuc("movielens.toml", "movielens/train.csv.gz", "movielens/test.csv.gz", 0.785);
  EXPECT_EQ(CountExamples("run", "train"), 2 * 90'753);
}

}  // namespace
}  // namespace psctl::test
