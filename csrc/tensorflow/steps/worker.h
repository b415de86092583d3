// Does tasks on one thread: takes their inputs, calls their kernels, and delivers their outputs.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "common/executor.h"
#include "tensorflow/core/common_runtime/device.h"
#include "tensorflow/core/common_runtime/executor.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/steps/plan.h"

namespace tf1train::steps {

// A task that takes this long is worth another thread's waking up.
constexpr int64_t kLongNanoseconds = 40'000;
// On so few cores, a kernel that uses threads leaves none idle.
constexpr int kFewThreads = 4;

inline int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A tensor, a reference variable, or nothing, which is what a dead branch gives.
struct Value {
  std::optional<tf::Tensor> tensor;
  tf::TensorValue reference;

  bool is_dead() const { return !tensor && !reference.tensor; }

  void clear() {
    tensor.reset();
    reference = {};
  }
};

struct Stack {
  std::mutex mutex;
  std::vector<tf::Tensor> tensors;
};

// What the workers of one step share.
struct Step {
  Step(const Plan& plan, const tf::Executor::Args& args, int threads, bool is_timed)
      : plan(plan),
        args(args),
        threads(threads),
        is_timed(is_timed),
        slots(plan.slots),
        stacks(plan.stacks),
        is_dead(plan.tasks.size()),
        has_exited(plan.tasks.size()) {}

  // Then nothing is gained by running another task beside it.
  bool is_filled_by(const Task& task) const {
    const int inside_an_op = plan.device.tensorflow_cpu_worker_threads()->num_threads;
    return task.uses_threads && threads <= std::min(inside_an_op, kFewThreads);
  }

  const Plan& plan;
  tf::Executor::Args args;
  const int threads;
  const bool is_timed;
  std::vector<Value> slots;
  std::vector<Stack> stacks;
  std::vector<std::atomic<bool>> is_dead;  // By task, through a control edge.
  std::vector<char> has_exited;            // By task, for a loop's Exit.
  // If it is timed: what loops spent in long kernels that other turns could have run beside.
  std::atomic<int64_t> overlap_missed{0};
};

class Worker {
 public:
  explicit Worker(Step& step) : step_(step) {
    const tf::LocalExecutorParams& fixed = step.plan.params;
    tf::Executor::Args& args = step.args;
    params_.resource_manager = fixed.device->resource_manager();
    params_.function_library = fixed.function_library;
    params_.session_metadata = fixed.session_metadata;
    params_.output_attr_array = step.plan.output_attributes.data();
    params_.frame_iter = {0, 0};
    params_.step_id = args.step_id;
    params_.start_time_usecs = args.start_time_usecs;
    params_.deadline = args.deadline;
    params_.step_container = args.step_container;
    params_.rendezvous = args.rendezvous;
    params_.collective_executor = args.collective_executor;
    params_.session_config = args.session_config;
    params_.session_state = args.session_state;
    params_.session_handle = args.session_handle;
    params_.tensor_store = args.tensor_store;
    params_.cancellation_manager = args.cancellation_manager;
    params_.call_frame = args.call_frame;
    params_.runner = &args.runner;
  }

  // Whether it went well. If not, `failure()` says why.
  bool run(const Task& task) {
    if (task.kind == Kind::kLoop) return run_loop(task);
    Value* inputs = inputs_of(task);
    if (task.kind == Kind::kInvariant) {
      Value copy = inputs[0];
      if (copy.is_dead()) skip(task);
      deliver(task, 0, copy);
      return true;
    }
    if (is_dead(task)) {
      skip(task);
      return true;
    }
    if (task.kind == Kind::kExit) step_.has_exited[task.index] = true;
    if (task.kind == Kind::kNextIteration) turns_again_ = true;
    if (task.kind == Kind::kPush) return push(task, inputs);
    if (task.kind == Kind::kPop) return pop(task, inputs);
    return move_without_kernel(task, inputs) || call_kernel(task);
  }

  // For an asynchronous kernel. The worker must live until it calls `done`.
  void start(const Task& task, std::function<void(bool)> done) {
    if (is_dead(task)) {
      skip(task);
      return done(true);
    }
    if (!take_inputs(task)) return done(false);
    auto* context = new tf::OpKernelContext(&params_, task.kernel->num_outputs());
    task.kernel->AsAsync()->ComputeAsync(context, [this, &task, context, done] {
      const bool went_well = take_outputs(task, *context);
      delete context;
      done(went_well);
    });
  }

