// Several parsing threads, held to one.
#include "engine/base/random.h"
#include "engine/input/pass_reader.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {
namespace {

class ParsingThreads : public ::testing::Test {
 protected:
  struct Reading {
    PassLimit limit = {700};
    PassReader::Options options = {};
    std::optional<DataPosition> from = std::nullopt;
  };

  void UseJob(const Settings& settings) {
    job_ = Must(ParseJob(R"(
data = { label = "y", row_id = "id", max_bad_rows = 100000 }
features = [{ columns = ["id", "note"], kind = "sparse" },
            { columns = "x", kind = "dense", transform = "none" }]
phases = [{}])",
                         settings));
  }

  // Returns all that can be seen of the passes, with the log's lines between them.
  std::vector<std::string> Transcribe(Reading reading, size_t threads) {
    HeldLog log;
    reading.options.threads = threads;
    PassReader reader({files_, &log}, job_, Must(ListFiles(files_, {"/data"})), reading.options);
    EXPECT_TRUE(IsOk(reading.from ? reader.Resume(*reading.from) : Status()));
    std::vector<std::string> lines;
    for (Pass pass(job_); !reader.ended();) {
      const Status status = reader.Read(reading.limit, &pass);
      for (const HeldLog::Line& line : log.Take()) lines.push_back(line.text);
      if (!status.ok()) return lines + std::vector{status.message()};
      rows_read_ += pass.size();
      uint64_t rest = 0;
      for (size_t i = 0; i < pass.size(); ++i) {
        const Pass::Place at = pass.At(i);
        rest = Hash(at.rows.Text(at.row, 0), rest);
        if (reading.options.purpose != Purpose::kProfiling) continue;
        rest = Hash(fmt::format("{}", at.rows.numbers.at(at.row)), rest);
      }
      const DataPosition& end = ends_.emplace_back(pass.end());
      lines.push_back(fmt::format(
          "{} rows {} {}, {} skipped, to {} {} {} {} {} {} {}, {}", pass.size(), pass.Fingerprint(),
          rest, pass.skipped(), end.epoch, end.file, end.mark.rows, end.mark.line.number,
          end.mark.line.offset, end.mark.line.hash, end.bad_rows, pass.progress()));
    }
    return lines;
  }

  std::vector<std::string> ExpectSame(const Reading& reading) {
    ends_.clear();
    std::vector<std::string> one = Transcribe(reading, 1);
    EXPECT_EQ(Transcribe(reading, 3), one);
    return one;
  }

