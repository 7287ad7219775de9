// Copying versions to publish.to. tests/s3 does so with an object store.
#include "engine/saved_model/destination.h"

#include <filesystem>

#include "engine/base/path.h"
#include "tests/support/click_log.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

class PublishTo : public OnlineTest {
 protected:
  void SetUp() override {
    PrepareLogs(OnePhaseJob(), 11, 40);
    Write(dir_ / "train.csv", ClickLog(5, 99));
  }

  // The bases are 1, 4 and 8.
  static Words TrainingTo(const std::string& run, int passes, const Settings& more = {}) {
    return TrainCommand(
        run, Settings{fmt::format("train.max_passes={}", passes), "publish.to=to/exports"} + more);
  }

  static Words Replacing(Words command) {
    command.emplace_back("--replace-published");
    return command;
  }
};

TEST_F(PublishTo, GetsEveryVersionAndIsPrunedLikeTheRun) {
  Train("run", {"train.max_passes=3"});
  EXPECT_THAT(Run(TrainingTo("run", 3)).err, HasSubstr("to/exports/00000003-delta"));
  EXPECT_TRUE(ReadTree(dir_ / "to/exports") == ReadTree(dir_ / "run/exports"));

  Write(dir_ / "to/exports/canary.pin", "2");
  Succeed(TrainingTo("run", 10, {"publish.keep=2"}));
  EXPECT_EQ(Versions("run"), "8b 9d 10d");
  EXPECT_EQ(Versions("to"), "1b 2d 8b 9d 10d");
  EXPECT_EQ(Predict("to/exports"), Predict("run/exports"));

  std::filesystem::remove_all(dir_ / "to");
  Succeed(TrainingTo("run", 10));
  EXPECT_EQ(Versions("to"), "8b 9d 10d");
}

TEST_F(PublishTo, AnotherRunsFolderIsTakenOverOnlyOnRequest) {
  Succeed(TrainingTo("first", 3));
  const Tree published = ReadTree(dir_ / "to");
  ExpectFailure(TrainingTo("second", 2, {"seed=2"}), 2, {"00000003-delta", "--replace-published"});
  Train("trained", {"seed=3", "train.max_passes=2"});
  const Outcome refused = Run(TrainingTo("trained", 3, {"seed=3"}));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("is not a version of this run"));
  EXPECT_TRUE(ReadTree(dir_ / "to") == published);

  Succeed(Replacing(TrainingTo("second", 2, {"seed=2"})));
  EXPECT_EQ(Versions("to"), "1b 2d 3d 4b 5d");
  EXPECT_EQ(Predict("to/exports"), Predict("second/exports"));
  Succeed(Replacing(TrainingTo("trained", 3, {"seed=3"})));
  Succeed(TrainingTo("trained", 5, {"seed=3"}));
  EXPECT_EQ(Versions("to"), "1b 2d 3d 4b 5d 6b 7d");
  EXPECT_EQ(Predict("to/exports"), Predict("trained/exports"));
  EXPECT_EQ(Run(TrainingTo("first", 11)).status, 2);
  EXPECT_EQ(Versions("to"), "1b 2d 3d 4b 5d 6b 7d");
}

TEST_F(PublishTo, RefusesAModelOrAPartOfARun) {
  Succeed(TrainingTo("run", 1));
  for (const std::string& to :
       {Export("run"), std::string("run"), std::string("run/exports"), std::string("train.csv")}) {
    ExpectFailure(TrainingTo("new", 1, {"publish.to=" + to}), 2, {"choose another folder"});
  }
  ExpectFailure(TrainingTo("new", 1, {"publish.to=gs://bucket"}), 2, {"publish.to", "s3://"});
}

TEST_F(PublishTo, WhatTheNewestVersionNeedsIsCopiedAgainIfItIsLost) {
  Succeed(TrainingTo("run", 6));
  const Tree whole = ReadTree(dir_ / "to");
  for (const std::string lost :
       {"00000004-base", "00000004-base/table-ids.0", "00000005-delta", "00000006-delta/MODEL"}) {
    ASSERT_GT(std::filesystem::remove_all(dir_ / ("to/exports/" + lost)), 0);
    Succeed(TrainingTo("run", 6));
    EXPECT_TRUE(ReadTree(dir_ / "to") == whole) << lost;
  }
}

TEST_F(PublishTo, ARewindDoesNotCopyTheVersionsThatItRejects) {
  Succeed(TrainingTo("run", 7));
  for (const std::string name : {"00000005-delta", "00000006-delta", "00000007-delta"}) {
    std::filesystem::remove_all(dir_ / ("to/exports/" + name));
  }
  EXPECT_THAT(Succeed({"rewind", "run", "--to", "5"}), HasSubstr("to/exports/00000008-base"));
  EXPECT_EQ(Versions("to"), "1b 2d 3d 4b 5d 8b");
  EXPECT_EQ(Predict("to/exports"), Predict("run/exports"));
}

TEST_F(PublishTo, AFinishedRunThatTakesOverSaysHowToPublishABase) {
  Succeed(TrainingTo("first", 2));
  Train("second", {"seed=2", "train.max_passes=3"});
  EXPECT_THAT(Run(Replacing(TrainingTo("second", 3, {"seed=2"}))).err,
              HasSubstr("psctl rewind second --to 3"));
  EXPECT_EQ(Versions("to"), "1b 2d");
  Succeed({"rewind", "second", "--to", "3"});
  Succeed(TrainingTo("second", 3, {"seed=2"}));
  EXPECT_EQ(Predict("to/exports"), Predict("second/exports"));
}

TEST_F(PublishTo, APowerCutAtAnyPointShowsOnlyWholeVersions) {
  Train("run", {"train.max_passes=5"});
  const Tree exports = ReadTree(dir_ / "run/exports");
  Random random(18);
  for (size_t changes = 0;; ++changes) {
    MemoryFileSystem files;
    for (const auto& [name, contents] : exports) Write("/run/exports/" + name, contents, files);
    Destination destination(files, "/run", "/to");
    const auto copy_and_prune = [&destination]() -> Status {
      PSCTL_TRY(destination.CopyNewVersions([](VersionName) {}).status());
      return destination.Prune(1);
    };
    files.FailAfter(changes);
    const bool finished = copy_and_prune().ok();
    files.CutPower(&random);
    for (const auto& [name, contents] : exports) Write("/run/exports/" + name, contents, files);
    for (const VersionName name : Must(ListVersions(files, "/to"))) {
      const Chain chain = Must(Chain::Open(files, destination.PathOf(name)));
      for (const StoredModel& model : chain.models) {
        ASSERT_OK(model.Verify(files)) << "after " << changes << " changes";
      }
    }
    ASSERT_OK(copy_and_prune());
    ASSERT_EQ(Must(files.List("/to")), (Words{"00000004-base", "00000005-delta"})) << changes;
    if (!finished) continue;
    EXPECT_GT(changes, 50);
    break;
  }
}

}  // namespace
}  // namespace psctl::test