  const absl::Status& failure() const { return failure_; }

 private:
  Value* inputs_of(const Task& task) { return step_.slots.data() + task.first_slot; }

  void clear_inputs(const Task& task) {
    Value* inputs = inputs_of(task);
    for (int i = 0; i < task.inputs; ++i) inputs[i].clear();
  }

  bool is_dead(const Task& task) {
    const Value* inputs = inputs_of(task);
    int dead = 0;
    for (int i = 0; i < task.inputs; ++i) dead += inputs[i].is_dead();
    if (task.is_merge) return dead == task.inputs;
    return dead || step_.is_dead[task.index].load(std::memory_order_relaxed);
  }

  void skip(const Task& task) {
    clear_inputs(task);
    step_.is_dead[task.index].store(false, std::memory_order_relaxed);
    // An Exit is dead only if it was so in every turn.
    if (task.kind != Kind::kExit) kill_controlled(task);
  }

  void kill_controlled(const Task& task) {
    for (const int index : task.controlled) {
      step_.is_dead[index].store(true, std::memory_order_relaxed);
    }
  }

  // Leaves `value` empty.
  void deliver(const Task& task, int output, Value& value) {
    for (const Edge& edge : task.edges) {
      if (edge.output == output) put(edge, value);
    }
    value.clear();
  }

  void put(const Edge& edge, Value& value) {
    if (edge.is_last) {
      step_.slots[edge.slot] = std::move(value);
    } else {
      step_.slots[edge.slot] = value;
    }
  }

  // It leaves references and bad predicates to the kernel.
  bool move_without_kernel(const Task& task, Value* inputs) {
    switch (task.kind) {
      case Kind::kNothing: return true;
      case Kind::kConstant:
        for (const Edge& edge : task.edges) {
          step_.slots[edge.slot].tensor = *task.kernel->const_tensor();
        }
        return true;
      case Kind::kIdentity:
      case Kind::kExit:
      case Kind::kNextIteration:
        if (!inputs[0].tensor) return false;
        deliver(task, 0, inputs[0]);
        return true;
      case Kind::kSwitch: {
        const std::optional<tf::Tensor>& predicate = inputs[1].tensor;
        if (!inputs[0].tensor || !predicate || predicate->dims()) return false;
        deliver(task, *static_cast<const bool*>(predicate->data()), inputs[0]);
        inputs[1].clear();
        return true;
      }
      case Kind::kMerge:
        if (!keep_one_input(task).tensor) return false;
        deliver(task, 0, keep_one_input(task));
        return true;
      default: return false;
    }
  }

  bool push(const Task& task, Value* inputs) {
    if (inputs[1].reference.tensor && !read_variable(task, 1, false)) return false;
    Stack& stack = step_.stacks[task.stack];
    const std::lock_guard lock(stack.mutex);
    stack.tensors.push_back(*inputs[1].tensor);
    inputs[0].clear();
    deliver(task, 0, inputs[1]);
    return true;
  }

  bool pop(const Task& task, Value* inputs) {
    Stack& stack = step_.stacks[task.stack];
    const std::lock_guard lock(stack.mutex);
    // TensorFlow's own stack is always empty, and has the words for that.
    if (stack.tensors.empty()) return call_kernel(task);
    inputs[0].tensor = std::move(stack.tensors.back());
    stack.tensors.pop_back();
    deliver(task, 0, inputs[0]);
    return true;
  }

  // Of a Merge that is alive.
  Value& keep_one_input(const Task& task) {
    Value* inputs = inputs_of(task);
    int kept = 0;
    while (inputs[kept].is_dead()) ++kept;
    for (int i = kept + 1; i < task.inputs; ++i) inputs[i].clear();
    return inputs[kept];
  }

  bool call_kernel(const Task& task) {
    if (!take_inputs(task)) return false;
    // TensorFlow's kernels find their threads in the pool.
    if (!task.is_native && task.cost.nanoseconds() > kLongNanoseconds) {
      cpu::dismiss_helpers(params_.device->tensorflow_cpu_worker_threads()->num_threads);
    }
    tf::OpKernelContext context(&params_, task.kernel->num_outputs());
    if (tf::AsyncOpKernel* of_stack = task.kernel->AsAsync()) {
      std::atomic<bool> is_done{false};
      of_stack->ComputeAsync(&context, [&is_done] { is_done = true; });
      while (!is_done) std::this_thread::yield();
    } else {
      task.kernel->Compute(&context);
    }
    return take_outputs(task, context);
  }

