// The sampler on the CPU. No result depends on the number of threads.
#pragma once

#include <functional>
#include <vector>

#include "sampler/cpu/kernels.h"

namespace tf1train::cpu {

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

// Those that this processor runs, fastest first.
const std::vector<InstructionSet>& instruction_sets();

struct Executor {
  int threads;  // Including the caller's, which works too.
  std::function<void(std::function<void()>)> schedule;
  const Kernels* kernels = instruction_sets().front().kernels;
};

// The problem must have no size_error. Each call writes all of `out`.
void sample(const Executor&, const Problem&, const void* images, void* out);
void images_grad(const Executor&, const Problem&, const void* grad, void* out);
void coordinates_grad(const Executor&, const Problem&, const void* grad, const void* images,
                      void* out);

}  // namespace tf1train::cpu
