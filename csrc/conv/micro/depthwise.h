// Convolutions of a run of windows, with vectors across the channels that they read.
#pragma once

#include "conv/micro/floats.h"
#include "conv/window_kernels.h"

namespace tf1train::conv::sliding {
namespace {

// Several windows share each load of the weights, and hide the latency of each other's sums.
template <int kWindows>
TF1TRAIN_INLINE void weigh_some(const Run& run, int64_t first, const float* const* weights,
                                float* y, int64_t y_step) {
  for_each_vector(run.channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    Floats sums[kWindows] = {};
    for (int64_t tap = 0; tap < run.taps; ++tap) {
      const Floats weight = lanes.load(weights[tap] + at);
      const float* pixel = run.pixels[tap] + first * run.step + at;
      unroll<kWindows>(
          [&](auto i) TF1TRAIN_INLINED { sums[i] += lanes.load(pixel + i * run.step) * weight; });
    }
    unroll<kWindows>([&](auto i)
                         TF1TRAIN_INLINED { lanes.store(y + (first + i) * y_step + at, sums[i]); });
  });
}

void weigh(const Run& given, const float* const* weights, float* y, int64_t y_step) {
  constexpr int kMost = 6;
  const Run run = given;
  int64_t first = 0;
  for (; first + kMost <= run.windows; first += kMost) {
    weigh_some<kMost>(run, first, weights, y, y_step);
  }
  if (first == run.windows) return;
  with_constant<kMost - 1>(run.windows - first, [&](auto few) TF1TRAIN_INLINED {
    weigh_some<decltype(few)::value>(run, first, weights, y, y_step);
  });
}

template <int kTaps>
void sum_for_taps(const Run run, int64_t first_tap, const float* y_grad, float* const* sums) {
  // So many windows stay in the first-level cache while each vector of channels passes over them.
  const int64_t most = run.channels > 256 ? 4 : run.channels > 64 ? 8 : 32;
  const float* pixels[kTaps];
  unroll<kTaps>([&](auto i) TF1TRAIN_INLINED { pixels[i] = run.pixels[first_tap + i]; });
  for (int64_t first = 0; first < run.windows; first += most) {
    const int64_t end = first + most < run.windows ? first + most : run.windows;
    for_each_vector(run.channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      Floats parts[kTaps] = {};
      for (int64_t window = first; window < end; ++window) {
        const Floats grad = lanes.load(y_grad + window * run.channels + at);
        const int64_t shift = window * run.step + at;
        // Only the last tap reads pixels that are new.
        __builtin_prefetch(pixels[kTaps - 1] + shift + most * run.step);
        __builtin_prefetch(y_grad + (window + most) * run.channels + at);
        unroll<kTaps>([&](auto i)
                          TF1TRAIN_INLINED { parts[i] += lanes.load(pixels[i] + shift) * grad; });
      }
      unroll<kTaps>([&](auto i) TF1TRAIN_INLINED {
        float* sum = sums[first_tap + i] + at;
        lanes.store(sum, lanes.load(sum) + parts[i]);
      });
    });
  }
}

void weights_grad(const Run& run, const float* y_grad, float* const* sums) {
  constexpr int kMost = 9;
  for (int64_t tap = 0; tap < run.taps; tap += kMost) {
    with_constant<kMost>(run.taps - tap, [&](auto taps) {
      sum_for_taps<decltype(taps)::value>(run, tap, y_grad, sums);
    });
  }
}

template <int kWindows, int kOutputs>
TF1TRAIN_INLINE void dot_some(const Run& run, int64_t first, const float* const* weights, float* y,
                              int64_t y_step) {
  Floats sums[kWindows][kOutputs] = {};
  for (int64_t tap = 0; tap < run.taps; ++tap) {
    const float *pixel = run.pixels[tap] + first * run.step, *rows = weights[tap];
    for_each_vector(run.channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      Floats weight[kOutputs];
      unroll<kOutputs>(
          [&](auto k) TF1TRAIN_INLINED { weight[k] = lanes.load(rows + k * run.channels + at); });
      unroll<kWindows>([&](auto i) TF1TRAIN_INLINED {
        const Floats value = lanes.load(pixel + i * run.step + at);
        unroll<kOutputs>([&](auto k) TF1TRAIN_INLINED { sums[i][k] += value * weight[k]; });
      });
    });
  }
  unroll<kWindows>([&](auto i) TF1TRAIN_INLINED {
    unroll<kOutputs>(
        [&](auto k) TF1TRAIN_INLINED { y[(first + i) * y_step + k] = cpu::sum_of(sums[i][k]); });
  });
}

void dot(const Run& given, const float* const* weights, int64_t outputs, float* y, int64_t y_step) {
  const Run run = given;
  with_constant<4>(outputs, [&](auto constant) {
    constexpr int kOutputs = decltype(constant)::value;
    constexpr int kMost = kOutputs == 1 ? 8 : kOutputs == 2 || kWidth == 16 ? 4 : 6 - kOutputs;
    // The last few are computed together with some that are done already.
    for (int64_t first = 0; run.windows >= kMost && first < run.windows; first += kMost) {
      const int64_t start = first + kMost > run.windows ? run.windows - kMost : first;
      dot_some<kMost, kOutputs>(run, start, weights, y, y_step);
    }
    for (int64_t first = 0; run.windows < kMost && first < run.windows; ++first) {
      dot_some<1, kOutputs>(run, first, weights, y, y_step);
    }
  });
}

}  // namespace
}  // namespace tf1train::conv::sliding
