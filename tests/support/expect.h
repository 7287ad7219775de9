#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>
#include <vector>

#include "engine/base/status.h"

namespace psctl::test {

using ::testing::HasSubstr;

// Then freed memory is kept, and a program that is not sanitized cannot load what was built here.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

inline ::testing::AssertionResult IsOk(const Status& status) {
  if (status.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << status.message();
}

#define ASSERT_OK(status) ASSERT_TRUE(::psctl::test::IsOk(status))

// Ends the test if there is no value.
template <typename T>
T Must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

// By default, what float arithmetic allows against a value computed in doubles.
template <typename Values>
void ExpectClose(const Values& actual, const std::vector<double>& expected, double relative = 1e-5,
                 double absolute = 1e-7) {
  ASSERT_EQ(std::size(actual), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_NEAR(std::data(actual)[i], expected[i], absolute + relative * std::abs(expected[i]))
        << "at " << i;
  }
}

}  // namespace psctl::test
