// One pass over the data, as a small program that is run for each block of elements.
#pragma once

#include <numeric>
#include <utility>

#include "common/executor.h"
#include "fusion/schedule.h"

namespace tf1train::fusion {

// The most elements in a block. A few blocks fit in the first cache.
constexpr int64_t kBlock = 1024;

struct alignas(64) Line {
  float floats[kLine];
};

class Loop {
 public:
  Loop(const Kernels& kernels, const std::vector<Term>& terms, const Pass& pass);

  // `memory` has the address of each term that the pass reads or stores.
  void run(const cpu::Executor& executor, void* const* memory) const;

  // About how much memory it takes.
  size_t bytes() const;

 private:
  // One of the nested loops over blocks.
  struct Level {
    int64_t size;
    int64_t step;  // In elements.
  };

  // How the blocks lie in one term's memory.
  struct Stream {
    int term = -1;
    int64_t offset = 0, element_bytes = sizeof(float);
    Shape strides;      // For each level.
    Shape run_offsets;  // Within a block.
    int64_t run_length = 0;
    bool repeats = false;

    Runs runs(int64_t count) const {
      if (run_offsets.size() == 1) return {run_offsets.data(), 1, count, repeats};
      return {run_offsets.data(), count / run_length, run_length, repeats};
    }

    // How far a block reaches.
    int64_t span(int64_t count) const {
      const Runs all = runs(count);
      return all.offsets[all.count - 1] + (repeats ? 1 : all.length);
    }
  };

  // Steps pass blocks on in slots, each of which points to a register or into memory.
  struct Step {
    enum Kind {
      kPoint,       // Points the slot to the block in memory.
      kSplat,       // Fills a turn's worth of the slot's register with one number.
      kGather,      // Copies runs into the register.
      kGatherOnce,  // The same, unless it holds them already.
      kApply,       // Computes a function of other slots.
      kScatter,     // Copies the slot's block into runs.
      kReduce,      // Accumulates it into a total.
    } kind;
    int slot;  // What it writes, or else what it reads.
    Stream stream;
    const Function* function = nullptr;
    int operands[3] = {};
    int total = -1;
    int ahead[2] = {-1, -1};  // Slots whose next blocks it fetches.
  };

  // A reduction. Where blocks share results, each task has partial results of its own.
  struct Total {
    const Reduction* how;
    double divisor;
    int term;
    int64_t count;
    struct Share {
      int64_t first, count;  // Of the results.
      int64_t place;         // Among the partial results.
    };
    std::vector<Share> shares;
  };

  class Worker;

  void split(const Pass& pass);
  void order_levels(const std::vector<Term>& terms, const Pass& pass);
  Stream stream_of(int term, const Access& access) const;
  void write_steps(const std::vector<Term>& terms, const Pass& pass);
  void assign_registers();
  void plan_prefetches();
  void share_out(int64_t count);
  int64_t place_partial_results();
  void join(const Total& total, const double* partial, int64_t first, float* out) const;

  // Blocks are numbered in the order in which tasks take them.
  int64_t first_block(int64_t task) const { return blocks_ * task / tasks_; }

  // A position has an index for each level.
  void locate(int64_t block, int64_t* position) const {
    for (size_t i = 0; i < levels_.size(); ++i) {
      position[i] = block % levels_[i].size;
      block /= levels_[i].size;
    }
  }

  void advance(int64_t* position) const {
    for (size_t i = 0; i < levels_.size() && ++position[i] == levels_[i].size; ++i) position[i] = 0;
  }

  static int64_t offset_at(const Stream& stream, const int64_t* position) {
    return std::inner_product(stream.strides.begin(), stream.strides.end(), position,
                              stream.offset);
  }

  int64_t count_at(const int64_t* position) const {
    return position[cut_level_] + 1 < levels_[cut_level_].size ? block_ : last_block_;
  }

  const Kernels* kernels_;
  std::vector<Level> levels_;  // From the innermost.
  // The blocks of the level `cut_level_` are parts of one axis, and its last may be shorter.
  size_t cut_level_ = 0;
  int64_t block_ = 0, last_block_ = 0;
  int64_t blocks_ = 1, tasks_ = 1, useful_threads_ = 1;

  std::vector<Step> steps_;
  std::vector<int64_t> registers_;  // Each slot's place in a thread's scratch memory, or -1.
  int64_t scratch_floats_ = 0;
  std::vector<Total> totals_;
  int64_t partial_count_ = 0;
};

}  // namespace tf1train::fusion
