#include <cmath>
#include <vector>

#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

// The sums of the blocks are added up in float64, in order.
class PixelBlocks {
 public:
  PixelBlocks(const Executor& executor, const BatchNorm& n)
      : executor_(executor),
        threads_(threads_for_elements(n.pixels * n.channels)),
        blocks_(blocks_for_sums(n.pixels, n.channels)) {}

  int64_t count() const { return blocks_.count(); }
  Range operator[](int64_t i) const { return blocks_[i]; }

  template <class Task>
  void each(Task task) const {
    executor_.for_each(count(), threads_, [&](int64_t i) { task(i, blocks_[i]); });
  }

  // A second pass starts where the first ended, which the cache still holds.
  template <class Task>
  void each_backwards(Task task) const {
    executor_.for_each(count(), threads_, [&](int64_t i) { task(blocks_[count() - 1 - i]); });
  }

 private:
  const Executor& executor_;
  int64_t threads_;
  Blocks blocks_;
};

double inverse_deviation(const BatchNorm& n, float variance) {
  return 1 / std::sqrt(double(variance) + n.epsilon);
}

}  // namespace

void batch_moments(const Executor& executor, const BatchNorm& n, float* mean, float* variance) {
  if (n.channels == 0) return;
  const PixelBlocks blocks(executor, n);
  const int64_t stride = round_up(n.channels, kLine);
  Buffer buffer;
  float* parts = buffer.reserve(2 * blocks.count() * stride);
  blocks.each([&](int64_t i, Range pixels) {
    kernels_of(executor).moments(n.x + pixels.begin * n.channels, pixels.size(), n.channels,
                                 parts + 2 * i * stride, parts + (2 * i + 1) * stride);
  });
  std::vector<double> sums(n.channels), squares(n.channels);
  for (int64_t i = 0; i < blocks.count(); ++i) {
    const double size = blocks[i].size();
    for (int64_t c = 0; c < n.channels; ++c) {
      const double from_first = double(parts[2 * i * stride + c]) - parts[c];
      sums[c] += size * from_first;
      squares[c] += parts[(2 * i + 1) * stride + c] + size * from_first * from_first;
    }
  }
  for (int64_t c = 0; c < n.channels; ++c) {
    const double from_first = sums[c] / n.pixels;
    mean[c] = n.pixels ? parts[c] + from_first : NAN;
    variance[c] = squares[c] / n.pixels - from_first * from_first;
  }
}

void batch_norm(const Executor& executor, const BatchNorm& n, const float* mean,
                const float* variance, const float* beta, const float* side, Activation activation,
                float* y) {
  if (n.channels == 0) return;
  Buffer buffer;
  float* scale = buffer.reserve(n.channels);
  for (int64_t c = 0; c < n.channels; ++c)
    scale[c] = n.gamma[c] * inverse_deviation(n, variance[c]);
  PixelBlocks(executor, n).each_backwards([&](Range pixels) {
    const int64_t at = pixels.begin * n.channels;
    kernels_of(executor).normalize(
        {n.x + at, shifted(side, at), mean, scale, beta, y + at, activation}, pixels.size(),
        n.channels);
  });
}

void batch_norm_grad(const Executor& executor, const BatchNorm& n, const BatchNormGrad& g) {
  if (n.channels == 0) return;
  const Kernels& kernels = kernels_of(executor);
  const PixelBlocks blocks(executor, n);
  const int64_t stride = round_up(n.channels, kLine);
  Buffer buffer;
  float* scale = buffer.reserve((3 + 2 * blocks.count()) * stride);
  float *slope = scale + stride, *offset = slope + stride, *parts = offset + stride;
  blocks.each([&](int64_t i, Range pixels) {
    const int64_t at = pixels.begin * n.channels;
    float* own = parts + 2 * i * stride;
    std::fill_n(own, 2 * stride, 0.f);
    kernels.sum_gradients({g.grad + at, shifted(g.other_grad, at), shifted(g.activated, at),
                           n.x + at, g.mean, shifted(g.total, at), own, own + stride, g.is_relu6},
                          pixels.size(), n.channels);
  });
  std::vector<double> sums(n.channels), moments(n.channels);
  for (int64_t i = 0; i < blocks.count(); ++i) {
    for (int64_t c = 0; c < n.channels; ++c) {
      sums[c] += parts[2 * i * stride + c];
      moments[c] += parts[(2 * i + 1) * stride + c];
    }
  }
  for (int64_t c = 0; c < n.channels; ++c) {
    const double inverse = inverse_deviation(n, g.variance[c]), factor = n.gamma[c] * inverse;
    g.beta_grad[c] = sums[c];
    g.gamma_grad[c] = n.pixels ? moments[c] * inverse : 0;
    scale[c] = factor;
    slope[c] = -factor * inverse * inverse * moments[c] / n.pixels;
    offset[c] = -factor * sums[c] / n.pixels;
  }
  const float* total = g.total ? g.total : g.grad;
  blocks.each_backwards([&](Range pixels) {
    const int64_t at = pixels.begin * n.channels;
    kernels.normalize_grad({total + at, n.x + at, g.mean, scale,
                            g.moments_are_the_batchs ? slope : nullptr, offset, g.x_grad + at},
                           pixels.size(), n.channels);
  });
}

}  // namespace tf1train::conv
