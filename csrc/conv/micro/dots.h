// Matrix products whose vectors run along the depth, for sides that both lie that way in memory.
#pragma once

#include "conv/micro/products.h"

namespace tf1train::conv {
namespace {

constexpr int kDotRows = kWidth == 16 ? 5 : 3, kDotColumns = 4;
using Four = cpu::Vec<float, kDotColumns>;

// The sum of each vector's lanes. All four are added in the same order.
TF1TRAIN_INLINE Four sum_lanes(const Floats (&v)[kDotColumns]) {
  const auto join_pairs = [](Floats a, Floats b) TF1TRAIN_INLINED {
    return cpu::shuffle(a, b, [](int n) { return n / 4 * 4 + n % 2 * 2 + n / 2 % 2 * kWidth; }) +
           cpu::shuffle(a, b, [](int n) { return n / 4 * 4 + n % 2 * 2 + n / 2 % 2 * kWidth + 1; });
  };
  Floats all = join_pairs(join_pairs(v[0], v[1]), join_pairs(v[2], v[3]));
  all += cpu::shuffle(all, all, [](int lane) { return lane ^ 4; });
  if constexpr (kWidth == 16) all += cpu::shuffle(all, all, [](int lane) { return lane ^ 8; });
  return cpu::bits_as<Four>(all);
}

// `ahead` is a row of `right` to prefetch.
template <int kRows, int kColumns>
TF1TRAIN_INLINE void dot_tile(const Dots& d, int64_t row, int64_t column, const float* ahead) {
  const float *left = d.left.base + row * d.left.stride,
              *right = d.right.base + column * d.right.stride;
  Floats sums[kRows][kDotColumns];
  unroll<kRows * kDotColumns>(
      [&](auto i) TF1TRAIN_INLINED { sums[i / kDotColumns][i % kDotColumns] = Floats{}; });
  for_each_vector(d.depth, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    Floats down[kRows];
    unroll<kRows>([&](auto r)
                      TF1TRAIN_INLINED { down[r] = lanes.load(left + r * d.left.stride + at); });
    __builtin_prefetch(ahead + at, 0, 2);
    unroll<kColumns>([&](auto c) TF1TRAIN_INLINED {
      Floats across = lanes.load(right + c * d.right.stride + at);
      asm("" : "+v"(across));  // Or the compiler would load it again for each row.
      unroll<kRows>([&](auto r) TF1TRAIN_INLINED { sums[r][c] += down[r] * across; });
    });
  });
  unroll<kRows>([&](auto r) TF1TRAIN_INLINED {
    Four result = sum_lanes(sums[r]);
    if (d.addend.base) {
      const float* addend = d.addend.base + (row + r) * d.addend.stride + column;
      result += cpu::load_within<Four>(addend, kColumns);
    }
    if (d.relu) result = rectified(result);
    cpu::store_within(d.out.base + (row + r) * d.out.stride + column, result, kColumns);
  });
}

template <int kRows, int kColumns>
__attribute__((noinline)) void dot_strip(const Dots& d, int64_t row, int64_t end, int64_t column) {
  for (; row < end; row += kRows) {
    // The first tiles of a strip fetch the next strip's rows.
    const int64_t turn = (row + kRows - 1) / kDotRows;
    const int64_t ahead = column + (turn < kDotColumns ? kDotColumns + turn : 0);
    dot_tile<kRows, kColumns>(d, row, column, d.right.base + ahead * d.right.stride);
  }
}

void multiply_rows(const Dots& d) {
  const int64_t whole = d.rows - d.rows % kDotRows;
  for (int64_t column = 0; column < d.columns; column += kDotColumns) {
    with_constant<kDotColumns>(d.columns - column, [&](auto columns) {
      constexpr int kColumns = decltype(columns)::value;
      if (whole > 0) dot_strip<kDotRows, kColumns>(d, 0, whole, column);
      if (whole == d.rows) return;
      with_constant<kDotRows - 1>(d.rows - whole, [&](auto few) {
        dot_strip<decltype(few)::value, kColumns>(d, whole, d.rows, column);
      });
    });
  }
}

}  // namespace
}  // namespace tf1train::conv
