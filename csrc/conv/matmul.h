// Products of float32 matrices of any shape. No result depends on the number of threads.
#pragma once

#include <vector>

#include "common/executor.h"

namespace tf1train::conv {

// One of its two strides is 1.
struct Operand {
  const float* base;
  int64_t row_stride, column_stride;

  static Operand stored(const float* base, int64_t width, bool is_transposed = false) {
    return is_transposed ? Operand{base, 1, width} : Operand{base, width, 1};
  }
  Operand from(int64_t row, int64_t column) const {
    return {base + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Operand transposed() const { return {base, column_stride, row_stride}; }
};

// out = left * right + addend, and then perhaps ReLU.
struct MatMul {
  int64_t rows, depth, columns;
  Operand left, right;
  float* out;
  int64_t out_stride;
  // It may be null, or `out` itself. With a stride of zero it is a bias.
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  bool relu = false;
};

// Repeats a product `size` times, each time so many floats further on.
struct BatchAxis {
  int64_t size, left, right, out, addend;
};

void multiply_matrices(const cpu::Executor&, MatMul, std::vector<BatchAxis> batch = {});

}  // namespace tf1train::conv
