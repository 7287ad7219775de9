// Pruning and replacing models beside their readers, and on file systems that fail.
#include <filesystem>

#include "engine/base/path.h"
#include "engine/export/exporter.h"
#include "engine/export/inspect.h"
#include "engine/saved_model/staging.h"
#include "engine/serving/model_follower.h"
#include "tests/support/click_log.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/quiet_logger.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

// The real disk, with a function that runs before each operation and may fail it.
class InterceptedDisk final : public FileSystem {
 public:
  using Hook = std::function<Status(std::string_view operation, const std::string& path)>;

  explicit InterceptedDisk(Hook hook) : hook_(std::move(hook)) {}

  Result<std::unique_ptr<InputFile>> OpenInput(const std::string& path) override {
    PSCTL_TRY(hook_("open", path));
    return Disk().OpenInput(path);
  }
  Result<std::unique_ptr<InputFile>> OpenStandardInput() override {
    return Disk().OpenStandardInput();
  }
  Result<std::unique_ptr<InputFile>> OpenCommand(const std::vector<std::string>& arguments,
                                                 const std::string& directory,
                                                 std::function<bool()> cancelled) override {
    return Disk().OpenCommand(arguments, directory, std::move(cancelled));
  }
  Result<std::unique_ptr<OutputFile>> OpenOutput(const std::string& path, Mode mode) override {
    PSCTL_TRY(hook_("create", path));
    return Disk().OpenOutput(path, mode);
  }
  Result<FileInfo> Stat(const std::string& path) override {
    PSCTL_TRY(hook_("stat", path));
    return Disk().Stat(path);
  }
  Result<std::vector<std::string>> List(const std::string& directory) override {
    PSCTL_TRY(hook_("list", directory));
    return Disk().List(directory);
  }
  Result<std::string> RealPath(const std::string& path) override {
    PSCTL_TRY(hook_("resolve", path));
    return Disk().RealPath(path);
  }
  Status MakeDirectory(const std::string& path) override { return Disk().MakeDirectory(path); }
  Status Remove(const std::string& path) override {
    PSCTL_TRY(hook_("remove", path));
    return Disk().Remove(path);
  }
  Status Rename(const std::string& from, const std::string& to) override {
    PSCTL_TRY(hook_("rename", from));
    return Disk().Rename(from, to);
  }
  Status Link(const std::string& from, const std::string& to) override {
    PSCTL_TRY(hook_("link", from));
    return Disk().Link(from, to);
  }
  Result<std::unique_ptr<ScratchFile>> OpenScratch(const std::string& directory) override {
    return Disk().OpenScratch(directory);
  }
  Status SyncDirectory(const std::string& path) override { return Disk().SyncDirectory(path); }
  Result<std::unique_ptr<LockedFile>> Lock(const std::string& path) override {
    return Disk().Lock(path);
  }

 private:
  const Hook hook_;
};

// Its time passes only while it sleeps.
class SleepingClock final : public Clock {
 public:
  double Now() const override { return now_; }
  double UnixTime() const override { return now_; }
  void Sleep(double seconds) const override { now_ = now_ + seconds; }

 private:
  mutable std::atomic<double> now_ = 0;
};

struct FollowerUnderTest {
  FollowerUnderTest(FileSystem& files, const ModelFollower::Options& options)
      : leases(files, clock, "test"),
        follower(files, clock, logger, options, stats, leases,
                 [this](const std::shared_ptr<const Model>& model) {
                   installed.push_back(model->version()->name);
                 }) {}

  void PollAfter(double seconds) {
    clock.Sleep(seconds);
    follower.Poll();
  }

  SleepingClock clock;
  QuietLogger logger;
  ModelFollower::Stats stats;
  Leases leases;
  ModelFollower follower;
  Words installed;
};

class Retention : public OnlineTest {
 protected:
  void SetUp() override {
    PrepareLogs(OnePhaseJob(), 13, 40);
    Write(dir_ / "train.csv", ClickLog(5, 99));
  }

  // The bases are 1, 4, 8 and 12.
  void TrainTo(int passes, int keep) {
    Train("run",
          {fmt::format("train.max_passes={}", passes), fmt::format("publish.keep={}", keep)});
  }

