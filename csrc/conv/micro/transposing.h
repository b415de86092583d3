// Transposes a matrix in squares as wide as a vector.
#pragma once

#include "conv/micro/floats.h"

namespace tf1train::conv::sliding {
namespace {

void transpose_matrix(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                      float* to, int64_t to_stride) {
  if (rows < kWidth || columns < kWidth) {
    if (rows < columns) {
      for (int64_t r = 0; r < rows; ++r) {
        for (int64_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
      }
    } else {
      for (int64_t c = 0; c < columns; ++c) {
        for (int64_t r = 0; r < rows; ++r) to[c * to_stride + r] = from[r * from_stride + c];
      }
    }
    return;
  }
  // The last square on each axis overlaps the one before it.
  const auto within = [](int64_t at, int64_t size) {
    return at + kWidth > size ? size - kWidth : at;
  };
  for (int64_t column = 0; column < columns; column += kWidth) {
    for (int64_t row = 0; row < rows; row += kWidth) {
      const int64_t r = within(row, rows), c = within(column, columns);
      Floats square[kWidth];
      unroll<kWidth>([&](auto i)
                         TF1TRAIN_INLINED { square[i] = load(from + (r + i) * from_stride + c); });
      transpose(square);
      unroll<kWidth>([&](auto i)
                         TF1TRAIN_INLINED { store(to + (c + i) * to_stride + r, square[i]); });
    }
  }
}

}  // namespace
}  // namespace tf1train::conv::sliding
