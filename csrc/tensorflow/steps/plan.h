// A graph as the executor runs it: numbered tasks, the slots that hold their inputs, and loops.
#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "tensorflow/core/common_runtime/local_executor_params.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/steps/recycling.h"

namespace tf1train::steps {

enum class Kind {
  kKernel,
  kWaiting,  // A kernel that may wait for another op or thread, or call Python.
  kLoop,
  kInvariant,  // Hands the same value to each turn of a loop.
  // The rest only move a tensor, which needs no call of their kernel.
  kNothing,
  kConstant,
  kIdentity,
  kSwitch,
  kMerge,
  kExit,
  kNextIteration,
  kPush,
  kPop,
};

struct Edge {
  int output, slot;
  bool is_last;  // Of its output, so it takes the tensor and leaves no reference behind.
};

// How long a task takes. The lesser of two timings leaves out a cold start or an interruption.
class Cost {
 public:
  int64_t nanoseconds() const { return settled_; }

  void note(int64_t nanoseconds) { settled_ = std::min(nanoseconds, last_.exchange(nanoseconds)); }

  void assume(int64_t nanoseconds) { settled_ = last_ = nanoseconds; }

 private:
  std::atomic<int64_t> settled_{0}, last_{0};
};

// One node, or a whole loop.
struct Task {
  Kind kind = Kind::kKernel;
  int index = 0, first_slot = 0, inputs = 0;
  int stack = 0;  // That it pushes on or pops from.
  tf::OpKernel* kernel = nullptr;
  bool is_native = false, uses_threads = false;
  bool is_merge = false, is_switch = false, takes_references = false, takes_uninitialized = false;
  std::vector<Edge> edges;
  std::vector<int> controlled;  // The tasks that are dead if this one is.

  // Within its own loop, or outside all loops. There, an inner loop counts as one task.
  std::vector<Task*> followers;
  int awaited = 0;

  // Of a loop, with `body` in the order of a turn.
  std::vector<Task*> enters, body, exits;
  bool may_overlap_turns = false;

  mutable Cost cost;
};

struct Plan {
  explicit Plan(const tf::LocalExecutorParams& params) : params(params), device(*params.device) {}

  ~Plan() {
    for (Task& task : tasks) {
      if (task.kernel) params.delete_kernel(task.kernel);
    }
  }

  const tf::LocalExecutorParams params;
  mutable RecyclingDevice device;
  std::deque<Task> tasks;
  std::vector<Task*> first_tasks;
  int slots = 0, stacks = 0;
  bool keeps_turns_in_order = false;  // Even if TensorFlow's executor would be quicker.
  // Default attributes, enough for any task's outputs.
  std::vector<tf::AllocatorAttributes> output_attributes;
};

}  // namespace tf1train::steps
