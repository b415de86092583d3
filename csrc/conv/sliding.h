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

}  // namespace tf1train::conv