  Words Entries() { return Must(Disk().List(dir_ / "run/exports")); }

  void Copy(const std::string& from, const std::string& to) {
    std::filesystem::copy(dir_ / from, dir_ / to, std::filesystem::copy_options::recursive);
  }

  // Runs each reader of `path` again and again, with `change` before each of its operations in
  // turn. `restore` undoes that.
  void ExpectReadersOutlive(const std::string& path, const std::function<void()>& change,
                            const std::function<void()>& restore) {
    using Reader = std::function<Status(FileSystem&)>;
    const auto inspect = [&](FileSystem& files) {
      InspectOptions options;
      options.path = dir_ / path;
      return psctl::Inspect(files, options).status();
    };
    for (const Reader& read : std::vector<Reader>{
             [&](FileSystem& files) { return Model::Load(files, dir_ / path).status(); }, inspect,
             [&](FileSystem& files) {
               return ExportModel(files, Plugins(), {{dir_ / path}, dir_ / "copy"}).status();
             }}) {
      for (int moment = 0, count = 1; moment < count; ++moment) {
        count = 0;
        InterceptedDisk files([&](std::string_view /*operation*/, const std::string& file) {
          if (file.starts_with(dir_ / path) && count++ == moment) change();
          return Status();
        });
        ASSERT_OK(read(files)) << moment;
        restore();
      }
    }
  }
};

TEST_F(Retention, KeepsAPinnedVersionWhileItsServerIsDown) {
  TrainTo(6, 9);
  const std::string body = RowsAsJson(ClickLog(5, 99));
  const std::vector<double> second = Predict(VersionPath("run", 2));
  const std::vector<double> fifth = Predict(VersionPath("run", 5));
  Write(dir_ / "pin", "5\n");
  for (const int passes : {8, 9}) {
    {
      const ModelServer fixed(dir_.path(), "run", {"--pin", "2"}, 8001);
      const ModelServer by_file(dir_.path(), "run/exports", {"--pin-file", "pin"}, 8002);
      const ModelServer lone(dir_.path(), VersionPath("run", 3), {}, 8003);
      EXPECT_EQ(fixed.Post("/predict", body).Scores(), second);
      EXPECT_EQ(by_file.Post("/predict", body).Scores(), fifth);
      EXPECT_EQ(lone.Post("/predict", body).Version(), "3");
      EXPECT_EQ(fixed.Metric("psctl_serving_pin_unprotected"), 0);
    }
    TrainTo(passes, 1);
  }
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 8b 9d");

  // One server is unpinned as it runs, one restarts without its pin, and one never comes back.
  ModelServer by_file(dir_.path(), "run/exports", {"--pin-file", "pin"}, 8002);
  std::filesystem::remove(dir_ / "pin");
  by_file.AwaitVersion("9");
  const ModelServer unpinned(dir_.path(), "run", {}, 8003);
  TrainTo(10, 1);
  EXPECT_EQ(Versions("run"), "1b 2d 8b 9d 10d");
  for (const std::string& name : Entries()) {
    if (!name.ends_with(".lease")) continue;
    const std::string path = dir_ / ("run/exports/" + name);
    std::filesystem::last_write_time(
        path, std::filesystem::last_write_time(path) - std::chrono::days(kLeaseDays + 1));
  }
  TrainTo(12, 1);
  EXPECT_EQ(Entries(), Words{"00000012-base"});
}

TEST_F(Retention, APinFileAmongTheVersionsProtectsAServerThatCannotWrite) {
  TrainTo(3, 9);
  InterceptedDisk read_only([](std::string_view operation, const std::string& path) {
    return operation == "create" ? IoError("{}: Read-only file system", path) : Status();
  });
  FollowerUnderTest server(read_only, {dir_ / "run", 2});
  ASSERT_OK(server.follower.Start());
  EXPECT_EQ(server.installed, Words{"2"});
  EXPECT_TRUE(server.stats.pin_unprotected);
  Write(dir_ / "run/exports/live.pin", "2\n");
  Write(dir_ / "run/exports/stray.pin", "no number");
  server.PollAfter(2);
  EXPECT_FALSE(server.stats.pin_unprotected);
  TrainTo(8, 1);
  EXPECT_EQ(Versions("run"), "1b 2d 8b");
  ModelServer restarted(dir_.path(), "run", {"--pin-file", "run/exports/live.pin"});
  restarted.AwaitVersion("2");
  Write(dir_ / "run/exports/live.pin", "");
  restarted.AwaitVersion("8");
  TrainTo(9, 1);
  EXPECT_EQ(Versions("run"), "8b 9d");
}

