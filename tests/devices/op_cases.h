// The cases of the suite that every op must pass: finite differences and the host against kernels
// in op_test.cc, and ONNX Runtime in tests/crosscheck/ops.py.
#pragma once

#include "tests/devices/example.h"

namespace psctl::test {

// The job of every case. It has RichJob's features, a sequence of two lists, and one head.
Job OpJob(std::vector<std::string> overrides = {});

struct OpCase {
  // The case's nodes come after a `pool`, which is node 0, and a `linear` of 12 outputs, which is
  // node 1. A last `linear` mixes their output into one logit, so that each of its columns counts.
  Graph Build(const Job& job) const;

  std::string op;  // The one that the case is about.
  std::vector<std::string> nodes;
};

std::vector<OpCase> OpCases();

}  // namespace psctl::test
