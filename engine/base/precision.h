#pragma once

namespace psctl {

// The precision to which the inputs of a matrix product are rounded. Accumulation and all other
// arithmetic use fp32.
enum class Precision { kFp32, kTf32, kBf16 };

}  // namespace psctl