TEST_F(Retention, AServerRenewsItsLeaseAndOutlastsARewriteOfItsPin) {
  TrainTo(3, 9);
  Write(dir_ / "pin", "2");
  FollowerUnderTest server(Disk(), {dir_ / "run", std::nullopt, dir_ / "pin"});
  ASSERT_OK(server.follower.Start());
  ASSERT_OK(Disk().Remove(dir_ / "run/exports/00000002.test.lease"));
  server.PollAfter(61);
  EXPECT_TRUE(Stat(dir_ / "run/exports/00000002.test.lease").exists());
  for (const char* text : {"", "1", "1"}) {
    Write(dir_ / "pin", text);
    server.PollAfter(0.1);
  }
  EXPECT_EQ(server.installed, (Words{"2", "1"}));
  EXPECT_EQ(server.stats.deltas, 0U);
  EXPECT_FALSE(Stat(dir_ / "run/exports/00000002.test.lease").exists());
}

TEST_F(Retention, ReadersOutlivePruning) {
  TrainTo(4, 9);
  std::filesystem::rename(dir_ / "run/exports/00000004-base", dir_ / "next");
  Copy("run/exports", "saved");
  ExpectReadersOutlive(
      "run/exports",
      [&] {
        Copy("next", "run/exports/00000004-base");
        ASSERT_OK(Staging(Disk(), dir_ / "run").Prune(1));
        ASSERT_EQ(Versions("run"), "4b");
      },
      [&] {
        std::filesystem::remove_all(dir_ / "run/exports");
        Copy("saved", "run/exports");
      });

  // A version that was asked for by name is read to its end.
  ASSERT_OK(WithChain(Disk(), dir_ / VersionPath("run", 2), [&](const Chain& chain) -> Status {
    std::filesystem::remove_all(dir_ / "run/exports");
    PSCTL_ASSIGN(const auto model, Model::Load(Disk(), chain.models[0]));
    return model->Apply(Disk(), chain.models[1]);
  }));
}

TEST_F(Retention, ExportsThatOverlapLeaveAWholeModel) {
  TrainTo(2, 24);
  const std::vector<std::vector<double>> scores = {Predict("run/exports/00000001-base"),
                                                   Predict("run/exports")};
  const PluginLoader plugins(Disk(), PSCTL_BUILD_DIR "/lib/psctl");
  const auto export_to_model = [&](FileSystem& files, const std::string& from) {
    return ExportModel(files, plugins, {{dir_ / from}, dir_ / "model"}).ok();
  };
  ASSERT_TRUE(export_to_model(Disk(), "run/exports"));
  // The second export runs before each operation of the first in turn. It runs to its end, or is
  // cut off after a few operations of its own, as if it were still going.
  for (const int second_operations : {INT_MAX, 1, 2, 3, 4}) {
    for (int at = 0, operations = INT_MAX; at < operations; ++at) {
      int left = second_operations;
      InterceptedDisk second([&](std::string_view operation, const std::string& path) {
        if (operation == "create" || operation == "rename") --left;
        return left >= 0 ? Status() : IoError("{}: cut off", path);
      });
      bool succeeded = false;
      operations = 0;
      InterceptedDisk first([&](std::string_view /*operation*/, const std::string& path) {
        if (path.starts_with(dir_ / "model") && operations++ == at) {
          succeeded = export_to_model(second, "run/exports");
        }
        return Status();
      });
      succeeded = export_to_model(first, "run/exports/00000001-base") || succeeded;
      EXPECT_TRUE(succeeded || second_operations < INT_MAX) << at;
      EXPECT_THAT(scores, ::testing::Contains(Predict("model"))) << second_operations << " " << at;
    }
  }
  ASSERT_TRUE(export_to_model(Disk(), "run/exports"));
  EXPECT_EQ(Must(Disk().List(dir_ / "model")).size(), 3);
}

