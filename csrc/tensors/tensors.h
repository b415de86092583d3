// Softmax and its cross entropies, ranks, sums of rows, transposes and random numbers, in float32,
// for AVX2 and AVX-512. No result depends on the number of threads.
#pragma once

#include <vector>

#include "common/executor.h"

namespace tf1train::tensors {

using cpu::Executor;

// A row that holds a NaN or plus infinity, or only minus infinity, gives only NaNs. Each result
// with the shape of the logits may take their place.
struct Logits {
  const float* values;
  int64_t rows, classes;
};

void softmax(const Executor&, const Logits&, float* out);
void log_softmax(const Executor&, const Logits&, float* out);
// A loss for each row, and its gradient. `labels` has the shape of the logits.
void cross_entropy(const Executor&, const Logits&, const float* labels, float* losses, float* grad);
// The same with a class for each row.
void sparse_cross_entropy(const Executor&, const Logits&, const int64_t* labels, float* losses,
                          float* grad);

// Local response normalisation: y = x * (bias + alpha * s) ^ -beta, where s sums the squares of the
// channels at most `radius` away. The bias is positive, and alpha is not negative.
struct Responses {
  const float* x;
  int64_t pixels, channels, radius;
  float bias, alpha, beta;
};

void normalize_locally(const Executor&, const Responses&, float* y);
void normalize_locally_grad(const Executor&, const Responses&, const float* y, const float* y_grad,
                            float* x_grad);

// As the C library's powf, to within its last bit. The exponent is finite, and `out` may be
// `bases`.
void power(const Executor&, const float* bases, int64_t count, float exponent, float* out);

bool has_nan(const Executor&, const float* values, int64_t count);

constexpr int64_t kMostRanked = 32;
// The k largest of each row in falling order, and the first of equal ones first. No score may be
// NaN. `values` may be null.
void top_k(const Executor&, const Logits& scores, int64_t k, float* values, int32_t* places);

// Term i is row i of `from`, or if there are sources row sources[i] times factors[i].
struct RowTerms {
  int64_t count, width;
  const float* from;
  const int64_t *targets, *sources = nullptr;
  const float* factors = nullptr;
};

// Each row of `out` is the sum, in order, of the terms whose target it is.
void sum_rows(const Executor&, const RowTerms&, int64_t rows, float* out);

// Axis i of the result is axis order[i] of `from`.
void permute(const Executor&, const std::vector<int64_t>& sizes, const std::vector<int64_t>& order,
             const float* from, float* to);

// The state of Philox 4x32-10 (Salmon et al., 2011), which gives four numbers for each counter.
struct Philox {
  uint64_t key, counter, stream;
};

// TensorFlow's numbers from 0 to 1, which are the last 23 bits of the generator's.
void fill_uniformly(const Executor&, Philox, int64_t count, float* out);

}  // namespace tf1train::tensors
