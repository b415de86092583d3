#include "conv/matmul.h"
#include "conv/methods.h"

namespace tf1train::conv {
namespace {

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  multiply_matrices(executor,
                    {c.output_pixels(), c.channels, c.filters, Operand::stored(x, c.channels),
                     Operand::stored(filter, c.filters), y, c.filters});
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  multiply_matrices(executor,
                    {c.output_pixels(), c.filters, c.channels, Operand::stored(y_grad, c.filters),
                     Operand::stored(filter, c.filters, true), x_grad, c.channels});
}

void sum_over_pixels(const Executor& executor, const Convolution& c, const float* x,
                     const float* y_grad, float* filter_grad) {
  multiply_matrices(executor,
                    {c.channels, c.output_pixels(), c.filters, Operand::stored(x, c.channels, true),
                     Operand::stored(y_grad, c.filters), filter_grad, c.filters});
}

}  // namespace

const Method by_matrices = {forward, backward, sum_over_pixels};

}  // namespace tf1train::conv
