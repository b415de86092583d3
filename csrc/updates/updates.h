// Optimizers' updates, each in one pass over its variables.
#pragma once

#include <cstdint>

#include "common/executor.h"

namespace tf1train::updates {

// With the variables, and then the settings, in the order of TensorFlow's op of that name.
enum class Rule {
  kGradientDescent,  // weights; rate
  kMomentum,         // weights, sum; rate, momentum
  kKerasMomentum,    // weights, sum; rate, momentum
  kAdagrad,          // weights, squares; rate
  kAdagradV2,        // weights, squares; rate, epsilon
  kAdadelta,         // weights, square, step's square; rate, decay, epsilon
  kRmsProp,          // weights, square, step; rate, decay, momentum, epsilon
  kCenteredRmsProp,  // weights, mean, square, step; rate, decay, momentum, epsilon
  kAdam,             // weights, mean, square; both decays' powers, rate, both decays, epsilon
};

constexpr int kMostVariables = 4, kMostSettings = 6;

struct Dense {
  Rule rule;
  bool uses_nesterov;
  int64_t size;
  float* variables[kMostVariables];
  float settings[kMostSettings];
  const float* grad;
};

void apply(const cpu::Executor&, const Dense&);

// A table that decays everywhere, and gains a row of `added` at each of some rows.
struct Average {
  float* values;
  float decay;
  const float* added;
};

// One average alone, or Adam's two, which then move all the weights.
struct Sparse {
  int64_t height, width;
  int64_t count;
  const int64_t* rows;  // Each is below `height`. They may repeat.
  Average mean, square;
  float* weights;  // Or null, if there is no square.
  float rate, epsilon;
};

void apply(const cpu::Executor&, const Sparse&);

}  // namespace tf1train::updates
