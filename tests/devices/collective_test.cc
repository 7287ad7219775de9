// NCCL, with a thread for each GPU.
#include <latch>

#include "tests/devices/example.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

// Lets a test give NCCL arrays that are in host memory.
class ThroughGpu final : public Collective {
 public:
  ThroughGpu(const CudaModule& cuda, const CudaModule::NcclOptions& options)
      : device_(Must(cuda.new_device(options.gpu))), nccl_(Must(cuda.join_nccl(options))) {}

  size_t rank() const override { return nccl_->rank(); }
  size_t size() const override { return nccl_->size(); }

  Status Run(const Operation& operation) override {
    const auto& [kind, out, out_sizes, in, in_sizes] = operation;
    char* sent = out_.Upload({static_cast<const char*>(out), Total(out_sizes)});
    char* received = in == out ? sent : in_.Room(Total(in_sizes));
    PSCTL_TRY(device_->Wait());
    PSCTL_TRY(nccl_->Run({kind, sent, out_sizes, received, in_sizes}));
    device_->Download(received, Total(in_sizes), in);
    return device_->Wait();
  }

 private:
  const std::unique_ptr<Device> device_;
  DeviceArray<char> out_{*device_};
  DeviceArray<char> in_{*device_};
  const std::unique_ptr<Collective> nccl_;
};

class CudaNccl : public ::testing::Test {
 protected:
  void SetUp() override {
    auto cuda = FindCuda();
    if (!cuda.ok()) GTEST_SKIP() << cuda.status().message();
    cuda_ = *cuda;
    gpus_ = std::min<size_t>(Must(cuda_->list_gpus()).size(), 4);
    id_ = Must(cuda_->new_nccl_id());
  }

  const CudaModule* cuda_ = nullptr;
  size_t gpus_ = 0;
  std::string id_;
};

// Rank r's part for rank p has this many floats, which for some is none.
size_t PartSize(size_t r, size_t p) { return (1 + r + 2 * p) % 3 * 1000; }

void ExpectEachOperation(Collective& ranks) {
  const size_t rank = ranks.rank();
  const auto own = static_cast<float>(rank + 1);
  const auto total = static_cast<float>(ranks.size() * (ranks.size() + 1)) / 2;
  std::vector<double> doubles = {own + 0x1p-40, -own};
  const size_t bytes = doubles.size() * sizeof(double);
  // Through Run, so that a lone rank calls NCCL too.
  ASSERT_OK(ranks.Run({Collective::Operation::Kind::kSumDoubles,
                       doubles.data(),
                       {&bytes, 1},
                       doubles.data(),
                       {&bytes, 1}}));
  ExpectClose(doubles, {total + 0x1p-40 * static_cast<double>(ranks.size()), -total}, 0, 0);
  std::vector<float> floats(100'000, own);
  ASSERT_OK(ranks.AllReduce(std::span(floats)));
  EXPECT_TRUE(floats == std::vector(floats.size(), total));

  std::vector<size_t> sizes;
  std::vector<size_t> out_sizes;
  std::vector<size_t> in_sizes;
  std::vector<float> parts;
  std::vector<float> gathered;
  std::vector<float> out;
  std::vector<float> shuffled;
  for (size_t peer = 0; peer < ranks.size(); ++peer) {
    const auto other = static_cast<float>(peer + 1);
    sizes.push_back(PartSize(0, peer) * sizeof(float));
    out_sizes.push_back(PartSize(rank, peer) * sizeof(float));
    in_sizes.push_back(PartSize(peer, rank) * sizeof(float));
    parts.insert(parts.end(), PartSize(0, peer), own * other);
    gathered.insert(gathered.end(), PartSize(0, peer), total * other);
    out.insert(out.end(), PartSize(rank, peer), 10 * own + other);
    shuffled.insert(shuffled.end(), PartSize(peer, rank), 10 * other + own);
  }
  std::vector<float> sum(PartSize(0, rank));
  ASSERT_OK(ranks.ReduceScatter(parts.data(), sizes, sum.data()));
  ASSERT_OK(ranks.AllGather(sum.data(), parts.data(), sizes));
  EXPECT_TRUE(parts == gathered);
  std::vector<float> in(shuffled.size());
  ASSERT_OK(ranks.AllToAll(out.data(), out_sizes, in.data(), in_sizes));
  EXPECT_TRUE(in == shuffled);
}

TEST_F(CudaNccl, EachOperationWorksWithUnevenParts) {
  std::latch done(static_cast<ptrdiff_t>(gpus_));
  OnEachRank(gpus_, [&](size_t rank) {
    ThroughGpu ranks(*cuda_, {id_, rank, rank, gpus_, 60, nullptr});
    for (int repeat = 0; repeat < 2; ++repeat) ExpectEachOperation(ranks);
    done.arrive_and_wait();
  });
}

TEST_F(CudaNccl, ARankThatNeverJoinsMeetsTheDeadline) {
  EXPECT_EQ(cuda_->join_nccl({id_, 0, 0, 2, 0.5, nullptr}).status().message(),
            "NCCL has waited 0.5 seconds for the other ranks");
}

TEST_F(CudaNccl, AnOperationEndsWhenItIsToldOfALoss) {
  if (gpus_ < 2) GTEST_SKIP() << "this needs two GPUs";
  std::latch summed(2);
  std::latch done(2);
  OnEachRank(2, [&](size_t rank) {
    bool lost = false;
    const auto check = [&lost] { return lost ? Failed("rank 1 is lost") : Status(); };
    ThroughGpu ranks(*cuda_, {id_, rank, rank, 2, 60, check});
    std::vector<float> values(10);
    EXPECT_TRUE(IsOk(ranks.AllReduce(std::span(values))));
    summed.arrive_and_wait();
    lost = true;
    for (int repeat = 0; rank == 0 && repeat < 2; ++repeat) {
      EXPECT_EQ(ranks.AllReduce(std::span(values)).message(), "rank 1 is lost");
    }
    done.arrive_and_wait();
  });
}

}  // namespace
}  // namespace psctl::test
