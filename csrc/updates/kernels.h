// The updates' loops, compiled once for each instruction set. Each takes one span of elements.
#pragma once

#include "updates/updates.h"

namespace tf1train::updates {

constexpr int64_t kSpan = 2048;

// The part of an added row that falls into a span.
struct Piece {
  int64_t from;  // In `added`.
  int32_t to, count;
};

struct Kernels {
  void (*dense)(const Dense&, int64_t begin, int64_t count);
  void (*sparse)(const Sparse&, int64_t begin, int64_t count, const Piece*, const Piece* end);
};

extern const Kernels avx2_kernels, avx512_kernels;

}  // namespace tf1train::updates
