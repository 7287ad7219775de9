// A lobby on its own, with links and time under the test's control.
#include "engine/ps/lobby.h"

#include "engine/job/subsets.h"
#include "tests/support/expect.h"
#include "tests/support/jobs.h"
#include "tests/support/quiet_logger.h"

namespace psctl::test {
namespace {

using proto::Call;
using proto::Notice;

struct FakeLink final : Link {
  char* Send(const google::protobuf::MessageLite& header, size_t /*body_bytes*/) override {
    last = static_cast<const Notice&>(header).kind();
    return nullptr;
  }
  void Close(const Status& /*reason*/) override { closed = true; }

  Notice::Kind last = Notice::KIND_UNSET;
  bool closed = false;
};

class LobbyTest : public ::testing::Test {
 protected:
  void Say(FakeLink& link, Call::Kind kind, uint32_t rank = 0, uint64_t process = 1) {
    Call call;
    call.set_kind(kind);
    call.set_rank(rank);
    call.set_trainers(2);
    call.set_servers(1);
    call.set_process(process);
    ASSERT_OK(lobby_.OnFrame(&link, {call.SerializeAsString(), DescribeFor(Peer::kServer, job_)}));
  }

  // Trainer 1 falls silent for half of the deadline, and the job succeeds meanwhile.
  void SucceedWithoutTrainer1() {
    Say(first_, Call::HELLO, 0);
    Say(second_, Call::HELLO, 1);
    Say(first_, Call::END);
    EXPECT_EQ(first_.last, Notice::FAREWELL);
    lobby_.OnClose(&first_, {});
    Pass(15);
    EXPECT_TRUE(second_.closed);
    EXPECT_FALSE(lobby_.AwaitClosing());
  }

  void Pass(double seconds) {
    for (int tick = 0; tick < seconds / kTickSeconds; ++tick) lobby_.OnTick();
  }

  const Job job_ = Must(ParseJob(OnePhaseJob(), {"cluster.deadline_seconds=30"}));
  QuietLogger logger_;
  ServerStats stats_{1};
  Lobby lobby_{job_, {}, logger_, stats_};
  FakeLink first_;
  FakeLink second_;
};

TEST_F(LobbyTest, ATrainerThatMissedASuccessHearsItOnItsReturn) {
  SucceedWithoutTrainer1();
  FakeLink of_the_next_job;
  Say(of_the_next_job, Call::HELLO, 1, 2);
  EXPECT_EQ(of_the_next_job.last, Notice::REFUSED);
  FakeLink again;
  Say(again, Call::HELLO, 1);
  EXPECT_EQ(again.last, Notice::END);
  Say(again, Call::END);
  EXPECT_TRUE(lobby_.AwaitClosing());
}

TEST_F(LobbyTest, ItIsAwaitedOnlyUntilTheDeadline) {
  SucceedWithoutTrainer1();
  Pass(16);
  EXPECT_TRUE(lobby_.AwaitClosing());
  EXPECT_TRUE(lobby_.outcome().value_or(Failed("none")).ok());
}

}  // namespace
}  // namespace psctl::test
