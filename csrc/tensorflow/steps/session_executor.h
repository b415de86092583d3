// An executor for sessions on the CPU, which spends less between kernels than TensorFlow's own.
#pragma once

#include <cstdlib>

#include "tensorflow/core/common_runtime/executor_factory.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/platform/cpu_info.h"
#include "tensorflow/core/profiler/lib/traceme.h"
#include "tensorflow/core/protobuf/config.pb.h"
#include "tensorflow/steps/planner.h"
#include "tensorflow/steps/scheduler.h"

namespace tf1train::steps {

// How many ops the program lets run side by side, in all its threads' steps together, or else 0.
inline int chosen_threads(const tf::Executor::Args& args) {
  static const int in_environment = [] {
    const char* value = std::getenv("TF_NUM_INTEROP_THREADS");
    return value ? std::max(std::atoi(value), 0) : 0;
  }();
  const int in_config =
      args.session_config ? args.session_config->inter_op_parallelism_threads() : 0;
  return in_config > 0 ? in_config : in_environment;
}

inline int threads_for(const tf::Executor::Args& args) {
  static const int cores = tf::port::MaxParallelism();
  return chosen_threads(args) ? chosen_threads(args) : cores;
}

class SessionExecutor : public tf::Executor {
 public:
  SessionExecutor(std::unique_ptr<Plan> plan, const tf::Graph& graph)
      : plan_(std::move(plan)), graph_(graph.flib_def()) {
    tf::CopyGraph(graph, &graph_);
    for (Task& task : plan_->tasks) {
      const bool may_be_long = task.kind == Kind::kKernel && task.kernel->IsExpensive();
      if (may_be_long || task.kind == Kind::kLoop) task.cost.assume(2 * kLongNanoseconds);
    }
  }

  // A session calls this if the step has one device and no timeout.
  absl::Status Run(const Args& args) override {
    if (needs_stock(args)) return Executor::Run(args);
    absl::Status result;
    absl::Notification finished;
    const auto scheduler = schedule(args, [&](const absl::Status& status) {
      result = status;
      finished.Notify();
    });
    const bool has_company = steps_under_way_++ > 0;
    if (has_company && chosen_threads(args)) {
      scheduler->work_in_pool();
    } else {
      scheduler->work_here();
    }
    finished.WaitForNotification();
    --steps_under_way_;
    return result;
  }

 private:
  static constexpr int kStepsBetweenTimings = 32;

  void RunAsyncInternal(const Args& args, DoneCallback done) override {
    if (!needs_stock(args)) return schedule(args, std::move(done))->work_in_pool();
    std::call_once(stock_once_, [this] {
      stock_status_ = tf::NewExecutor("DEFAULT", plan_->params, graph_, &stock_);
    });
    if (!stock_status_.ok()) return done(stock_status_);
    stock_->RunAsync(args, std::move(done));
  }

  bool needs_stock(const Args& args) const {
    const bool is_traced = args.stats_collector || tsl::profiler::TraceMe::Active();
    const bool has_own_threads = args.user_intra_op_threadpool || args.run_all_kernels_inline;
    return is_traced || has_own_threads || gains_from_overlap_;
  }

  // Timings decide only which thread runs a kernel, as they do in TensorFlow.
  std::shared_ptr<Scheduler> schedule(const Args& args, DoneCallback done) {
    const int64_t count = steps_++;
    const int threads = threads_for(args);
    const bool is_timed = count < 3 || count % kStepsBetweenTimings == 0;
    const int64_t start = is_timed ? nanoseconds_now() : 0;
    auto conclude = [this, start, done = std::move(done)](const Step& step,
                                                          const absl::Status& status) {
      if (step.is_timed && step.threads > 1 && !plan_->keeps_turns_in_order &&
          2 * step.overlap_missed > nanoseconds_now() - start) {
        gains_from_overlap_ = true;
      }
      done(status);
    };
    return std::make_shared<Scheduler>(*plan_, args, threads, is_timed, std::move(conclude));
  }

  static inline std::atomic<int> steps_under_way_{0};  // In the whole process.

  const std::unique_ptr<Plan> plan_;
  tf::Graph graph_;
  std::atomic<int64_t> steps_{0};
  // TensorFlow runs several turns of a loop at once, as suits a `map_fn` over images.
  std::atomic<bool> gains_from_overlap_{false};
  std::once_flag stock_once_;
  absl::Status stock_status_;
  std::unique_ptr<Executor> stock_;
};

class SessionExecutorFactory : public tf::ExecutorFactory {
 public:
  absl::Status NewExecutor(const tf::LocalExecutorParams& params, const tf::Graph& graph,
                           std::unique_ptr<tf::Executor>* executor) override {
    auto plan = std::make_unique<Plan>(params);
    const bool is_planned = params.device->device_type() == "CPU" && Planner(graph, *plan).make();
    if (!is_planned || plan->first_tasks.empty()) {
      plan.reset();
      // It also has the right words for whatever is wrong with the graph.
      return tf::NewExecutor("DEFAULT", params, graph, executor);
    }
    *executor = std::make_unique<SessionExecutor>(std::move(plan), graph);
    return absl::OkStatus();
  }
};

// tf1train/native/kernels.py puts this name into a session's config.
inline const bool kIsRegistered = [] {
  tf::ExecutorFactory::Register("tf1train", new SessionExecutorFactory);
  return true;
}();

}  // namespace tf1train::steps
