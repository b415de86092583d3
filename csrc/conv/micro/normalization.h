// Batch norm's passes. They read memory in order, and keep their sums in the first-level cache.
#pragma once

#include "conv/micro/floats.h"

namespace tf1train::conv {
namespace {

// Calls visit(first element, pixels) for runs of a few pixels, which share loads of the sums.
template <class Visit>
TF1TRAIN_INLINE void for_each_run(int64_t pixels, int64_t channels, Visit visit) {
  int64_t pixel = 0;
  for (; pixel + 2 <= pixels; pixel += 2) visit(pixel * channels, Int<2>{});
  if (pixel < pixels) visit(pixel * channels, Int<1>{});
}

template <class Term>
TF1TRAIN_INLINE void sum_over_pixels(int64_t pixels, int64_t channels, float* sums, Term term) {
  for (int64_t c = 0; c < channels; ++c) sums[c] = 0;
  for_each_run(pixels, channels, [&](int64_t first, auto run) TF1TRAIN_INLINED {
    for_each_vector(channels, [&](int64_t c, auto lanes) TF1TRAIN_INLINED {
      Floats sum = term(first + c, c, lanes);
      if (run == 2) sum += term(first + channels + c, c, lanes);
      lanes.store(sums + c, lanes.load(sums + c) + sum);
    });
  });
}

void moments(const float* x, int64_t pixels, int64_t channels, float* mean, float* squares) {
  // Counted from the first pixel, a large mean costs the sum no digits.
  sum_over_pixels(pixels, channels, mean, [&](int64_t at, int64_t c, auto lanes) TF1TRAIN_INLINED {
    return lanes.load(x + at) - lanes.load(x + c);
  });
  for (int64_t c = 0; c < channels; ++c) mean[c] = x[c] + mean[c] / float(pixels);
  sum_over_pixels(pixels, channels, squares,
                  [&](int64_t at, int64_t c, auto lanes) TF1TRAIN_INLINED {
                    const Floats distance = lanes.load(x + at) - lanes.load(mean + c);
                    return distance * distance;
                  });
}

void normalize(const Normalization& given, int64_t pixels, int64_t channels) {
  const Normalization n = given;
  for (int64_t first = 0; first < pixels * channels; first += channels) {
    for_each_vector(channels, [&](int64_t c, auto lanes) TF1TRAIN_INLINED {
      const Floats centred = lanes.load(n.x + first + c) - lanes.load(n.mean + c);
      Floats y = centred * lanes.load(n.scale + c) + lanes.load(n.offset + c);
      if (n.side) y += lanes.load(n.side + first + c);
      // In this form a NaN stays.
      if (n.activation != Activation::kNone) y = y < 0 ? Floats{} : y;
      if (n.activation == Activation::kRelu6) y = y > 6 ? Floats{} + 6 : y;
      lanes.store(n.y + first + c, y);
    });
  }
}

void sum_gradients(const GradientSums& given, int64_t pixels, int64_t channels) {
  const GradientSums s = given;
  for_each_run(pixels, channels, [&](int64_t first, auto run) TF1TRAIN_INLINED {
    for_each_vector(channels, [&](int64_t c, auto lanes) TF1TRAIN_INLINED {
      Floats sum{}, moment{};
      unroll<decltype(run)::value>([&](auto pixel) TF1TRAIN_INLINED {
        const int64_t at = first + pixel * channels + c;
        Floats total = lanes.load(s.grad + at);
        if (s.other_grad) total += lanes.load(s.other_grad + at);
        // A product, as in TensorFlow, so that a gradient that is not finite shows.
        if (s.activated) {
          Floats activated = lanes.load(s.activated + at);
          if (s.is_relu6) activated = activated < 6 ? activated : Floats{};
          total *= one_if_positive(activated);
        }
        if (s.total) lanes.store(s.total + at, total);
        sum += total;
        moment += total * (lanes.load(s.x + at) - lanes.load(s.mean + c));
      });
      lanes.store(s.sum + c, lanes.load(s.sum + c) + sum);
      lanes.store(s.moment + c, lanes.load(s.moment + c) + moment);
    });
  });
}

void normalize_grad(const NormalizationGrad& given, int64_t pixels, int64_t channels) {
  const NormalizationGrad n = given;
  for (int64_t first = 0; first < pixels * channels; first += channels) {
    for_each_vector(channels, [&](int64_t c, auto lanes) TF1TRAIN_INLINED {
      Floats grad = lanes.load(n.total + first + c) * lanes.load(n.scale + c);
      if (n.slope) {
        const Floats centred = lanes.load(n.x + first + c) - lanes.load(n.mean + c);
        grad += centred * lanes.load(n.slope + c) + lanes.load(n.offset + c);
      }
      lanes.store(n.x_grad + first + c, grad);
    });
  }
}

}  // namespace
}  // namespace tf1train::conv
