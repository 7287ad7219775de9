// The kernels that give each cell to a team, on rows that are longer than a warp.
#include <barrier>

#include "engine/base/random.h"
#include "tests/devices/backend.h"
#include "tests/devices/op_cases.h"

namespace psctl::test {
namespace {

// Runs a GPU's own code for teams, with a thread for each lane of one warp.
class WarpOfThreads final : public Device {
 public:
  void* Allocate(size_t bytes) override { return host_->Allocate(bytes); }
  void Free(void* memory) override { host_->Free(memory); }
  void Upload(const void* from, size_t bytes, void* to) override { host_->Upload(from, bytes, to); }
  void Download(const void* from, size_t bytes, void* to) override { Upload(from, bytes, to); }
  void Multiply(const Product& product) override { host_->Multiply(product); }
  Status Wait() override { return {}; }

  void Launch(kernel::Grid grid, const kernel::Any& body) override {
    const auto run = [&]<typename Body>(const Body& each) {
      if constexpr (kernel::kUsesTeam<Body>) {
        OnEachRank(kernel::kWarpThreads, [&](size_t lane) {
          const auto own = static_cast<unsigned>(lane);
          kernel::RunShare(each, grid, lane, kernel::kWarpThreads,
                           kernel::Warp<Shuffle>{own, {this, own}});
        });
      } else {
        host_->Launch(grid, body);
      }
    };
    std::visit(run, body);
  }

 private:
  using Values = std::array<double, kernel::kWarpThreads>;

  struct Shuffle {
    template <typename T>
    T operator()(T value, unsigned other) const {
      warp->offered_.at(lane) = value;
      warp->barrier_.arrive_and_wait();
      return static_cast<T>(warp->shown_.at(other));
    }

    WarpOfThreads* warp;
    unsigned lane;
  };

  struct Show {
    void operator()() const noexcept { warp->shown_ = warp->offered_; }

    WarpOfThreads* warp;
  };

  const std::unique_ptr<Device> host_ = NewHostDevice();
  Values offered_ = {};
  Values shown_ = {};
  std::barrier<Show> barrier_{kernel::kWarpThreads, Show{this}};
};

// Each example has 34 items, of 33 numbers.
Graph LongRowsGraph(const Job& job) {
  return OpCase{"attention",
                {"op='linear', inputs=[1], weights='items', outputs=1122",
                 "op='unstack', inputs=[2], items=34", "op='layer_norm', inputs=[3]",
                 "op='attention', inputs=[3, 4, 3], heads=1",
                 "op='linear', inputs=[4], weights='scores'", "op='softmax_pool', inputs=[6, 5]"}}
      .Build(job);
}

TEST(Teams, TheSoftmaxsExponentialIsWithinRounding) {
  for (int i = -87'000; i <= 87'000; ++i) {
    const float x = static_cast<float>(i) / 1000;
    ASSERT_NEAR(kernel::SoftmaxExp(x) / std::exp(double{x}), 1, 2e-7) << x;
  }
  EXPECT_EQ(kernel::SoftmaxExp(0), 1);
  EXPECT_LT(kernel::SoftmaxExp(-INFINITY), 1e-37);
  EXPECT_TRUE(std::isnan(kernel::SoftmaxExp(NAN)));
}

TEST(Teams, AWarpGivesWhatOneThreadGives) {
  const Job job = OpJob();
  const Graph graph = LongRowsGraph(job);
  WarpOfThreads warp;
  ExpectAlike(OnDevice(job, graph, 1, &warp), OnHost(job, graph, 1));
}

TEST_P(Backend, AgreesOnRowsLongerThanAWarp) {
  const Job job = OpJob();
  ExpectAsOnHost(job, LongRowsGraph(job), {1, 1100});
}

// One example's attention with one head, and its gradients, straight from the formulas.
struct PlainAttention {
  PlainAttention(size_t items, size_t dim, const std::array<std::vector<float>, 4>& inputs) {
    const auto& [queries, keys, values, dy] = inputs;
    for (std::vector<double>& result : results) result.resize(items * dim);
    auto& [y, dqueries, dkeys, dvalues] = results;
    const auto dot = [dim](const auto& a, size_t i, const auto& b, size_t j) {
      return std::inner_product(&a[i * dim], &a[i * dim] + dim, &b[j * dim], 0.0);
    };
    const auto add = [dim](auto& to, size_t i, double factor, const auto& from, size_t j) {
      for (size_t d = 0; d < dim; ++d) to[i * dim + d] += factor * from[j * dim + d];
    };
    for (size_t i = 0; i < items; ++i) {
      std::vector<double> weights(items);
      for (size_t j = 0; j < items; ++j) weights[j] = std::exp(dot(queries, i, keys, j));
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (size_t j = 0; j < items; ++j) add(y, i, weights[j] /= total, values, j);
      for (size_t j = 0; j < items; ++j) {
        const double dscore = weights[j] * (dot(dy, i, values, j) - dot(dy, i, y, i));
        add(dqueries, i, dscore, keys, j);
        add(dkeys, j, dscore, queries, i);
        add(dvalues, j, weights[j], dy, i);
      }
    }
  }

  std::array<std::vector<double>, 4> results;
};

TEST_P(Backend, AttentionOverSeveralTilesFollowsTheFormulas) {
  const auto device = NewDevice();
  Random random(1);
  for (const auto& [items, dim] : {std::pair(1U, 3U), {32, 8}, {33, 29}, {100, 40}}) {
    const size_t size = size_t{items} * dim;
    std::array<std::vector<float>, 4> inputs;
    std::vector<DeviceArray<float>> in;
    std::vector<DeviceArray<float>> out;
    for (std::vector<float>& input : inputs) {
      for (size_t i = 0; i < size; ++i) input.push_back(2 * random.Uniform() - 1);
      in.emplace_back(*device, input);
      out.emplace_back(*device).Room(size);
    }
    const DeviceArray<uint32_t> begins(*device, std::vector{0U, items});
    const DeviceArray<uint32_t> examples(*device, std::vector(items, 0U));
    DeviceArray<float> log_totals(*device);
    DeviceArray<float> means(*device);
    const kernel::Attention of = {{begins.data(), examples.data()},
                                  1,
                                  dim,
                                  1,
                                  in[0].data(),
                                  in[1].data(),
                                  in[2].data(),
                                  log_totals.Room(items)};
    const float* dy = in[3].data();
    device->Launch({items, 1}, kernel::Attend{of, out[0].data()});
    device->Launch({items, 1},
                   kernel::QueryGradient{of, out[0].data(), dy, means.Room(items), out[1].data()});
    device->Launch({items, 1}, kernel::KeyAndValueGradients{of, dy, means.data(), out[2].data(),
                                                            out[3].data()});
    const PlainAttention expected(items, dim, inputs);
    for (size_t i = 0; i < out.size(); ++i) {
      std::vector<float> result(size);
      device->Download(out[i].data(), size * sizeof(float), result.data());
      ASSERT_OK(device->Wait());
      ExpectClose(result, expected.results.at(i), 1e-4, 1e-4);
    }
  }
}

}  // namespace
}  // namespace psctl::test
