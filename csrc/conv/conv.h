// Convolution, batch norm, gates, pooling and resizing, in NHWC float32, for AVX2 and AVX-512.
// Each call writes all of its outputs, and no result depends on the number of threads.
#pragma once

#include "common/executor.h"
#include "conv/problem.h"

namespace tf1train::conv {

using cpu::Executor;

void convolve(const Executor&, const Convolution&, const float* x, const float* filter, float* y);
void input_grad(const Executor&, const Convolution&, const float* y_grad, const float* filter,
                float* x_grad);
void filter_grad(const Executor&, const Convolution&, const float* x, const float* y_grad,
                 float* filter_grad);

// Every window must hold a pixel of the image or of its zeros.
void max_pool(const Executor&, const Pool&, const float* x, float* y);
// It goes to the first of a window's largest pixels, and with `relu` on through a ReLU that gave x.
void max_pool_grad(const Executor&, const Pool&, const float* x, const float* y_grad, bool relu,
                   float* x_grad);
// It goes to every pixel within 1e-5 of y, which is TensorFlow's rule for volumes.
void max_pool_grad_to_ties(const Executor&, const Pool&, const float* x, const float* y,
                           const float* y_grad, float* x_grad);
// Padding does not count.
void average_pool(const Executor&, const Windows&, const float* x, float* y);
void average_pool_grad(const Executor&, const Windows&, const float* y_grad, float* x_grad);

// No side may be zero.
void resize_bilinear(const Executor&, const Resizing&, const float* x, float* y);
void resize_bilinear_grad(const Executor&, const Resizing&, const float* y_grad, float* x_grad);
void resize_nearest_grad(const Executor&, const Resizing&, const float* y_grad, float* x_grad);

struct BatchNorm {
  int64_t pixels, channels;
  const float *x, *gamma;
  float epsilon;
};

// The variance is the biased one. Both are NaN if there are no pixels.
void batch_moments(const Executor&, const BatchNorm&, float* mean, float* variance);
// `side`, which may be null, is added before the ReLU. `y` may be `side` or x.
void batch_norm(const Executor&, const BatchNorm&, const float* mean, const float* variance,
                const float* beta, const float* side, Activation, float* y);

// The gradient of y is the sum of two, passed through the ReLU whose output was `activated`. It is
// written to `total`, which may be `grad`. All but `grad` may be null.
struct ResidualGrad {
  const float *grad, *other_grad, *activated;
  float* total = nullptr;
  bool is_relu6 = false;
};

// It needs `total` unless that would equal `grad`.
struct BatchNormGrad : ResidualGrad {
  const float *mean, *variance;
  bool moments_are_the_batchs;
  // `x_grad` may be `total`, `grad` or x.
  float *x_grad, *gamma_grad, *beta_grad;
};

void batch_norm_grad(const Executor&, const BatchNorm&, const BatchNormGrad&);

// Images of `pixels` each, to be multiplied by gates: one factor for each image and channel.
struct Gated {
  int64_t batch, pixels, channels;
  const float* x;
};

// `offsets`, laid out as the gates, and `side` are added before the ReLU, unless they are null.
void gate(const Executor&, const Gated&, const float* gates, const float* offsets,
          const float* side, Activation, float* y);
void gates_grad(const Executor&, const Gated&, const ResidualGrad&, float* out);

}  // namespace tf1train::conv
