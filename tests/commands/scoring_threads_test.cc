// psctl predict and psctl eval on several threads, held to one.
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

class ScoringThreads : public CommandLineTest {
 protected:
  void SetUp() override {
    Prepare(OnePhaseJob(), 1000);
    Train("run");
    Write(dir_ / "rows.csv", ClickLog(20'000, 2));
  }

  // Returns the output and the log in the order of their writing, and then the exit status.
  std::string ExpectSame(const std::string& command) {
    const auto run = [&](int threads) {
      return SucceedInShell(fmt::format("{} --threads {} 2>&1 || echo $?", command, threads));
    };
    std::string one = run(1);
    EXPECT_TRUE(run(4) == one) << command;
    return one;
  }
};

TEST_F(ScoringThreads, PrintWhatOneDoes) {
  EXPECT_GE(Lines(ExpectSame("psctl predict run rows.csv train.csv")).size(), 21'000);
  ExpectSame("gzip < rows.csv | psctl predict run - --ids --set data.row_id=user");
  EXPECT_THAT(ExpectSame("psctl eval run rows.csv --slice-by position"), HasSubstr("auc"));
  ExpectFailure({"predict", "run", "rows.csv", "--threads", "0"}, 2, {"--threads"});
}

TEST_F(ScoringThreads, WarnAndFailAtTheSamePoint) {
  SucceedInShell(R"(sed '3000s/,/,"/; 3003s/,/",/2; 9000s/$/,1/; 9600s/$/,1/' rows.csv > bad.csv)");
  for (const std::string command : {"predict", "eval"}) {
    const std::string text = ExpectSame("psctl " + command + " run bad.csv rows.csv");
    EXPECT_THAT(text, HasSubstr("bad.csv:3000: a quoted cell runs to line 3003"));
    EXPECT_THAT(text, HasSubstr("bad.csv:9000: expected"));
  }
}

TEST_F(ScoringThreads, EndWhenTheOutputIsClosed) {
  const Outcome outcome = Shell(dir_.path(), R"sh(set +o pipefail
    (cat rows.csv; yes "$(tail -n 1 rows.csv)") 2> /dev/null |
      psctl predict run - --threads 4 | head -n 30000 | wc -l)sh");
  EXPECT_EQ(outcome.out, "30000\n");
  EXPECT_EQ(outcome.err, "");
}

// The pipe stays open until psctl has ended, so a wait for more of it would never end.
TEST_F(ScoringThreads, DoNotWaitForAnIdlePipe) {
  SucceedInShell(R"(
    mkfifo in out
    psctl predict run - --threads 4 < in > out &
    exec 3> in 4< out
    cat rows.csv >&3 &
    test $(head -n 10000 <&4 | wc -l) = 10000
    exec 4<&- 3>&-
    wait)");

  const Outcome outcome = Shell(dir_.path(), R"(
    exec 3<> in
    sed '9000s/$/,1/' rows.csv >&3 &
    psctl predict run - --threads 64 < in > /dev/null || echo $?
    kill $! || true)");
  EXPECT_EQ(outcome.out, "1\n");
  EXPECT_THAT(outcome.err, HasSubstr("standard input:9000: expected"));
}

}  // namespace
}  // namespace psctl::test
