// Writes rows in clicklog's layout, for tables of any size.
//
//   long_tail IDS            each of the 26 columns has the ids 1 to IDS once
//   long_tail IDS ROWS SEED  id N of 1 to IDS has a chance in proportion to 1 / N
//
// With a very large IDS, about half of all ids in the rows are new. That is a far longer tail than
// real click logs have.
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "engine/base/hash.h"

namespace {

constexpr int kCounts = 13;
constexpr int kIdColumns = 26;

double Unit(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

void AddCell(uint64_t number, int base, std::string* line) {
  char digits[20];
  line->append(1, '\t').append(digits, std::to_chars(digits, std::end(digits), number, base).ptr);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::fprintf(stderr, "usage: long_tail IDS [ROWS SEED]\n");
    return 2;
  }
  const uint64_t ids = std::strtoull(argv[1], nullptr, 10);
  const bool draws = argc == 4;
  const uint64_t rows = draws ? std::strtoull(argv[2], nullptr, 10) : ids;
  uint64_t state = psctl::Mix(draws ? std::strtoull(argv[3], nullptr, 10) : 0);
  const auto draw = [&state] { return Unit(psctl::Mix(state++)); };
  const double log_ids = std::log(static_cast<double>(ids + 1));
  std::string line;
  for (uint64_t row = 1; row <= rows; ++row) {
    line = "0";
    double logit = -3;
    for (int column = 0; column < kCounts; ++column) {
      const auto count = static_cast<uint64_t>(10 * draw());
      if (column == 0) logit += 0.4 * static_cast<double>(count);
      AddCell(count, 10, &line);
    }
    for (int column = 0; column < kIdColumns; ++column) {
      const uint64_t id = draws ? static_cast<uint64_t>(std::exp(draw() * log_ids)) : row;
      logit += 0.6 * (Unit(psctl::Mix(id * kIdColumns + column)) - 0.5);
      AddCell(id, 16, &line);
    }
    if (draw() < 1 / (1 + std::exp(-logit))) line[0] = '1';
    std::puts(line.c_str());
  }
}
