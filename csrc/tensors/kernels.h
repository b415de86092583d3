// The loops behind tensors.h, compiled once for each instruction set.
#pragma once

#include "tensors/tensors.h"

namespace tf1train::tensors {

struct Kernels {
  void (*softmax)(const Logits&, float* out);
  void (*log_softmax)(const Logits&, float* out);
  void (*cross_entropy)(const Logits&, const float* labels, float* losses, float* grad);
  void (*sparse_cross_entropy)(const Logits&, const int64_t* labels, float* losses, float* grad);
  // `rows` are zeros: room for all pixels, with a radius before, between and after them.
  void (*normalize_locally)(const Responses&, float* rows, float* y);
  void (*normalize_locally_grad)(const Responses&, float* rows, float* more_rows, const float* y,
                                 const float* y_grad, float* x_grad);
  void (*power)(const float* bases, int64_t count, float exponent, float* out);
  bool (*has_nan)(const float* values, int64_t count);
  void (*top_k)(const Logits&, int64_t k, float* values, int32_t* places);
  // Only the terms whose targets are from `first` up to `end`.
  void (*add_rows)(const RowTerms&, int64_t first, int64_t end, float* out);
  void (*fill_uniformly)(Philox, int64_t count, float* out);
};

extern const Kernels avx2_kernels, avx512_kernels;

}  // namespace tf1train::tensors
