// Spreads numbered tasks over the threads of a pool that belongs to someone else.
#pragma once

#include <cstdint>
#include <functional>

#include "common/instruction_sets.h"

namespace tf1train::cpu {

struct Executor {
  int threads;  // Including the caller's, which works too.
  std::function<void(std::function<void()>)> schedule;
  InstructionSet instruction_set = instruction_sets().front();

  // Calls task(i) for each i below `count`, on at most `useful_threads`, and waits for them all.
  void for_each(int64_t count, int64_t useful_threads,
                const std::function<void(int64_t)>& task) const;
};

// Helpers stay awake for a moment after their tasks. This gives them back to their pool at once.
void dismiss_helpers(int threads);

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace tf1train::cpu
