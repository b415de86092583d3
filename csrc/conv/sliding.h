// What the operators share that go through their images row by row.
#pragma once

#include "conv/tiling.h"
#include "conv/window_kernels.h"

namespace tf1train::conv {

inline const sliding::Kernels& sliding_kernels_of(const Executor& executor) {
#ifdef __x86_64__
  if (executor.instruction_set == cpu::InstructionSet::kAvx512) return sliding::avx512_kernels;
  if (executor.instruction_set == cpu::InstructionSet::kAvx2) return sliding::avx2_kernels;
#endif
  std::abort();
}

// Calls task(range) for blocks of `rows`, each of which costs about a pass over `row_size` floats.
template <class Task>
void for_each_rows(const Executor& executor, int64_t rows, int64_t row_size, Task task) {
  constexpr int64_t kFloatsInBlock = 16 << 10;
  const Blocks blocks =
      Blocks::of_at_most(kFloatsInBlock / std::max<int64_t>(row_size, 1), {0, rows});
  executor.for_each(blocks.count(), threads_for_elements(rows * row_size),
                    [&](int64_t i) { task(blocks[i]); });
}

// `from` has `rows` of `columns`. Neither side has an index.
inline void transpose(const Executor& executor, Rows<const float> from, int64_t rows,
                      int64_t columns, Rows<float> to) {
  const Blocks down = Blocks::of_at_most(128, {0, rows}, kLine);
  const Blocks across = Blocks::of_at_most(128, {0, columns}, kLine);
  executor.for_each(
      down.count() * across.count(), threads_for_elements(rows * columns), [&](int64_t task) {
        const Range r = down[task % down.count()], c = across[task / down.count()];
        sliding_kernels_of(executor).transpose(from.base + r.begin * from.stride + c.begin,
                                               from.stride, r.size(), c.size(),
                                               to.base + c.begin * to.stride + r.begin, to.stride);
      });
}

}  // namespace tf1train::conv
