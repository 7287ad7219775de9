#include "engine/base/ordered_tasks.h"

#include <future>
#include <numeric>
#include <thread>

#include "engine/base/random.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

using Task = OrderedTasks::Task;

TEST(TasksInOrder, FinishInOrderUpToTheFirstFailure) {
  constexpr size_t kTasks = 60;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed, 0, 0);
    OrderedTasks tasks = {1 + random.Below(5), 1 + random.Below(2)};
    // For each step, the first task that fails at it.
    const std::array failing = {random.Below(3 * kTasks), random.Below(3 * kTasks),
                                random.Below(3 * kTasks)};
    const auto outcome = [&](size_t step, size_t number) {
      if (Mix(seed + number) % 3 == step) std::this_thread::yield();
      return number >= failing[step] ? Failed("task {}", number) : Status();
    };
    std::vector<size_t> numbers(tasks.slots());
    std::vector<size_t> finished;
    size_t next = 0;
    tasks.begin = [&](Task task) -> Result<bool> {
      PSCTL_TRY(outcome(0, numbers[task.slot] = next));
      return ++next < kTasks;
    };
    tasks.work = [&](Task task) { return outcome(1, numbers[task.slot]); };
    tasks.finish = [&](Task task) -> Status {
      PSCTL_TRY(outcome(2, numbers[task.slot]));
      finished.push_back(numbers[task.slot]);
      return {};
    };
    const Status status = tasks.Run();
    std::vector<size_t> expected(std::min(kTasks, std::ranges::min(failing)));
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(finished, expected) << seed;
    EXPECT_EQ(status.message(),
              expected.size() < kTasks ? fmt::format("task {}", expected.size()) : "");
    EXPECT_LE(next, expected.size() + tasks.slots());
  }
}

TEST(TasksInOrder, WorkAtOnceAndThrowOnTheCallersThread) {
  std::promise<void> second_works;
  OrderedTasks tasks = {2};
  int begun = 0;
  tasks.begin = [&](Task /*task*/) -> Result<bool> { return ++begun < 2; };
  tasks.work = [&](Task task) {
    if (task.thread == 0) {
      second_works.get_future().wait();
      return Status();
    }
    second_works.set_value();
    throw std::bad_alloc();
  };
  EXPECT_THROW(static_cast<void>(tasks.Run()), std::bad_alloc);
}

}  // namespace
}  // namespace psctl::test
