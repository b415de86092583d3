// Runs a loop's steps on each of its blocks.
#include "fusion/loop.h"

#include <memory>

#include "common/inline.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tf1train::fusion {

// TensorFlow's threads flush subnormal numbers to zero, and a caller's thread must round alike.
class FlushToZero {
#ifdef __x86_64__
 public:
  FlushToZero() {
    if (changes()) _mm_setcsr(before_ | kBits);
  }
  ~FlushToZero() {
    if (changes()) _mm_setcsr(before_);
  }

 private:
  static constexpr unsigned kBits = 0x8040;
  bool changes() const { return (before_ & kBits) != kBits; }
  const unsigned before_ = _mm_getcsr();
#endif
};

// What a register holds, if it is kept from block to block.
struct Held {
  int64_t offset, count;
};

struct Scratch {
  std::vector<Line> registers;
  std::vector<Operand> slots;
  std::vector<Held> held;
  Shape position;
  std::vector<double> totals = std::vector<double>(kBlock + kLine);
};

template <class T>
static T* with_room(std::vector<T>& vector, size_t size) {
  if (vector.size() < size) vector.resize(size);
  return vector.data();
}

class Loop::Worker {
 public:
  Worker(const Loop& loop, void* const* memory, double* partial, int64_t task)
      : loop_(loop), kernels_(*loop.kernels_), memory_(memory), partial_(partial), task_(task) {
    thread_local Scratch of_this_thread;
    Scratch& scratch = of_this_thread;
    const size_t slots = loop.registers_.size();
    auto* registers =
        reinterpret_cast<float*>(with_room(scratch.registers, loop.scratch_floats_ / kLine));
    slots_ = with_room(scratch.slots, slots);
    held_ = with_room(scratch.held, slots);
    position_ = with_room(scratch.position, loop.levels_.size());
    block_totals_ = scratch.totals.data();
    for (size_t i = 0; i < slots; ++i) {
      slots_[i] = {loop.registers_[i] < 0 ? nullptr : registers + loop.registers_[i], kTurn};
      held_[i] = {-1, 0};
    }
    for (const Total& total : loop.totals_) {
      if (total.shares.empty()) continue;
      const Total::Share& share = total.shares[task];
      std::fill_n(partial + share.place, share.count + kLine, total.how->start);
    }
  }

  void run() {
    const int64_t first = loop_.first_block(task_), end = loop_.first_block(task_ + 1);
    loop_.locate(first, position_);
    for (int64_t block = first; block < end; ++block, loop_.advance(position_)) {
      const int64_t count = loop_.count_at(position_);
      for (const Step& step : loop_.steps_) take(step, count);
    }
  }

 private:
  TF1TRAIN_INLINE void take(const Step& step, int64_t count) {
    Operand& slot = slots_[step.slot];
    if (step.kind == Step::kApply) {
      const auto [a, b, c] = step.operands;
      const Operand operands[] = {slots_[a], slots_[b], slots_[c]};
      return step.function->apply(operands, count, slot.at, ahead_of(step));
    }
    const Stream& stream = step.stream;
    const int64_t offset = loop_.offset_at(stream, position_);
    char* bytes = static_cast<char*>(memory_[stream.term]) + offset * stream.element_bytes;
    float* floats = reinterpret_cast<float*>(bytes);
    Held& held = held_[step.slot];
    switch (step.kind) {
      case Step::kPoint: slot.at = floats; break;
      case Step::kSplat:
        if (std::exchange(held.offset, offset) == offset) break;
        kernels_.gather(floats, {stream.run_offsets.data(), 1, kTurn, true}, slot.at);
        slot.advance = 0;
        break;
      case Step::kGatherOnce:
        if (held.offset == offset && held.count >= count) break;
        held = {offset, count};
        [[fallthrough]];
      case Step::kGather: kernels_.gather(floats, stream.runs(count), slot.at); break;
      case Step::kScatter: kernels_.scatter(slot.at, stream.runs(count), floats); break;
      default: reduce(step, count, offset, floats);
    }
  }

  Ahead ahead_of(const Step& step) const {
    const auto next = [&](int slot) { return slot < 0 ? nullptr : slots_[slot].at + loop_.block_; };
    return {next(step.ahead[0]), next(step.ahead[1])};
  }

  void reduce(const Step& step, int64_t count, int64_t offset, float* out) {
    const Total& total = loop_.totals_[step.total];
    const float* block = slots_[step.slot].at;
    const Runs runs = step.stream.runs(count);
    if (!total.shares.empty()) {
      const Total::Share& share = total.shares[task_];
      return total.how->accumulate(block, runs, partial_ + share.place + (offset - share.first),
                                   ahead_of(step));
    }
    const int64_t results = step.stream.span(count);
    std::fill_n(block_totals_, results, total.how->start);
    total.how->accumulate(block, runs, block_totals_, ahead_of(step));
    kernels_.finish(block_totals_, results, total.divisor, out);
  }

  const Loop& loop_;
  const Kernels& kernels_;
  void* const* memory_;
  double* partial_;
  const int64_t task_;
  const FlushToZero flush_;
  Operand* slots_;
  Held* held_;
  int64_t* position_;
  double* block_totals_;
};

void Loop::run(const cpu::Executor& executor, void* const* memory) const {
  const std::unique_ptr<double[]> partial(partial_count_ ? new double[partial_count_] : nullptr);
  const auto work = [&](int64_t task) { Worker(*this, memory, partial.get(), task).run(); };
  if (tasks_ == 1) {
    work(0);
  } else {
    executor.for_each(tasks_, useful_threads_, work);
  }
  for (const Total& total : totals_) {
    if (total.shares.empty()) continue;
    executor.for_each(cpu::ceil_div(total.count, kBlock), total.count >> 16, [&](int64_t i) {
      join(total, partial.get(), i * kBlock, static_cast<float*>(memory[total.term]));
    });
  }
}

// One block of results, from the tasks' partial results in their order.
void Loop::join(const Total& total, const double* partial, int64_t first, float* out) const {
  [[maybe_unused]] const FlushToZero flush;
  const int64_t end = std::min(first + kBlock, total.count);
  if (const Total::Share& all = total.shares[0]; tasks_ == 1) {
    return kernels_->finish(partial + all.place + first, end - first, total.divisor, out + first);
  }
  double totals[kBlock];
  std::fill_n(totals, end - first, total.how->start);
  for (const Total::Share& share : total.shares) {
    const int64_t from = std::max(first, share.first),
                  to = std::min(end, share.first + share.count);
    if (from >= to) continue;
    total.how->join(partial + share.place + (from - share.first), to - from,
                    totals + (from - first));
  }
  kernels_->finish(totals, end - first, total.divisor, out + first);
}

}  // namespace tf1train::fusion
