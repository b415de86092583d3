// A gate is a batch norm with a mean of zero and one scale for each image, so it uses those loops.
#include <vector>

#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

// Calls task(image, first element, pixels, number) for blocks that are each within one image.
template <class Task>
void for_each_block(const Executor& executor, const Gated& g, const Blocks& blocks, Task task) {
  const int64_t threads = threads_for_elements(g.batch * g.pixels * g.channels);
  executor.for_each(g.batch * blocks.count(), threads, [&](int64_t i) {
    const int64_t image = i / blocks.count();
    const Range pixels = blocks[i % blocks.count()];
    task(image, (image * g.pixels + pixels.begin) * g.channels, pixels.size(), i);
  });
}

}  // namespace

void gate(const Executor& executor, const Gated& g, const float* gates, const float* offsets,
          const float* side, Activation activation, float* y) {
  if (g.channels == 0) return;
  const std::vector<float> zeros(g.channels);
  const auto apply = [&](int64_t image, int64_t at, int64_t pixels, int64_t) {
    const int64_t own = image * g.channels;
    kernels_of(executor).normalize({g.x + at, shifted(side, at), zeros.data(), gates + own,
                                    offsets ? offsets + own : zeros.data(), y + at, activation},
                                   pixels, g.channels);
  };
  for_each_block(executor, g, blocks_for_sums(g.pixels, g.channels), apply);
}

void gates_grad(const Executor& executor, const Gated& g, const ResidualGrad& r, float* out) {
  if (g.channels == 0) return;
  const Blocks blocks = blocks_for_sums(g.pixels, g.channels);
  const int64_t stride = round_up(g.channels, kLine);
  const std::vector<float> zeros(g.channels);
  Buffer buffer;
  float* parts = buffer.reserve(g.batch * blocks.count() * stride);
  for_each_block(executor, g, blocks, [&](int64_t, int64_t at, int64_t pixels, int64_t i) {
    float* unused = Scratch::of_this_thread().discarded.reserve(stride);
    std::fill_n(unused, stride, 0.f);
    std::fill_n(parts + i * stride, stride, 0.f);
    kernels_of(executor).sum_gradients(
        {r.grad + at, shifted(r.other_grad, at), shifted(r.activated, at), g.x + at, zeros.data(),
         shifted(r.total, at), unused, parts + i * stride, r.is_relu6},
        pixels, g.channels);
  });
  for (int64_t image = 0; image < g.batch; ++image) {
    std::vector<double> sums(g.channels);
    for (int64_t i = image * blocks.count(); i < (image + 1) * blocks.count(); ++i) {
      for (int64_t c = 0; c < g.channels; ++c) sums[c] += parts[i * stride + c];
    }
    std::copy(sums.begin(), sums.end(), out + image * g.channels);
  }
}

}  // namespace tf1train::conv
