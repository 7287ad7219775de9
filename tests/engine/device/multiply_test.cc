#include "engine/device/multiply.h"

#include "engine/base/random.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

TEST(Multiply, CodeOfItsOwnGivesWhatSgemmGives) {
  Random random(1);
  for (int round = 0; round < 16; ++round) {
    std::array<size_t, 3> sizes = {257 + random.Below(99), 257 + random.Below(99),
                                   257 + random.Below(99)};
    if (round >= 12) sizes.fill(2100);
    if (round >= 12) sizes[round % 3] = 4;
    const auto [m, n, k] = sizes;
    std::vector<float> a(m * k);
    std::vector<float> b(k * n);
    // Sums of small whole numbers are exact in any order.
    for (std::vector<float>* operand : {&a, &b}) {
      for (float& value : *operand) value = static_cast<float>(random.Below(9)) - 4;
    }
    std::array<std::vector<float>, 2> c;
    for (const bool recurs : {false, true}) {
      c[recurs].assign(m * n, NAN);
      Multiply({m,
                n,
                k,
                {a.data(), round % 2 == 0},
                {b.data(), round % 4 < 2},
                c[recurs].data(),
                recurs});
    }
    EXPECT_TRUE(c[0] == c[1]) << round;
    const Product::Operand left = {a.data(), round % 2 == 0};
    const Product::Operand right = {b.data(), round % 4 < 2};
    MultiplyAndAdd({m, n, k, left, right, c[1].data(), round % 8 < 4});
    for (float& value : c[0]) value *= 2;
    EXPECT_TRUE(c[0] == c[1]) << round;
  }
}

TEST(Multiply, Bf16GivesWhatSgemmGivesOnRoundedFactors) {
  if (!HostHasBf16()) GTEST_SKIP() << "this processor has no bf16";
  Random random(1);
  for (int round = 0; round < 8; ++round) {
    const size_t m = 32 + random.Below(99);
    const size_t n = 32 + random.Below(99);
    const size_t k = 32 + random.Below(99);
    // Those of a, and then those of b.
    std::vector<float> whole(m * k + k * n);
    for (float& value : whole) value = static_cast<float>(random.Below(9)) - 4;
    std::vector<float> near = whole;
    for (float& value : near) value *= random.Below(2) == 0 ? 0.999F : 1.001F;
    const auto multiply = [&](const std::vector<float>& factors, Precision precision) {
      std::vector<float> c(m * n, NAN);
      Multiply({m,
                n,
                k,
                {factors.data(), round % 2 == 0},
                {&factors[m * k], round % 4 < 2},
                c.data(),
                true,
                precision});
      return c;
    };
    EXPECT_TRUE(multiply(near, Precision::kBf16) == multiply(whole, Precision::kFp32)) << round;
  }
}

}  // namespace
}  // namespace psctl::test
