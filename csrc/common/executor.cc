#include "common/executor.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

namespace tf1train::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// The time that is worth spending awake, to save a thread's going to sleep and waking up.
constexpr std::chrono::microseconds kPatience(100);

// Each core starts on its own share of the tasks, whose data its cache may hold from the last op,
// and then helps with the other shares. The caller waits for tasks, not for threads, so a helper
// that starts late, as in a busy pool, delays nothing.
class TaskQueue {
 public:
  TaskQueue(int64_t count, int64_t threads, const std::function<void(int64_t)>& task)
      : count_(count), task_(task), shares_(threads) {
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next = count * i / threads;
      shares_[i].end = count * (i + 1) / threads;
    }
  }

  void work() {
    const size_t home = sched_getcpu();
    for (size_t i = 0; i < shares_.size(); ++i) drain(shares_[(home + i) % shares_.size()]);
  }

  void wait() {
    // The last tasks usually end sooner than a sleeping thread would wake.
    const auto end = Clock::now() + kPatience;
    while (done_ < count_ && Clock::now() < end) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return done_ == count_; });
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  // Claims runs of tasks that shrink towards the end of the share.
  void drain(Share& share) {
    for (int64_t begin = share.next; begin < share.end;) {
      const int64_t end = begin + ceil_div(share.end - begin, 4);
      if (!share.next.compare_exchange_weak(begin, end)) continue;
      for (int64_t i = begin; i < end; ++i) task_(i);
      if ((done_ += end - begin) == count_) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
      begin = share.next;
    }
  }

  const int64_t count_;
  const std::function<void(int64_t)>& task_;  // Valid while any task is unfinished.
  std::vector<Share> shares_;
  std::atomic<int64_t> done_{0};
  std::mutex mutex_;
  std::condition_variable finished_;
};

// Waking a thread takes longer than a small op. So a helper that has finished stays awake for a
// moment on one of these seats, where the next op finds it.
class alignas(64) Seat {
 public:
  bool take() { return change(kEmpty, kTaken); }

  // Gives up the seat, and returns the next tasks, if any came in time.
  std::shared_ptr<TaskQueue> wait() {
    const auto end = Clock::now() + kPatience;
    while (state_ != kOffered) {
      if ((state_ == kDismissed || Clock::now() > end) && leave()) return nullptr;
      std::this_thread::yield();
    }
    std::shared_ptr<TaskQueue> queue = std::move(queue_);
    state_ = kEmpty;
    return queue;
  }

  bool offer(const std::shared_ptr<TaskQueue>& queue) {
    if (!change(kTaken, kClaimed)) return false;
    queue_ = queue;
    state_ = kOffered;
    return true;
  }

  void dismiss() { change(kTaken, kDismissed); }

 private:
  enum State { kEmpty, kTaken, kClaimed, kOffered, kDismissed };

  bool change(State from, State to) {
    return state_.load(std::memory_order_relaxed) == from &&
           state_.compare_exchange_strong(from, to);
  }

  bool leave() { return change(kTaken, kEmpty) || change(kDismissed, kEmpty); }

  std::atomic<State> state_{kEmpty};
  std::shared_ptr<TaskQueue> queue_;
};

constexpr int kSeats = 64;
// Never destroyed, as a helper may be waiting when the process exits.
Seat* const seats = new Seat[kSeats];

// Of the first `usable` seats, so that no more helpers wait than an op can use.
void help(std::shared_ptr<TaskQueue> queue, int usable) {
  // Other work may be waiting for this thread in its pool.
  const auto end = Clock::now() + std::chrono::milliseconds(2);
  while (queue) {
    queue->work();
    if (Clock::now() > end) return;
    Seat* seat = std::find_if(seats, seats + usable, [](Seat& each) { return each.take(); });
    queue = seat == seats + usable ? nullptr : seat->wait();
  }
}

}  // namespace

void dismiss_helpers(int threads) {
  for (int i = 0; i < std::min(threads - 1, kSeats); ++i) seats[i].dismiss();
}

void Executor::for_each(int64_t count, int64_t useful_threads,
                        const std::function<void(int64_t)>& task) const {
  const int64_t used = std::min({int64_t{threads}, useful_threads, count});
  if (used <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  const auto queue = std::make_shared<TaskQueue>(count, used, task);
  const int usable = std::min(threads - 1, kSeats);
  int64_t missing = used - 1;
  for (int i = 0; i < usable && missing; ++i) missing -= seats[i].offer(queue);
  for (; missing; --missing) schedule([queue, usable] { help(queue, usable); });
  queue->work();
  queue->wait();
}

}  // namespace tf1train::cpu