  bool take_inputs(const Task& task) {
    if (task.is_merge) keep_one_input(task);
    Value* inputs = inputs_of(task);
    arguments_.resize(task.inputs);
    for (int i = 0; i < task.inputs; ++i) {
      Value& input = inputs[i];
      const bool wants_reference =
          task.takes_references && tf::IsRefType(task.kernel->input_type(i));
      if (input.reference.tensor && !read_variable(task, i, wants_reference)) return false;
      if (wants_reference && input.tensor) {
        return fail(task,
                    absl::InvalidArgumentError(absl::StrCat(i, "-th input expects a ref type")));
      }
      arguments_[i] = input.tensor ? tf::TensorValue(&*input.tensor) : input.reference;
    }
    // An iterator or a queue may hold on to its device for longer than the plan lives.
    params_.device = task.kind == Kind::kWaiting ? step_.plan.params.device : &step_.plan.device;
    params_.op_kernel = task.kernel;
    params_.inputs = arguments_;
    return true;
  }

  bool read_variable(const Task& task, int i, bool wants_reference) {
    Value& input = inputs_of(task)[i];
    const tf::tf_shared_lock lock(*input.reference.mutex_if_ref);
    if (!input.reference->IsInitialized() && !task.takes_uninitialized) {
      // Programs and TensorFlow's own Python look for these words.
      return fail(
          task, absl::FailedPreconditionError(absl::StrCat("Attempting to use uninitialized value ",
                                                           task.kernel->requested_input(i))));
    }
    if (wants_reference) return true;
    input.tensor = *input.reference.tensor;
    input.reference = {};
    if (input.tensor->dtype() == task.kernel->input_type(i)) return true;
    return fail(task, absl::InvalidArgumentError(
                          absl::StrCat("The variable of input ", i, " holds another type.")));
  }

  bool take_outputs(const Task& task, tf::OpKernelContext& context) {
    clear_inputs(task);
    if (!context.status().ok()) return fail(task, context.status());
    Value value;
    for (const Edge& edge : task.edges) {
      if (value.is_dead() && !take_output(task, context, edge.output, value)) return false;
      put(edge, value);
      if (edge.is_last) value.clear();
    }
    return true;
  }

  bool take_output(const Task& task, tf::OpKernelContext& context, int i, Value& value) {
    const tf::TensorValue output = context.release_output(i);
    if (!output.tensor && task.is_switch) return true;
    const bool suits = output.tensor && output.dtype_safe() == task.kernel->output_type(i);
    if (output.is_ref()) {
      value.reference = output;
    } else if (output.tensor) {
      value.tensor = std::move(*output.tensor);
      delete output.tensor;
    }
    return suits || fail(task, absl::InternalError(absl::StrCat(
                                   "Output ", i, " is missing, or is not of its declared type.")));
  }

  bool fail(const Task& task, const absl::Status& status) {
    failure_ = tf::AttachDef(status, task.kernel->def());
    return false;
  }

  // Its LoopCond's kernel fails once the step is cancelled.
  bool run_loop(const Task& loop) {
    for (const Task* enter : loop.enters) {
      if (!run(*enter)) return false;
    }
    const bool outer_turns_again = turns_again_;
    do {
      turns_again_ = false;
      for (const Task* task : loop.body) {
        if (!(step_.is_timed && task->kind == Kind::kKernel ? run_timed(*task, loop) : run(*task)))
          return false;
      }
    } while (turns_again_);
    turns_again_ = outer_turns_again;
    for (const Task* task : loop.body) {
      if (task->kind == Kind::kInvariant) clear_inputs(*task);
    }
    for (const Task* exit : loop.exits) {
      if (!std::exchange(step_.has_exited[exit->index], false)) kill_controlled(*exit);
    }
    return true;
  }

  bool run_timed(const Task& task, const Task& loop) {
    const int64_t start = nanoseconds_now();
    const bool went_well = run(task);
    task.cost.note(nanoseconds_now() - start);
    const bool is_long = task.cost.nanoseconds() > kLongNanoseconds;
    if (loop.may_overlap_turns && is_long && !step_.is_filled_by(task)) {
      step_.overlap_missed += task.cost.nanoseconds();
    }
    return went_well;
  }

  Step& step_;
  tf::OpKernelContext::Params params_;
  std::vector<tf::TensorValue> arguments_;
  bool turns_again_ = false;
  absl::Status failure_;
};

}  // namespace tf1train::steps