TEST_F(Retention, PortableExportsThatOverlapLeaveTheFilesOfOne) {
  TrainTo(2, 24);
  for (const ExportFormat format : {ExportFormat::kText, ExportFormat::kOnnx}) {
    const auto export_to = [&](FileSystem& files, const std::string& from, const std::string& to) {
      ExportOptions options = {{dir_ / from}, dir_ / to};
      options.format = format;
      options.example = dir_ / "job.toml";  // Any file will do as the script.
      return ExportModel(files, Plugins(), options).ok();
    };
    const auto contents_of = [&](const std::string& folder) {
      std::map<std::string, std::string> contents;
      for (const std::string& name : Must(Disk().List(dir_ / folder))) {
        contents[name] = Read(JoinPath(dir_ / folder, name));
      }
      return contents;
    };
    ASSERT_TRUE(export_to(Disk(), "run/exports/00000001-base", "first"));
    ASSERT_TRUE(export_to(Disk(), "run/exports", "second"));
    // The second export runs before each operation of the first in turn.
    for (int at = 0, operations = INT_MAX; at < operations; ++at) {
      bool succeeded = false;
      operations = 0;
      InterceptedDisk first([&](std::string_view /*operation*/, const std::string& path) {
        if (path.starts_with(dir_ / "model") && operations++ == at) {
          succeeded = export_to(Disk(), "run/exports", "model");
        }
        return Status();
      });
      EXPECT_TRUE(export_to(first, "run/exports/00000001-base", "model") || succeeded) << at;
      const auto contents = contents_of("model");
      EXPECT_TRUE(contents == contents_of("first") || contents == contents_of("second")) << at;
    }
  }
}

TEST_F(Retention, ReadersOutliveTheReplacementOfAModel) {
  TrainTo(2, 9);
  const auto put = [&](int number) {
    ASSERT_OK(ExportModel(Disk(), Plugins(), {{dir_ / VersionPath("run", number)}, dir_ / "model"})
                  .status());
  };
  put(1);
  ExpectReadersOutlive(
      "model", [&] { put(2); }, [&] { put(1); });
}

TEST_F(Retention, CommandsReadTheExportsOfARunThatIsPruningThem) {
  TrainTo(1, 1);
  Process trainer(dir_.path(), TrainCommand("run", {"train.max_passes=13", "publish.keep=1"}));
  trainer.WaitUntil([&] {
    EXPECT_EQ(Predict("run/exports").size(), 5U);
    EXPECT_GE(Inspect(Export("run/exports")).Number("passes"), 1);
    return false;
  });
  EXPECT_EQ(trainer.Wait().status, 0);
}

TEST_F(Retention, WhatCannotBeRemovedIsLeftToTheNextPrune) {
  TrainTo(8, 9);
  Copy(VersionPath("run", 2), "run/exports/00000002-delta.tmp");
  // NFS keeps an open file under another name, and SMB does not rename its directory.
  bool reading = true;
  InterceptedDisk files([&](std::string_view operation, const std::string& path) -> Status {
    if (reading && operation == "remove" && path.ends_with("table-ids.0")) {
      Write(JoinPath(DirName(path), ".nfs0001"), "");
    }
    const bool busy = reading && operation == "rename" && path.ends_with("00000005-delta");
    return busy ? IoError("{}: Permission denied", path) : Status();
  });
  Staging staging(files, dir_ / "run");
  ASSERT_OK(staging.Settle(0, 0).status());
  ASSERT_OK(staging.Prune(1));
  EXPECT_THAT(staging.postponed().message(), HasSubstr("Directory not empty"));
  EXPECT_EQ(Versions("run"), "4b 5d 8b");
  TrainTo(9, 1);
  EXPECT_EQ(Versions("run"), "8b 9d");

  reading = false;
  for (const std::string& name : Entries()) {
    std::filesystem::remove(dir_ / ("run/exports/" + name + "/.nfs0001"));
  }
  EXPECT_GT(Entries().size(), 2U);
  TrainTo(10, 1);
  EXPECT_EQ(Entries(), (Words{"00000008-base", "00000009-delta", "00000010-delta"}));
}

