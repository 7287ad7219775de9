// The settings of [[heads]], and the columns that they are trained on.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace psctl {

// A column that is read for training, but that no net sees.
struct Target {
  enum class Kind {
    kLabel,
    kAmount,  // Not negative, and 1 if it has no value.
    kNumber,  // For an accessor, and 0 if it has no value.
  };

  std::string column;
  Kind kind = Kind::kLabel;
  std::optional<std::string> positive;  // The text of a positive label, if it is not a number.
};

// One prediction that every net makes.
struct Head {
  std::string name;
  size_t target = 0;
  double weight = 1;
  std::vector<size_t> hidden;  // The widths of the head's own layers, above the shared layers.

  // The index of an earlier head that must be positive for this head to be positive. The net then
  // outputs the conditional probability, and is trained on its product with the earlier head's
  // probability.
  std::optional<size_t> given;
};

}  // namespace psctl
