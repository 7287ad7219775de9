// What each head's task makes of a net's output: its prediction, its loss, and the gradient.
// man/psctl-heads.7.md has the formulas. `logits` are one row's, as Objective::Logits gives them.
#pragma once

#include "engine/job/job.h"

namespace psctl {

// The log link limits its exponent to this size, so that every prediction is finite and positive.
inline constexpr double kMaxLinkExponent = 30;

// What the link of a numeric head multiplies the net's output by.
double LinkSlope(const Head& head);

// Applies the head's link to the net's output. For a head with `given`, the result is conditional.
double ApplyLink(const Head& head, double output);

// Returns a head's probability or number, including the probability of its `given` head.
double PredictionOf(const Job& job, size_t head, const float* logits);

// Returns what metrics take: the logit of a probability, or else the prediction.
inline double ScoreOf(const Job& job, size_t head, const float* logits) {
  return job.heads[head].IsNumeric() ? PredictionOf(job, head, logits) : logits[head];
}

// The significant digits that the job's predictions need in print. A label whose offset is large
// beside its spread needs more than a probability does.
int PredictionDigits(const Job& job);

// The loss that is reported for a numeric head, in the label's own unit: the squared error, the
// Huber loss or the Tweedie deviance.
double NumericLoss(const Head& head, double prediction, double label);

// The gradient that trains a numeric head, with respect to the net's output. It is that of
// NumericLoss, scaled to be about 1 in size for an untrained net, whatever the label's unit.
double NumericGradient(const Head& head, double output, double label);

}  // namespace psctl
