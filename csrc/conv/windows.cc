#include "conv/methods.h"
#include "conv/products.h"
#include "conv/strip.h"

namespace tf1train::conv {
namespace {

constexpr int64_t kPixelsInBlock = 192;

int64_t rows_in_block(const Convolution& c) { return ceil_div(kPixelsInBlock, c.columns.output); }

Region next_inputs(const Convolution& c, Range rows, const float* x) {
  return after(rows, c.batch * c.rows.output, x, c.input_pixels(), c.channels, {0, c.channels});
}

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  const Kernels& kernels = kernels_of(executor);
  const Blocks blocks = Blocks::of_at_most(rows_in_block(c), {0, c.batch * c.rows.output});
  executor.for_each(blocks.count(), threads_for(c), [&](int64_t task) {
    const Range rows = blocks[task];
    const Strip strip(kernels, c, x, rows, {0, c.filters});
    const int64_t pixels = strip.starts.size();
    Upcoming upcoming(pixels * c.filter_size());
    upcoming.add(next_inputs(c, rows, x));

    for_each_group(c.filters / c.groups, {0, c.filters}, [&](int64_t g, Range filters) {
      const Matrix windows{{strip.base + g * (c.channels / c.groups), 1, strip.starts.data()},
                           strip.entries.data(),
                           pixels,
                           window_size(c)};
      multiply(kernels, windows, Weights{filter, c.filters, false}, filters,
               {y + rows.begin * c.columns.output * c.filters, c.filters}, false, upcoming);
    });
  });
}

// Computes each window's gradient, and adds it to the pixels under it.
void backward_by_scattering(const Executor& executor, const Convolution& c, const float* y_grad,
                            const float* filter, float* x_grad) {
  const Kernels& kernels = kernels_of(executor);
  const Axis &down = c.rows, &across = c.columns;
  const int64_t outputs = down.output * across.output, stride = odd_lines(window_size(c));
  const int64_t line_size = across.input * c.channels;
  const auto scatter = [&](const float* window, int64_t pixel, float* image) {
    const int64_t y = pixel / across.output, x = pixel % across.output;
    int64_t first = 0, end = across.window;
    while (first < end && !across.holds(across.source(x, first))) ++first;
    while (first < end && !across.holds(across.source(x, end - 1))) --end;
    const int64_t run = across.dilation == 1 ? end - first : 1;
    for (int64_t r = 0; r < down.window; ++r) {
      for (int64_t s = first; s < end && down.holds(down.source(y, r)); s += run) {
        kernels.add(window + (r * across.window + s) * c.channels, run * c.channels,
                    image + down.source(y, r) * line_size + across.source(x, s) * c.channels);
      }
    }
  };
  // Windows overlap, so an image is one task.
  executor.for_each(c.batch, threads_for(c), [&](int64_t index) {
    float* image = x_grad + index * down.input * line_size;
    std::fill_n(image, down.input * line_size, 0.f);
    Blocks::of_at_most(kPixelsInBlock, {0, outputs}, 6).each([&](Range pixels) {
      float* windows = Scratch::of_this_thread().out.reserve(pixels.size() * stride);
      const Matrix grads{{y_grad + (index * outputs + pixels.begin) * c.filters, c.filters},
                         nullptr,
                         pixels.size(),
                         c.filters};
      Upcoming nothing(1);
      multiply(kernels, grads, Weights{filter, c.filters, true}, {0, window_size(c)},
               {windows, stride}, false, nothing);
      for (int64_t i = 0; i < pixels.size(); ++i)
        scatter(windows + i * stride, pixels.begin + i, image);
    });
  });
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  const auto method = c.groups == 1 ? backward_by_scattering
                      : has_twin(c) ? by_twin.input_grad
                                    : by_taps.input_grad;
  method(executor, c, y_grad, filter, x_grad);
}

void sum_over_windows(const Executor& executor, const Convolution& c, const float* x,
                      const float* y_grad, float* filter_grad) {
  const Kernels& kernels = kernels_of(executor);
  const int64_t group = c.filters / c.groups;
  const auto add = [&](Range rows, Range entries, Range filters, bool is_first, float* sums) {
    const Strip strip(kernels, c, x, rows, filters);
    const int64_t pixels = strip.starts.size();
    Upcoming upcoming(pixels * entries.size() * filters.size());
    if (filters.size() == c.filters) upcoming.add(next_inputs(c, rows, x));
    upcoming.add(
        after(rows, c.batch * c.rows.output, y_grad, c.output_pixels(), c.filters, filters));
    const Gradients grads{{y_grad + rows.begin * c.columns.output * c.filters, c.filters}};
    for_each_group(group, filters, [&](int64_t g, Range columns) {
      const float* first = strip.base + (g - filters.begin / group) * (c.channels / c.groups);
      const Matrix transposed{{first, 1, strip.entries.data() + entries.begin},
                              strip.starts.data(),
                              entries.size(),
                              pixels};
      multiply(kernels, transposed, grads, columns, {sums + entries.begin * c.filters, c.filters},
               !is_first, upcoming);
    });
  };
  sum_filter_grad(executor, c, c.batch * c.rows.output, rows_in_block(c), window_size(c),
                  filter_grad, add);
}

}  // namespace

const Method by_windows = {forward, backward, sum_over_windows};

}  // namespace tf1train::conv
