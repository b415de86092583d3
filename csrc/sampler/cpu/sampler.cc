#include "sampler/cpu/sampler.h"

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

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Waking a thread costs about as much as sampling this many elements.
constexpr int64_t kElementsPerThread = 1 << 15;

int64_t useful_threads(const Executor& executor, const Problem& p) {
  const int64_t elements = p.batch * p.out_height * p.out_width * p.channels;
  return std::clamp<int64_t>(elements / kElementsPerThread, 1, std::max(executor.threads, 1));
}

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
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (done_ < count_ && std::chrono::steady_clock::now() < patience) std::this_thread::yield();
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

// Cuts [0, length) of each image into spans of `step`, and calls task(index, span) for each.
template <class Task>
void for_each_span(const Executor& executor, const Problem& p, int64_t length, int64_t step,
                   Task task) {
  const int64_t per_image = ceil_div(length, step), count = p.batch * per_image;
  const std::function<void(int64_t)> run = [&](int64_t i) {
    const int64_t begin = i % per_image * step;
    task(i, Span{i / per_image, begin, std::min(begin + step, length)});
  };
  const int64_t threads = std::min(useful_threads(executor, p), count);
  const auto queue = std::make_shared<TaskQueue>(count, threads, run);
  for (int64_t i = 1; i < threads; ++i) executor.schedule([queue] { queue->work(); });
  queue->work();
  queue->wait();
}

// It depends on the shape alone, as it fixes the order in which theta's gradient is summed.
int64_t pixels_per_span(const Problem& p) { return p.channels <= 8 ? 4096 : 512; }

}  // namespace

const std::vector<InstructionSet>& instruction_sets() {
  static const auto* const sets = [] {
    auto* found = new std::vector<InstructionSet>;
#ifdef __x86_64__
    __builtin_cpu_init();
    // Every processor with AVX2 and FMA has F16C too.
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      found->push_back({"avx512", &avx512_kernels});
    }
    if (avx2) found->push_back({"avx2", &avx2_kernels});
#endif
    found->push_back({"generic", &generic_kernels});
    return found;
  }();
  return *sets;
}

void sample(const Executor& executor, const Problem& p, const void* images, void* out) {
  if (p.channels == 0) return;
  for_each_span(executor, p, p.out_height * p.out_width, pixels_per_span(p),
                [&](int64_t, Span span) { executor.kernels->sample(p, span, images, out); });
}

void images_grad(const Executor& executor, const Problem& p, const void* grad, void* out) {
  if (p.batch == 0 || p.channels == 0) return;
  // A band locates all of its image's samples, so images are cut only if there are few of them.
  const int64_t threads = useful_threads(executor, p);
  const bool whole = p.batch % threads == 0 || p.batch >= 4 * threads;
  const int64_t bands = whole ? 1 : std::min(threads, ceil_div(4 * threads, p.batch));
  for_each_span(executor, p, p.height, ceil_div(p.height, bands),
                [&](int64_t, Span rows) { executor.kernels->images_grad(p, rows, grad, out); });
}

void coordinates_grad(const Executor& executor, const Problem& p, const void* grad,
                      const void* images, void* out) {
  const int64_t pixels = p.out_height * p.out_width, step = pixels_per_span(p);
  const int64_t per_image = ceil_div(pixels, step);
  std::vector<double> sums(p.affine ? p.batch * per_image * kThetaSize : 0);
  for_each_span(executor, p, pixels, step, [&](int64_t i, Span span) {
    executor.kernels->coordinates_grad(p, span, grad, images,
                                       p.affine ? &sums[i * kThetaSize] : out);
  });
  for (int64_t i = 0; p.affine && i < p.batch * kThetaSize; ++i) {
    const double* first = &sums[i / kThetaSize * per_image * kThetaSize + i % kThetaSize];
    double total = 0;
    for (int64_t span = 0; span < per_image; ++span) total += first[span * kThetaSize];
    if (p.element == Element::kFloat64) {
      static_cast<double*>(out)[i] = total;
    } else {
      static_cast<float*>(out)[i] = float(total);
    }
  }
}

}  // namespace tf1train::cpu
