#include "conv/conv.h"

#include "conv/methods.h"
#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

// The pairs of an output and a tap that miss the padding.
int64_t links(const Axis& axis) {
  int64_t count = 0;
  for (int64_t at = 0; at < axis.output; ++at) {
    for (int64_t tap = 0; tap < axis.window; ++tap) count += axis.holds(axis.source(at, tap));
  }
  return count;
}

bool winograd_gains(const Convolution& c) {
  for (const Axis& axis : {c.rows, c.columns}) {
    if (axis.window != 3 || axis.stride != 1 || axis.dilation != 1) return false;
  }
  // The search for equal windows numbers them in 32 bits.
  if (std::max(c.input_pixels(), c.output_pixels()) > INT32_MAX / 2) return false;
  // Transforms, in the time of one product of a channel and a filter in one plane.
  constexpr double kPerChannel = 10, kPerWeight = 12;
  const double tiles = c.batch * ceil_div(c.rows.output, kTile) * ceil_div(c.columns.output, kTile);
  const double per_tile = 1 + kPerChannel / c.channels + kPerChannel / c.filters;
  return kPlanes * (tiles * per_tile + kPerWeight) < c.batch * links(c.rows) * links(c.columns);
}

bool is_empty(const Convolution& c) {
  return !c.input_pixels() || !c.output_pixels() || !c.filter_size();
}

}  // namespace

const Method& method_for(const Convolution& c, bool whole) {
  if (!c.is_flat() || c.slices.before) return by_slices;
  if (c.groups == c.channels && (c.groups > 1 || c.filters == 1)) return by_channels;
  if (c.taps() == 1) return by_taps;
  if (c.groups > 1) return c.channels / c.groups < kPanel ? by_windows : by_taps;
  if (c.channels < kLine) return by_windows;
  return whole && winograd_gains(c) ? by_winograd : by_taps;
}

void convolve(const Executor& executor, const Convolution& c, const float* x, const float* filter,
              float* y) {
  if (is_empty(c)) return void(std::fill_n(y, c.output_pixels() * c.filters, 0.f));
  method_for(c).convolve(executor, c, x, filter, y);
}

void input_grad(const Executor& executor, const Convolution& c, const float* y_grad,
                const float* filter, float* x_grad) {
  if (is_empty(c)) return void(std::fill_n(x_grad, c.input_pixels() * c.channels, 0.f));
  method_for(c).input_grad(executor, c, y_grad, filter, x_grad);
}

void filter_grad(const Executor& executor, const Convolution& c, const float* x,
                 const float* y_grad, float* filter_grad) {
  if (is_empty(c)) return void(std::fill_n(filter_grad, c.filter_size(), 0.f));
  method_for(c).filter_grad(executor, c, x, y_grad, filter_grad);
}

}  // namespace tf1train::conv
