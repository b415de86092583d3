// Without strides, a convolution has a twin that runs from its outputs to its inputs, with the
// filter turned and transposed. Each is the other's gradient, so the twin can serve where its
// shape is the better one.
#include "conv/methods.h"
#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

Convolution twin_of(const Convolution& c) {
  const auto turn = [](const Axis& a) {
    return Axis{a.output, a.input, a.window, 1, a.dilation, (a.window - 1) * a.dilation - a.before};
  };
  return {{c.batch, c.filters, turn(c.rows), turn(c.columns)}, c.channels, c.groups};
}

void turn_filter(const Convolution& c, const float* filter, float* turned) {
  const int64_t depth = c.channels / c.groups, group = c.filters / c.groups;
  for (int64_t tap = 0; tap < c.taps(); ++tap) {
    const float* from = filter + (c.taps() - 1 - tap) * depth * c.filters;
    for (int64_t k = 0; k < c.filters; ++k) {
      float* to = turned + (tap * group + k % group) * c.channels + k / group * depth;
      for (int64_t channel = 0; channel < depth; ++channel) {
        to[channel] = from[channel * c.filters + k];
      }
    }
  }
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  Buffer buffer;
  float* turned = buffer.reserve(c.filter_size());
  turn_filter(c, filter, turned);
  by_windows.convolve(executor, twin_of(c), y_grad, turned, x_grad);
}

void sum_for_twin(const Executor& executor, const Convolution& c, const float* x,
                  const float* y_grad, float* filter_grad) {
  Buffer buffer;
  float* turned = buffer.reserve(c.filter_size());
  by_windows.filter_grad(executor, twin_of(c), y_grad, x, turned);
  turn_filter(twin_of(c), turned, filter_grad);
}

}  // namespace

const Method by_twin = {nullptr, backward, sum_for_twin};

bool has_twin(const Convolution& c) {
  const auto can_turn = [](const Axis& a) {
    return a.stride == 1 && a.before >= 0 && a.before <= (a.window - 1) * a.dilation;
  };
  return can_turn(c.rows) && can_turn(c.columns);
}

}  // namespace tf1train::conv
