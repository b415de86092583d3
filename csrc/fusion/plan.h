// All that a fused op does for inputs of given shapes: its loops, and the memory that they need.
#pragma once

#include "fusion/loop.h"

namespace tf1train::fusion {

struct Plan {
  Plan(const Formula& formula, const std::vector<int>& outputs);

  // A term that needs a tensor. It may be written over any of the `donors`, which are no longer
  // read by then, if nothing else refers to that one's tensor.
  struct Birth {
    int term;
    std::vector<int> donors;
  };

  struct Stage {
    Loop loop;
    std::vector<Birth> births;  // Before the loop.
    std::vector<int> deaths;    // After it.
  };

  // Where a term is, if it is in memory at all.
  struct Home {
    enum Kind { kNone, kInput, kConstants, kArena, kTensor } kind = kNone;
    int64_t index = 0;  // The number of an input or a tensor, or else an offset in floats.
    int64_t count = 0;
    bool is_bool = false;
  };

  std::vector<Stage> stages;
  std::vector<Home> homes;  // For each term.
  std::vector<float> constants;
  int64_t arena_floats = 0;  // Small terms share one allocation.
  int tensor_count = 0;
};

}  // namespace tf1train::fusion
