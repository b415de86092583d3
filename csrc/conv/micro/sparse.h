// Products whose left side is mostly zeros.
#pragma once

#include "conv/micro/floats.h"
#include "conv/window_kernels.h"

namespace tf1train::conv::sliding {
namespace {

bool is_finite(const float* values, int64_t count) {
  cpu::Vec<int32_t> flaws{};
  for_each_vector(count, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    flaws |= ~(cpu::VectorMath::abs(lanes.load(values + at)) < INFINITY);
  });
  return !cpu::sum_of(flaws);
}

uint64_t nonzeros(const float* values, int64_t count) {
  uint64_t bits = 0;
  for_each_vector(count, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    bits |= uint64_t{cpu::nonzero_lanes(lanes.load(values + at))} << at;
  });
  return bits;
}

template <int kVectors, class Last>
TF1TRAIN_INLINE void add_strip(const SparseProduct p, int64_t column, Last last) {
  const auto for_each_part = [&](auto visit) TF1TRAIN_INLINED {
    unroll<kVectors - 1>([&](auto v) TF1TRAIN_INLINED { visit(v, AllLanes{}); });
    visit(kVectors - 1, last);
  };
  for (int64_t i = 0; i < p.rows; ++i) {
    const SparseRow row = p.left[i];
    if (row.first == row.end) continue;
    Floats sums[kVectors] = {};
    for (const Nonzero* entry = row.first; entry != row.end; ++entry) {
      const float* right = p.right + entry->offset + column;
      for_each_part([&](int v, auto lanes) TF1TRAIN_INLINED {
        sums[v] += lanes.load(right + v * kWidth) * entry->value;
      });
    }
    float* out = p.out + i * p.out_stride + column;
    for_each_part([&](int v, auto lanes) TF1TRAIN_INLINED {
      lanes.store(out + v * kWidth, lanes.load(out + v * kWidth) + sums[v]);
    });
  }
}

// Strips are as even as can be. All rows pass over one while it is in the first-level cache.
void add_sparse_product(const SparseProduct& p) {
  constexpr int kMost = kWidth == 16 ? 10 : 12;
  for (int64_t column = 0; column < p.columns;) {
    const int64_t left = (p.columns - column + kWidth - 1) / kWidth;
    const int64_t strips = (left + kMost - 1) / kMost, vectors = (left + strips - 1) / strips;
    const int64_t in_last = p.columns - column - (vectors - 1) * kWidth;
    with_constant<kMost>(vectors, [&](auto constant) {
      constexpr int kVectors = decltype(constant)::value;
      if (in_last >= kWidth) return add_strip<kVectors>(p, column, AllLanes{});
      add_strip<kVectors>(p, column, Lanes(in_last));
    });
    column += vectors * kWidth;
  }
}

}  // namespace
}  // namespace tf1train::conv::sliding
