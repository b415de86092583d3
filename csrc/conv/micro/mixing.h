// Weighted sums of rows or of pixels, for average pooling and resizing.
#pragma once

#include "conv/micro/floats.h"
#include "conv/window_kernels.h"

namespace tf1train::conv::sliding {
namespace {

void mix(const Mixture& given, int64_t outputs, const float* from, int64_t width, int64_t terms,
         float* to) {
  const Mixture m = given;
  for (int64_t output = 0; output < outputs; ++output, to += width) {
    const int64_t first = m.starts[output], end = m.starts[output + 1];
    const float divisor = terms * (end - first);
    const auto sum = [&](auto vectors, int64_t at, auto lanes) TF1TRAIN_INLINED {
      constexpr int kVectors = decltype(vectors)::value;
      Floats sums[kVectors] = {};
      for (int64_t i = first; i < end; ++i) {
        const float* source = from + m.sources[i] * width + at;
        unroll<kVectors>([&](auto v) TF1TRAIN_INLINED {
          sums[v] += lanes.load(source + v * kWidth) * m.weights[i];
        });
      }
      unroll<kVectors>([&](auto v) TF1TRAIN_INLINED {
        lanes.store(to + at + v * kWidth, terms ? sums[v] / divisor : sums[v]);
      });
    };
    int64_t done = 0;
    for (; done + 4 * kWidth <= width; done += 4 * kWidth) sum(Int<4>{}, done, AllLanes{});
    for_each_vector(width - done, [&](int64_t at, auto lanes)
                                      TF1TRAIN_INLINED { sum(Int<1>{}, done + at, lanes); });
  }
}

void interpolate(const float* top, const float* bottom, float fraction, const Between* columns,
                 int64_t count, int64_t channels, float* to) {
  for (int64_t i = 0; i < count; ++i, to += channels) {
    const Between column = columns[i];
    for_each_vector(channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      const auto along = [&](const float* row) TF1TRAIN_INLINED {
        const Floats left = lanes.load(row + column.first * channels + at);
        return left + (lanes.load(row + column.second * channels + at) - left) * column.fraction;
      };
      const Floats upper = along(top);
      lanes.store(to + at, upper + (along(bottom) - upper) * fraction);
    });
  }
}

}  // namespace
}  // namespace tf1train::conv::sliding
