#include "conv/conv.h"

#include "conv/methods.h"
#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

bool is_empty(const Convolution& c) {
  return !c.input_pixels() || !c.output_pixels() || !c.filter_size();
}

}  // namespace

void convolve(const Executor& executor, const Convolution& c, const float* x, const float* filter,
              float* y) {
  if (is_empty(c)) return void(std::fill_n(y, c.output_pixels() * c.filters, 0.f));
  method_for_output(executor, c).convolve(executor, c, x, filter, y);
}

void input_grad(const Executor& executor, const Convolution& c, const float* y_grad,
                const float* filter, float* x_grad) {
  if (is_empty(c)) return void(std::fill_n(x_grad, c.input_pixels() * c.channels, 0.f));
  method_for_input_grad(executor, c, y_grad).input_grad(executor, c, y_grad, filter, x_grad);
}

void filter_grad(const Executor& executor, const Convolution& c, const float* x,
                 const float* y_grad, float* filter_grad) {
  if (is_empty(c)) return void(std::fill_n(filter_grad, c.filter_size(), 0.f));
  method_for_filter_grad(executor, c, y_grad).filter_grad(executor, c, x, y_grad, filter_grad);
}

}  // namespace tf1train::conv