  // Reads with a random limit and filter, and again from the end of one of the passes.
  void ExpectSameInAnyWay(Random& random) {
    Reading reading = {{1 + random.Below(5000), 2000 + random.Below(100'000)},
                       {1 + random.Below(2)}};
    if (random.Below(3) == 0) reading.options.purpose = Purpose::kProfiling;
    if (random.Below(2) == 0) {
      reading.options.wanted = [](size_t file, uint64_t row) { return Mix(file + row) % 3 > 0; };
    }
    ExpectSame(reading);
    if (ends_.empty()) return;
    reading.from = ends_[random.Below(ends_.size() / 2 + 1) % ends_.size()];
    ExpectSame(reading);
  }

  static std::string PlainRows(size_t count, const std::string& x = "1") {
    std::string text;
    for (size_t i = 0; i < count; ++i) text += fmt::format("0;{};a;{}\n", i, x);
    return text;
  }

  MemoryFileSystem files_;
  Job job_;
  std::vector<DataPosition> ends_;
  size_t rows_read_ = 0;
};

TEST_F(ParsingThreads, ReadAwkwardTablesAlike) {
  UseJob({});
  // "|" stands for the delimiter.
  const std::vector<std::string> notes = {"\"a|b\"",
                                          "\"two\nlines\"",
                                          "\"\"\"\n\"\"\"",
                                          "5\" disk",
                                          " \"a\nb\" ",
                                          "\"a\"b",
                                          "\"a\\\"b\"",
                                          "\"a\\\"\"\nb\"",
                                          "a\"|\"b\nc\"",
                                          "\"\"",
                                          "too|many",
                                          "\"a\n1|2|3|4\n1|2|3|4\n\"",
                                          std::string("a\0b", 3),
                                          "\xff"};
  const std::vector<std::string> fillers = {"", "|||", " ", "y|id|note|x", "\"\"|\"\"|\"\"|\"\""};
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, 0, 0);
    const char delimiter = ",\t;"[seed % 3];
    for (const std::string name : {"/data/a", "/data/b"}) {
      std::string text = "y|id|note|x\n";
      for (size_t row = random.Below(4000); row > 0; --row) {
        if (random.Below(30) == 0) text += fillers[random.Below(fillers.size())] + "\n";
        text += fmt::format("{}|{}|{}|{}.5{}", random.Below(2), row,
                            random.Below(5) == 0 ? notes[random.Below(notes.size())] : "plain",
                            random.Below(9), seed % 4 == 0 ? "\r\n" : "\n");
      }
      std::ranges::replace(text, '|', delimiter);
      if (seed % 5 == 0) text.pop_back();
      if (seed % 2 == 0) text = Gzip(text);
      if (seed % 8 == 2 && name == "/data/b") text.resize(text.size() / 2);
      Write(name, text, files_);
    }
    ExpectSameInAnyWay(random);
  }
  EXPECT_GT(rows_read_, 300'000);  // Few of the readings have failed early.
}

TEST_F(ParsingThreads, ReadJsonAndTokensAlike) {
  for (const std::string format : {"jsonl", "vw", "slot:id"}) {
    SCOPED_TRACE(format);
    UseJob({"data.format=" + format, format == "vw" ? "data.label=label" : "data.label=y"});
    Random random(Hash(format), 0, 0);
    std::string text;
    for (size_t row = 0; row < 8000; ++row) {
      const char* const pattern = format == "jsonl" ? R"({{"y": {}, "id": {}, "note": "a"}})"
                                  : format == "vw"  ? "{} |id {} |note a:2"
                                                    : "y:{} id:{} note:7";
      text += fmt::format(fmt::runtime(pattern), random.Below(50) == 0 ? 7 : row % 2, row) + "\n";
      if (random.Below(40) == 0) text += std::array{"\n", " \n", "# {\n"}[random.Below(3)];
    }
    Write("/data/a", text, files_);
    EXPECT_GT(ExpectSame({}).size(), 8000 / 700);
    for (int i = 0; i < 3; ++i) ExpectSameInAnyWay(random);
  }
}

TEST_F(ParsingThreads, FailAtTheSameLine) {
  UseJob({});
  const std::string start = "y;id;note;x\n" + PlainRows(600);
  for (const size_t gap : {0, 500, 3000}) {
    const auto failure = [&](const std::string& before, const std::string& after) {
      Write("/data/a",
            fmt::format("{}{}{}{}{}", start, before, PlainRows(gap), after, PlainRows(2000)),
            files_);
      return ExpectSame({}).back();
    };
    const std::string place = fmt::format("/data/a:{}: ", 603 + gap);
    EXPECT_THAT(failure(PlainRows(1, "1.5"), PlainRows(1, "1,5")),
                HasSubstr(place + "column \"x\": \"1,5\" is ambiguous"));
    EXPECT_THAT(failure("\n", "x;note;id;y\n"), HasSubstr(place + "a second header"));
    EXPECT_THAT(failure("\n", "0;1;\"a;1\n"), HasSubstr(place + "a quoted cell is not closed"));
  }
}

TEST_F(ParsingThreads, ReadVeryLongLinesAlike) {
  UseJob({});
  std::string text = "y;id;note;x\n" + PlainRows(1100);
  for (int i = 0; i < 20; ++i) text += fmt::format("0;1;{};1\n", std::string(1 << 20, 'a'));
  Write("/data/a", text + PlainRows(1100), files_);
  EXPECT_THAT(ExpectSame({{5000}})[0], ::testing::StartsWith("2220 rows"));
}

}  // namespace
}  // namespace psctl::test
