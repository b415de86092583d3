// Convolutions whose results have very few channels. Vectors run across the channels that are read.
#include "conv/methods.h"
#include "conv/sliding.h"
#include "conv/spans.h"

namespace tf1train::conv {
namespace {

// For each tap, `weights` has a row for each channel of the result.
void gather(const Executor& executor, const Convolution& c, bool is_backward, const float* from,
            const float* weights, float* to) {
  const auto dot = sliding_kernels_of(executor).dot;
  const int64_t depth = is_backward ? c.filters : c.channels;
  const int64_t width = is_backward ? c.channels : c.filters;
  const Spans columns(c.columns, is_backward);
  const int64_t rows = c.batch * (is_backward ? c.rows.input : c.rows.output);
  const int64_t work = ceil_div(c.filter_size() * c.output_pixels(), rows * kLine);
  for_each_rows(executor, rows, work, [&](Range block) {
    RowRuns<const float>(c.rows, columns, {from, depth}, {weights, depth * width})
        .each(block, [&](const sliding::Run& run, const float* const* taps, int64_t pixel) {
          dot(run, taps, width, to + pixel * width, columns.step * width);
        });
  });
}

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  Buffer buffer;
  float* weights = buffer.reserve(c.filter_size());
  for (int64_t at = 0; at < c.filter_size(); at += c.channels * c.filters) {
    transpose(executor, {filter + at, c.filters}, c.channels, c.filters,
              {weights + at, c.channels});
  }
  gather(executor, c, false, x, weights, y);
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  gather(executor, c, true, y_grad, filter, x_grad);
}

}  // namespace

const Method by_dots = {forward, backward, nullptr};

}  // namespace tf1train::conv
