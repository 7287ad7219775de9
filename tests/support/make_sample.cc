// Writes the samples in data/:
//
//   build/tests/make_sample 20000 1 | gzip -9n > data/sample-train.csv.gz
//   build/tests/make_sample 4000 2 | gzip -9n > data/sample-test.csv.gz
//   build/tests/make_sample 3 3 | cut -d, -f3- > data/sample-new.csv
#include <cstdio>

#include "engine/base/text.h"
#include "tests/support/click_log.h"

int main(int argc, char** argv) {
  const auto rows = argc == 3 ? psctl::ParseUnsigned(argv[1]) : std::nullopt;
  const auto seed = argc == 3 ? psctl::ParseUnsigned(argv[2]) : std::nullopt;
  if (!rows || !seed) {
    std::fputs("usage: make_sample ROWS SEED\n", stderr);
    return 2;
  }
  return std::fputs(psctl::test::ClickLog(*rows, *seed, true).c_str(), stdout) < 0 ? 1 : 0;
}
