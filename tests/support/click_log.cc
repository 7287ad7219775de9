#include "tests/support/click_log.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "engine/base/random.h"

namespace psctl::test {
namespace {

constexpr std::array kTags = {"books", "cars",  "fashion", "food",  "games",
                              "home",  "music", "pets",    "sport", "travel"};

// Low ids are the popular ones.
uint64_t DrawId(Random& random, uint64_t count) { return random.Below(1 + random.Below(count)); }

double Effect(uint64_t kind, uint64_t id) { return 2.0 * Random(0, kind, id).Uniform() - 1; }

}  // namespace

std::string ClickLog(size_t rows, uint64_t seed, bool conversions) {
  Random random(seed);
  std::string text =
      fmt::format("clicked,{}user,ad,site,tags,price,position\n", conversions ? "converted," : "");
  for (size_t row = 0; row < rows; ++row) {
    const uint64_t user = DrawId(random, 1500);
    const uint64_t ad = DrawId(random, 300);
    const uint64_t site = DrawId(random, 40);
    const uint64_t price = 1 + DrawId(random, 200);
    const uint64_t position = 1 + random.Below(5);
    double logit = -0.3 + Effect(1, user) + 1.5 * Effect(2, ad) + 0.7 * Effect(3, site) +
                   Effect(4, ad) * Effect(5, site) - 0.1 * std::log(price) -
                   0.5 * std::log(position);
    std::string tags;
    for (size_t tag = 0; tag < kTags.size(); ++tag) {
      if (random.Below(6) != 0) continue;
      tags += (tags.empty() ? "" : "|") + std::string(kTags[tag]);
      logit += 0.4 * Effect(6, tag);
    }
    const int clicked = random.Uniform() < 1 / (1 + std::exp(-logit)) ? 1 : 0;
    text += fmt::format("{},", clicked);
    if (conversions) {
      const bool buys = Random(seed, 7, row).Uniform() < 1 / (1 + std::exp(1 - 2 * Effect(7, ad)));
      text += clicked == 1 && buys ? "1," : "0,";
    }
    text += fmt::format("u{},ad{},site{},{},{},{}\n", user, ad, site, tags, price, position);
  }
  return text;
}

std::string WideThenNarrowLog(size_t wide_rows, size_t new_tags, size_t rows) {
  std::string text = ClickLog(rows - wide_rows, 1);
  std::string wide;
  for (size_t row = 0; row < wide_rows; ++row) {
    wide += fmt::format("{},u{},ad1,site1,", row % 2, row);
    for (size_t tag = 0; tag < new_tags; ++tag) wide += fmt::format("t{}|", row * new_tags + tag);
    wide += "home,1,1\n";
  }
  return text.insert(text.find('\n') + 1, wide);
}

}  // namespace psctl::test
