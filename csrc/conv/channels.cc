// Depthwise convolution. Channels that have several filters each are repeated first.
#include <vector>

#include "conv/methods.h"
#include "conv/sliding.h"
#include "conv/spans.h"

namespace tf1train::conv {
namespace {

// Without a stride, so many pixels of few channels count as one, which fills the vectors. The
// weights are repeated as often.
int64_t joined_pixels(const Convolution& c) {
  return c.columns.stride == 1 && c.filters % kLine && c.filters < 3 * kLine ? kLine : 1;
}

// Calls visit(run, the weights of its taps, its offset on its own side), with pixels joined.
template <class Weight, class Visit>
void for_each_run(const Convolution& c, const Spans& columns, const float* from, Weight* weights,
                  Range rows, Visit visit) {
  const int64_t depth = c.filters, joined = joined_pixels(c);
  std::vector<const float*> rest(joined > 1 ? c.taps() : 0);
  RowRuns<Weight>(c.rows, columns, {from, depth}, {weights, joined * depth})
      .each(rows, [&](const sliding::Run& run, Weight* const* taps, int64_t pixel) {
        if (joined == 1) return visit(run, taps, pixel * depth);
        const int64_t whole = run.windows / joined, done = whole * joined * depth;
        if (whole)
          visit({run.pixels, run.taps, joined * depth, whole, joined * depth}, taps, pixel * depth);
        if (run.windows % joined == 0) return;
        for (int64_t i = 0; i < run.taps; ++i) rest[i] = run.pixels[i] + done;
        visit({rest.data(), run.taps, run.windows % joined * depth, 1, 0}, taps,
              pixel * depth + done);
      });
}

// Both sides have `c.filters` channels.
void gather(const Executor& executor, const Convolution& c, bool is_backward, const float* from,
            const float* filter, float* to) {
  const auto weigh = sliding_kernels_of(executor).weigh;
  const int64_t joined = joined_pixels(c);
  Buffer buffer;
  float* weights = buffer.reserve(joined * c.filter_size());
  for (int64_t i = 0; i < c.taps() * joined; ++i) {
    std::copy_n(filter + i / joined * c.filters, c.filters, weights + i * c.filters);
  }
  const Spans columns(c.columns, is_backward);
  const int64_t rows = c.batch * (is_backward ? c.rows.input : c.rows.output);
  const int64_t work = columns.size * c.filters * ceil_div(c.taps(), 9);
  for_each_rows(executor, rows, work, [&](Range block) {
    for_each_run(c, columns, from, weights, block,
                 [&](const sliding::Run& run, const float* const* taps, int64_t at) {
                   weigh(run, taps, to + at, columns.step * run.channels);
                 });
  });
}

int64_t multiplier(const Convolution& c) { return c.filters / c.channels; }

const float* repeat_channels(const Executor& executor, const Convolution& c, const float* x,
                             Buffer& buffer) {
  const int64_t times = multiplier(c);
  if (times == 1) return x;
  float* repeated = buffer.reserve(c.input_pixels() * c.filters);
  for_each_rows(executor, c.input_pixels() * c.channels, times, [&](Range part) {
    for (int64_t copy = 0; copy < times; ++copy) {
      for (int64_t i = part.begin; i < part.end; ++i) repeated[i * times + copy] = x[i];
    }
  });
  return repeated;
}

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  Buffer buffer;
  gather(executor, c, false, repeat_channels(executor, c, x, buffer), filter, y);
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  const int64_t times = multiplier(c);
  if (times == 1) return gather(executor, c, true, y_grad, filter, x_grad);
  Buffer buffer;
  float* repeated = buffer.reserve(c.input_pixels() * c.filters);
  gather(executor, c, true, y_grad, filter, repeated);
  for_each_rows(executor, c.input_pixels() * c.channels, times, [&](Range part) {
    for (int64_t i = part.begin; i < part.end; ++i) x_grad[i] = repeated[i * times];
    for (int64_t copy = 1; copy < times; ++copy) {
      for (int64_t i = part.begin; i < part.end; ++i) x_grad[i] += repeated[i * times + copy];
    }
  });
}

// Slices of the rows, whose number depends on the shape alone, are summed apart and then in order.
void sum_over_rows(const Executor& executor, const Convolution& c, const float* x,
                   const float* y_grad, float* filter_grad) {
  constexpr int64_t kFloatsInSlice = 32 << 10, kPixelsInSlice = 128, kMostSlices = 256;
  const auto weights_grad = sliding_kernels_of(executor).weights_grad;
  const int64_t joined = joined_pixels(c), size = round_up(joined * c.filter_size(), kLine);
  const int64_t floats = c.output_pixels() * c.filters;
  const Blocks slices(
      {0, c.batch * c.rows.output},
      std::min({floats / kFloatsInSlice, c.output_pixels() / kPixelsInSlice, kMostSlices}));
  const Spans columns(c.columns, false);
  Buffer inputs, buffer;
  x = repeat_channels(executor, c, x, inputs);
  float* parts = buffer.reserve(slices.count() * size);
  executor.for_each(slices.count(), threads_for_elements(floats), [&](int64_t slice) {
    std::fill_n(parts + slice * size, size, 0.f);
    for_each_run(c, columns, x, parts + slice * size, slices[slice],
                 [&](const sliding::Run& run, float* const* sums, int64_t at) {
                   weights_grad(run, y_grad + at, sums);
                 });
  });
  const auto add = kernels_of(executor).add;
  for (int64_t slice = 1; slice < slices.count(); ++slice) add(parts + slice * size, size, parts);
  std::fill_n(filter_grad, c.filter_size(), 0.f);
  for (int64_t i = 0; i < c.taps() * joined; ++i) {
    add(parts + i * c.filters, c.filters, filter_grad + i / joined * c.filters);
  }
}

}  // namespace

const Method by_channels = {forward, backward, sum_over_rows};

}  // namespace tf1train::conv
