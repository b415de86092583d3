// Runs one step. A single thread does all short tasks, since handing one over costs more than doing
// it. Threads of the session's pool join in for long tasks, and take those that may wait.
#pragma once

#include <cfenv>
#include <mutex>

#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/setround.h"
#include "tensorflow/steps/worker.h"

namespace tf1train::steps {

class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  using Done = std::function<void(const Step&, const absl::Status&)>;

  Scheduler(const Plan& plan, const tf::Executor::Args& args, int threads, bool is_timed, Done done)
      : step_(plan, args, threads, is_timed), done_(std::move(done)), arrived_(plan.tasks.size()) {
    for (const Task* task : plan.first_tasks) enqueue(*task);
  }

  // Returns when this thread has nothing left to do, which may be before the step ends.
  void work_here() {
    // As on the threads of a pool.
    const tf::port::ScopedFlushDenormal flush;
    const tf::port::ScopedSetRound round(FE_TONEAREST);
    Lock lock(mutex_);
    ++workers_;
    work(lock);
  }

  void work_in_pool() {
    Lock lock(mutex_);
    add_worker(lock);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  class Queue {
   public:
    bool empty() const { return next_ == tasks_.size(); }
    void push(const Task& task) { tasks_.push_back(&task); }
    const Task& pop() { return *tasks_[next_++]; }

   private:
    std::vector<const Task*> tasks_;
    size_t next_ = 0;
  };

  void enqueue(const Task& task) {
    ++unfinished_;
    const bool is_long = step_.threads > 1 && task.cost.nanoseconds() > kLongNanoseconds;
    (is_long ? long_ : short_).push(task);
  }

  bool has_ready_task() const { return !short_.empty() || !long_.empty(); }

  // The step's arguments may be gone by the time that a late worker starts, and finds no task.
  void add_worker(Lock& lock) {
    ++workers_;
    ++unfinished_;
    lock.unlock();
    step_.args.runner([self = shared_from_this()] {
      Lock lock(self->mutex_);
      self->work(lock);
    });
    lock.lock();
    count_finished(lock);
  }

  void work(Lock& lock) {
    std::optional<Worker> worker;
    while (has_ready_task()) {
      const bool is_long = short_.empty();
      const Task& task = (is_long ? long_ : short_).pop();
      const bool has_room = workers_ < step_.threads && !step_.is_filled_by(task);
      if (is_long && !long_.empty() && has_room) add_worker(lock);
      lock.unlock();
      if (task.kind == Kind::kWaiting) {
        hand_over(task);
        lock.lock();
        continue;
      }
      if (!worker) worker.emplace(step_);
      const int64_t start = step_.is_timed ? nanoseconds_now() : 0;
      const bool went_well = worker->run(task);
      if (step_.is_timed) task.cost.note(nanoseconds_now() - start);
      if (!went_well) abort(worker->failure());
      lock.lock();
      finish(task, went_well, lock);
    }
    --workers_;
  }

  void hand_over(const Task& task) {
    const auto worker = std::make_shared<Worker>(step_);
    const bool is_asynchronous = task.kernel->AsAsync();
    const auto resume = [self = shared_from_this(), worker, &task,
                         is_asynchronous](bool went_well) {
      if (!went_well) self->abort(worker->failure());
      Lock lock(self->mutex_);
      self->finish(task, went_well, lock);
      if (is_asynchronous) {
        // This may be the thread of another step, which has just filled a queue.
        if (self->has_ready_task() && !self->workers_) self->add_worker(lock);
      } else if (self->workers_ < self->step_.threads) {
        ++self->workers_;
        self->work(lock);
      }
    };
    if (is_asynchronous) return worker->start(task, resume);
    step_.args.runner([worker, &task, resume] { resume(worker->run(task)); });
  }

  // As in TensorFlow, the tasks that do not depend on a failed one still run.
  void finish(const Task& task, bool went_well, Lock& lock) {
    for (const Task* follower : task.followers) {
      if (went_well && ++arrived_[follower->index] == follower->awaited) enqueue(*follower);
    }
    count_finished(lock);
  }

  void count_finished(Lock& lock) {
    if (--unfinished_) return;
    lock.unlock();
    step_.slots.clear();
    step_.stacks.clear();
    std::exchange(done_, nullptr)(step_, status_);
    lock.lock();
  }

  // The first failure is the step's. It ends the loops and the waits that are under way.
  void abort(const absl::Status& failure) {
    tf::CancellationManager* cancellation = step_.args.cancellation_manager;
    const bool is_consequence = cancellation && cancellation->IsCancelled() &&
                                (absl::IsCancelled(failure) || absl::IsAborted(failure));
    {
      const Lock lock(mutex_);
      if (!status_.ok()) return;
      status_ = is_consequence ? tf::StatusGroup::MakeDerived(failure) : failure;
    }
    if (step_.args.rendezvous) step_.args.rendezvous->StartAbort(failure);
    if (cancellation) cancellation->StartCancelWithStatus(failure);
  }

  Step step_;
  Done done_;
  std::mutex mutex_;
  std::vector<int> arrived_;  // By task, of those that it awaits.
  Queue short_, long_;
  int unfinished_ = 0;  // Tasks that are ready or under way, and calls of the pool.
  int workers_ = 0;
  absl::Status status_;
};

}  // namespace tf1train::steps
