// The primitives that a fused op's loops are made of. Each works on one block, which is in cache.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "common/instruction_sets.h"

namespace tf1train::fusion {

// The floats of a cache line, and of the widest vector. A register may be overrun by as many.
constexpr int64_t kLine = 16;
// Functions take this many floats a turn.
constexpr int64_t kTurn = 64;

// Either a block of floats, or one turn's worth of a single number.
struct Operand {
  float* at;
  int64_t advance;  // kTurn or 0.
};

// Two blocks that will soon be needed, or none. They are fetched along with the work on this one,
// so that waiting for memory overlaps with computing.
struct Ahead {
  const float *first = nullptr, *second = nullptr;
};

// An element-wise function. Truth values are the floats 0 and 1.
struct Function {
  const char* name;  // That of TensorFlow's op, where there is one.
  int cost;          // An addition's is 1.
  void (*apply)(const Operand* operands, int64_t count, float* out, Ahead);
  int arity;
};

// Functions of a, b and c that go on from a result of a and b.
struct Pairs {
  Function plus, minus, times, taken_from;
};

// Where a block's elements are in memory: `count` runs of `length`, each from its own offset. A run
// is of neighbouring floats, or else `repeats` a single one.
struct Runs {
  const int64_t* offsets;
  int64_t count, length;
  bool repeats;
};

// Reductions gather their results in doubles, of which kLine more than are used must exist.
struct Reduction {
  double start;
  void (*accumulate)(const float* block, const Runs&, double* totals, Ahead);
  void (*join)(const double* from, int64_t count, double* totals);
};

struct Kernels {
  const Function* functions;
  int function_count;
  Pairs sums, differences, products;
  Reduction sum, max, min;
  void (*gather)(const float* from, const Runs&, float* block);
  void (*scatter)(const float* block, const Runs&, float* to);
  void (*finish)(const double* totals, int64_t count, double divisor, float* out);

  const Function* find(std::string_view name) const {
    for (int i = 0; i < function_count; ++i) {
      if (name == functions[i].name) return &functions[i];
    }
    return nullptr;
  }
};

extern const Kernels avx2_kernels, avx512_kernels;

inline const Kernels& kernels_for(cpu::InstructionSet set) {
#ifdef __x86_64__
  if (set != cpu::InstructionSet::kGeneric) {
    return set == cpu::InstructionSet::kAvx512 ? avx512_kernels : avx2_kernels;
  }
#endif
  std::abort();
}

}  // namespace tf1train::fusion
