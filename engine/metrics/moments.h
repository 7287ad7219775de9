#pragma once

namespace psctl {

// The weighted mean and variance of some numbers. Unlike a sum of squares, it stays accurate when
// they share a large offset.
struct Moments {
  void Add(double value, double value_weight = 1) { Merge({value_weight, value, 0}); }

  void Merge(const Moments& other) {
    if (other.weight == 0) return;
    const double difference = other.mean - mean;
    const double share = other.weight / (weight + other.weight);
    squares += other.squares + difference * difference * weight * share;
    mean += difference * share;
    weight += other.weight;
  }

  double variance() const { return weight > 0 ? squares / weight : 0; }

  double weight = 0;
  double mean = 0;
  double squares = 0;  // Of the differences from the mean.
};

}  // namespace psctl
