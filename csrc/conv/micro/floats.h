// What all micro-kernels are written in.
#pragma once

#include "common/vectors.h"
#include "conv/kernels.h"

// For lambdas. One that became a call would pass its vectors through memory.
#define TF1TRAIN_INLINED __attribute__((always_inline))

namespace tf1train::conv {
namespace {

using cpu::AllLanes;
using cpu::for_each_vector;
using cpu::Int;
using cpu::Lanes;
using Floats = cpu::Vec<float>;
constexpr int kWidth = cpu::kLanes<float>;

TF1TRAIN_INLINE Floats load(const float* from) { return AllLanes::load(from); }
TF1TRAIN_INLINE void store(float* to, Floats v) { AllLanes::store(to, v); }

TF1TRAIN_INLINE Floats one_if_positive(Floats v) { return v > 0 ? Floats{} + 1 : Floats{}; }

template <class Visit, int... kIndex>
TF1TRAIN_INLINE void unroll(Visit visit, std::integer_sequence<int, kIndex...>) {
  (visit(Int<kIndex>{}), ...);
}

// Calls visit(i) for each constant i below N, so that arrays of vectors can live in registers.
template <int N, class Visit>
TF1TRAIN_INLINE void unroll(Visit visit) {
  unroll(visit, std::make_integer_sequence<int, N>{});
}

// Calls visit(n) with n, which is from 1 to kMost, as a constant.
template <int kMost, class Visit>
TF1TRAIN_INLINE void with_constant(int64_t n, Visit visit) {
  if constexpr (kMost > 1) {
    if (n < kMost) return with_constant<kMost - 1>(n, visit);
  }
  visit(Int<kMost>{});
}

// Exchanges one bit of the row's number with the same bit of the lane's.
template <int kBit>
TF1TRAIN_INLINE void exchange(Floats (&rows)[kWidth]) {
  unroll<kWidth>([&](auto i) TF1TRAIN_INLINED {
    if constexpr (kBit < kWidth && !(i & kBit)) {
      const Floats a = rows[i], b = rows[i + kBit];
      rows[i] = cpu::shuffle(a, b, [](int n) { return n & kBit ? kWidth + n - kBit : n; });
      rows[i + kBit] = cpu::shuffle(a, b, [](int n) { return n & kBit ? kWidth + n : n + kBit; });
    }
  });
}

// Two rounds of interleaving transpose each square of four, and then the squares change places.
TF1TRAIN_INLINE void transpose(Floats (&rows)[kWidth]) {
  unroll<2>([&](auto) TF1TRAIN_INLINED {
    Floats mixed[kWidth];
    unroll<kWidth / 2>([&](auto i) TF1TRAIN_INLINED {
      const Floats a = rows[i / 2 * 4 + i % 2], b = rows[i / 2 * 4 + i % 2 + 2];
      mixed[2 * i] =
          cpu::shuffle(a, b, [](int n) { return n / 4 * 4 + n % 4 / 2 + n % 2 * kWidth; });
      mixed[2 * i + 1] =
          cpu::shuffle(a, b, [](int n) { return n / 4 * 4 + 2 + n % 4 / 2 + n % 2 * kWidth; });
    });
    unroll<kWidth>([&](auto i) TF1TRAIN_INLINED { rows[i] = mixed[i]; });
  });
  exchange<4>(rows);
  exchange<8>(rows);
}

template <class T>
TF1TRAIN_INLINE T* row_of(const Rows<T>& rows, int64_t i) {
  return rows.base + rows.stride * (rows.index ? rows.index[i] : i);
}

TF1TRAIN_INLINE int64_t whole_lines(int64_t floats) { return (floats + kLine - 1) / kLine * kLine; }

}  // namespace
}  // namespace tf1train::conv
