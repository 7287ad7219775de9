#include "engine/model/loss.h"

#include <algorithm>
#include <cmath>

#include "engine/metrics/metrics.h"

namespace psctl {
namespace {

// One absurd label must not overflow an optimizer's state. None of the million labels that give a
// head its scale can be this many standard deviations from their mean.
constexpr double kMaxNumericGradient = 1000;

double HuberDelta(const Head& head) { return head.delta.value_or(head.scale().spread); }

// The prediction of the log link, over the label's center.
double RelativeMean(const Head& head, double output) {
  return std::exp(std::clamp(LinkSlope(head) * output, -kMaxLinkExponent, kMaxLinkExponent));
}

double TweedieDeviance(double power, double mean, double label) {
  if (label == 0) return 2 * std::pow(mean, 2 - power) / (2 - power);
  // The integral of x^(a - 1) from 1 to label / mean. This form keeps its digits when the two are
  // close, and when the power is 1.
  const double log_ratio = std::log(label / mean);
  const auto integral = [log_ratio](double a) {
    return a == 0 ? log_ratio : std::expm1(a * log_ratio) / a;
  };
  return 2 * std::pow(mean, 1 - power) * (label * integral(1 - power) - mean * integral(2 - power));
}

}  // namespace

double LinkSlope(const Head& head) {
  const LabelScale scale = head.scale();
  if (head.link() == Head::Link::kIdentity) return scale.spread;
  // For labels that vary by only a few percent, a whole unit of the exponent would be too coarse.
  return std::min(scale.spread / scale.center, 1.0);
}

double ApplyLink(const Head& head, double output) {
  if (head.link() == Head::Link::kLogit) return Sigmoid(output);
  if (head.link() == Head::Link::kLog) return head.scale().center * RelativeMean(head, output);
  return head.scale().center + LinkSlope(head) * output;
}

double PredictionOf(const Job& job, size_t head, const float* logits) {
  const Head& spec = job.heads[head];
  const double own = ApplyLink(spec, logits[head]);
  return spec.given && spec.IsNumeric() ? Sigmoid(logits[*spec.given]) * own : own;
}

int PredictionDigits(const Job& job) {
  constexpr int kFloatDigits = 9;
  double offset = 1;
  for (const Head& head : job.heads) {
    offset = std::max(offset, std::abs(head.scale().center) / head.scale().spread);
  }
  return kFloatDigits + static_cast<int>(std::min(std::log10(offset), 8.0));
}

double NumericLoss(const Head& head, double prediction, double label) {
  if (head.task == Head::Task::kTweedie) {
    // The probability of a `given` head may have rounded to 0.
    const double least = head.scale().center * std::exp(-kMaxLinkExponent);
    return TweedieDeviance(head.power, std::max(prediction, least), label);
  }
  const double error = std::abs(prediction - label);
  if (head.task == Head::Task::kRegression) return error * error;
  const double bounded = std::min(error, HuberDelta(head));
  return bounded * (error - bounded / 2);
}

double NumericGradient(const Head& head, double output, double label) {
  const double error = ApplyLink(head, output) - label;
  const double spread = head.scale().spread;
  double gradient = error / spread;
  if (head.task == Head::Task::kTweedie) {
    gradient *= std::pow(RelativeMean(head, output), 1 - head.power);
  } else if (head.task == Head::Task::kHuber) {
    const double delta = HuberDelta(head);
    gradient = std::clamp(error, -delta, delta) / std::min(delta, spread);
  }
  return std::clamp(gradient, -kMaxNumericGradient, kMaxNumericGradient);
}

}  // namespace psctl
