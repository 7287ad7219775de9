// The settings of [[heads]], and the columns that they are trained on.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "engine/job/label_scale.h"

namespace psctl {

// A column that is read for training, but that no net sees.
struct Target {
  enum class Kind {
    kLabel,             // 0 or 1.
    kSoftLabel,         // From 0 to 1.
    kRealLabel,         // Any number.
    kNonNegativeLabel,  // Any number from 0 up.
    kClick,             // For an accessor: 1 if the column has a number above 0, and otherwise 0.
    kAmount,            // Not negative, and 1 if it has no value.
    kNumber,            // For an accessor, and 0 if it has no value.
  };

  std::string column;
  Kind kind = Kind::kLabel;
  std::optional<std::string> positive;       // The text of a positive label, if it is not a number.
  std::optional<double> max = std::nullopt;  // A higher numeric label is lowered to this.
  bool may_be_missing = false;  // Whether a label without a value is NaN, and no error.
};

// One prediction that every net makes. man/psctl-heads.7.md has the formulas.
struct Head {
  enum class Task { kBinary, kSoft, kRegression, kHuber, kTweedie };

  // How the net's output becomes a prediction. Weights keep their meaning between tasks that have
  // the same link.
  enum class Link { kLogit, kIdentity, kLog };

  static constexpr std::array kTaskNames = {"binary", "soft", "regression", "huber", "tweedie"};
  static constexpr std::array kLinkNames = {"logit", "identity", "log"};

  Link link() const {
    if (task == Task::kBinary || task == Task::kSoft) return Link::kLogit;
    return task == Task::kTweedie ? Link::kLog : Link::kIdentity;
  }
  const char* task_name() const { return kTaskNames.at(static_cast<size_t>(task)); }
  const char* link_name() const { return kLinkNames.at(static_cast<size_t>(link())); }

  // Whether the head predicts a number in the label's unit, and not a probability.
  bool IsNumeric() const { return link() != Link::kLogit; }
  bool NeedsFit() const { return IsNumeric() && !fit; }
  LabelScale scale() const { return fit.value_or(LabelScale()); }

  std::string name;
  size_t target = 0;
  double weight = 1;
  std::vector<size_t> hidden;  // The widths of the head's own layers, above the shared layers.

  // The index of an earlier binary head. Where that head is negative, this head's label is 0. The
  // net outputs the prediction for rows where it is positive, and this head's prediction is the
  // product of that and the earlier head's probability.
  std::optional<size_t> given;

  Task task = Task::kBinary;
  std::optional<double> delta;  // For kHuber, in the label's unit. If unset, the label's spread.
  double power = 0;             // For kTweedie.

  // For a numeric head. Like the fits of dense features, this is not a setting: a run computes it
  // from its first rows, and stores it in its checkpoints and models.
  std::optional<LabelScale> fit;
};

}  // namespace psctl
