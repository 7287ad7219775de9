#pragma once

namespace psctl {

// What the factors of a matrix product are rounded to. Sums and all else are fp32.
enum class Precision { kFp32, kTf32, kBf16 };

}  // namespace psctl