TEST_F(Retention, AnExportSucceedsThoughItsOldPartsCannotBeRemoved) {
  TrainTo(1, 1);
  const std::string model = Export("run");
  InterceptedDisk files([](std::string_view operation, const std::string& path) {
    return operation == "remove" ? IoError("{}: Device or resource busy", path) : Status();
  });
  ASSERT_OK(ExportModel(files, Plugins(), {{dir_ / "run"}, dir_ / model}).status());
  EXPECT_EQ(Predict(model), Predict("run/exports"));
  Succeed({"export-model", "run", "--to", model});
  EXPECT_EQ(ReadTree(dir_ / model).size(), 3U);
}

TEST_F(Retention, NothingIsPrunedWhileAPinCannotBeRead) {
  TrainTo(4, 9);
  Write(dir_ / "run/exports/live.pin", "1");
  InterceptedDisk files([](std::string_view /*operation*/, const std::string& path) {
    return path.ends_with(".pin") ? IoError("{}: Input/output error", path) : Status();
  });
  Staging staging(files, dir_ / "run");
  ASSERT_OK(staging.Prune(1));
  EXPECT_THAT(staging.postponed().message(), HasSubstr("live.pin"));
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b");
}

TEST_F(Retention, AServerOfAnEarlierAttemptCannotWriteIntoAStagedVersion) {
  TrainTo(1, 1);
  const VersionName name = {2, true};
  const std::string first = Must(Staging(Disk(), dir_ / "run").Begin(name));
  Staging staging(Disk(), dir_ / "run");
  ASSERT_OK(staging.Settle(0, 0).status());
  const std::string second = Must(staging.Begin(name));
  const std::string third = Must(staging.Begin(name));
  for (const std::string& old : {first, second}) {
    EXPECT_FALSE(ModelTableWriter::Create(Disk(), JoinPath(old, "table-ids.0")).ok());
  }
  ASSERT_OK(staging.Prune(1));
  EXPECT_EQ(Entries(), (Words{"00000001-base", BaseName(third)}));
}

TEST_F(Retention, AResumedRunReleasesWhatWasStagedUnderEitherName) {
  TrainTo(2, 9);
  const Tree before = ReadTree(dir_ / "run/exports");
  const std::string version = "run/exports/00000002-delta";
  for (const char* suffix : {".tmp", ".f1e2d3c4b5a69788.tmp"}) {
    // An earlier attempt has the same manifest, but is not whole.
    Copy(version, version + ".0.tmp");
    std::filesystem::remove(dir_ / (version + ".0.tmp/table-ids.0"));
    std::filesystem::rename(dir_ / version, dir_ / (version + suffix));
    TrainTo(2, 9);
    EXPECT_TRUE(ReadTree(dir_ / "run/exports") == before) << suffix;
  }
}

TEST_F(Retention, AFailedReadNeverMakesAServerChooseAnotherVersion) {
  TrainTo(6, 9);
  MemoryFileSystem files;
  for (const auto& [path, contents] : ReadTree(dir_ / "run/exports")) {
    Write("/exports/" + path, contents, files);
  }
  for (const std::string pin : {"", "2"}) {
    Write("/pin", pin, files);
    size_t operations = 0;
    for (bool failed = true; failed; operations += 1 + operations / 16) {
      SCOPED_TRACE(operations);
      FollowerUnderTest server(files, {"/exports", std::nullopt, "/pin"});
      files.FailOnceAfter(operations);
      const Status started = server.follower.Start();
      failed = files.failed();
      files.Repair();
      if (!started.ok()) {
        EXPECT_EQ(started.code(), Status::Code::kIoError) << started.message();
        continue;
      }
      server.PollAfter(1);
      EXPECT_EQ(server.installed, Words{pin.empty() ? "6" : pin});
    }
    EXPECT_GT(operations, 50U);
  }
}

}  // namespace
}  // namespace psctl::test
