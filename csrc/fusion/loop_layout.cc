// Lays a pass out as a loop: its blocks, steps, registers and tasks. All of it follows from the
// shapes alone, so no result depends on the number of threads.
#include "fusion/loop.h"

namespace tf1train::fusion {
namespace {

using cpu::ceil_div;

constexpr int64_t kTaskElements = 8192, kMostTasks = 256;
// Additions that take about as long as waking a thread.
constexpr int64_t kWorkOfAThread = 1 << 18;
// Partial results of up to this many stay in cache.
constexpr int64_t kFewResults = 4096;

}  // namespace

Loop::Loop(const Kernels& kernels, const std::vector<Term>& terms, const Pass& pass)
    : kernels_(&kernels) {
  split(pass);
  order_levels(terms, pass);
  write_steps(terms, pass);
  assign_registers();
  plan_prefetches();
  share_out(pass.count);
}

size_t Loop::bytes() const {
  size_t sum = sizeof(Loop) + steps_.capacity() * (sizeof(Step) + 64);
  for (const Step& step : steps_) sum += step.stream.run_offsets.capacity() * sizeof(int64_t);
  for (const Total& total : totals_) sum += total.shares.capacity() * sizeof(Total::Share);
  return sum;
}

// A block is made of whole inner axes, and of a part of the next.
void Loop::split(const Pass& pass) {
  Cuts ends = pass.cuts;
  ends.push_back(pass.count);
  size_t axis = 0;
  while (axis + 1 < ends.size() && ends[axis] <= kBlock) ++axis;
  const int64_t inner = axis ? ends[axis - 1] : 1, size = ends[axis] / inner;
  const int64_t most = kBlock / inner, for_whole_lines = kLine / std::gcd(inner, kLine);
  int64_t part = ceil_div(size, ceil_div(size, most));
  const int64_t rounded = ceil_div(part, for_whole_lines) * for_whole_lines;
  if (rounded <= std::min(most, size)) part = rounded;

  block_ = part * inner;
  levels_.push_back({ceil_div(size, part), block_});
  last_block_ = ends[axis] - (levels_[0].size - 1) * block_;
  for (; axis + 1 < ends.size(); ++axis) {
    levels_.push_back({ends[axis + 1] / ends[axis], ends[axis]});
  }
  for (const Level& level : levels_) blocks_ *= level.size;
}

// A reduction with many results is taken along its reduced axes first, so that each task meets only
// few of the results.
void Loop::order_levels(const std::vector<Term>& terms, const Pass& pass) {
  const Term* widest = nullptr;
  for (const Pass::Entry& entry : pass.entries) {
    const Term& term = terms[entry.term];
    if (entry.is_read || term.kind != Term::kReduce || term.count <= kFewResults) continue;
    if (!widest || term.count > widest->count) widest = &term;
  }
  if (!widest || levels_.size() == 1) return;
  const auto is_reduced = [&](const Level& level) {
    return !widest->access.distance_to(level.step);
  };
  if (!is_reduced(levels_[0])) {
    cut_level_ = std::count_if(levels_.begin(), levels_.end(), is_reduced);
  }
  std::stable_partition(levels_.begin(), levels_.end(), is_reduced);
}

Loop::Stream Loop::stream_of(int term, const Access& access) const {
  Stream stream{term, access.offset};
  for (const Level& level : levels_) stream.strides.push_back(access.distance_to(level.step));
  const Access::Axis inner = access.axes.empty() ? Access::Axis{1, 1} : access.axes[0];
  stream.run_length = inner.stride > 1 ? 1 : std::min(inner.size, block_);
  stream.repeats = inner.stride != 1;
  for (int64_t i = 0; i < block_; i += stream.run_length) {
    stream.run_offsets.push_back(access.distance_to(i));
  }
  return stream;
}

void Loop::write_steps(const std::vector<Term>& terms, const Pass& pass) {
  std::vector<int> slot_of(terms.size());
  const Access flat = Access::flat(pass.count);
  const auto point_to = [&](int t) {
    steps_.push_back({Step::kPoint, slot_of[t], stream_of(t, flat)});
    if (terms[t].is_bool) steps_.back().stream.element_bytes = 1;
  };
  steps_.reserve(2 * pass.entries.size());
  for (const auto [t, is_read, is_stored] : pass.entries) {
    const Term& term = terms[t];
    const int slot = slot_of[t] = registers_.size();
    registers_.push_back(-1);
    if (term.kind == Term::kView) {
      Stream stream = stream_of(term.operands[0], term.access);
      Step::Kind kind = Step::kGather;
      if (stream.run_length == block_) {
        kind = stream.repeats && block_ > 1 ? Step::kSplat : Step::kPoint;
      }
      steps_.push_back({kind, slot, std::move(stream)});
    } else if (is_read) {
      point_to(t);
    } else if (term.kind == Term::kMap) {
      if (is_stored) point_to(t);
      Step step{Step::kApply, slot, {}, term.function};
      for (size_t i = 0; i < term.operands.size(); ++i) {
        step.operands[i] = slot_of[term.operands[i]];
      }
      steps_.push_back(std::move(step));
    } else if (term.kind == Term::kPart) {
      steps_.push_back(
          {Step::kScatter, slot_of[term.operands[0]], stream_of(term.whole, term.access)});
    } else {
      steps_.push_back({Step::kReduce, slot_of[term.operands[0]], stream_of(t, term.access)});
      steps_.back().total = totals_.size();
      totals_.push_back({term.reduction, term.divisor, t, term.count});
    }
  }
}

void Loop::assign_registers() {
  std::vector<size_t> last_use(registers_.size());
  std::vector<bool> is_in_memory(registers_.size()), is_shared(registers_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    last_use[step.slot] = i;
    for (int k = 0; step.function && k < step.function->arity; ++k) last_use[step.operands[k]] = i;
  }
  const auto reserve = [&](int64_t floats) {
    return std::exchange(scratch_floats_, scratch_floats_ + ceil_div(floats, kLine) * kLine);
  };
  std::vector<int64_t> spare;
  const auto release = [&](int slot, size_t now) {
    if (last_use[slot] != now || !is_shared[slot]) return;
    spare.push_back(registers_[slot]);
    is_shared[slot] = false;
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step& step = steps_[i];
    for (int k = 0; step.function && k < step.function->arity; ++k) release(step.operands[k], i);
    if (step.kind == Step::kPoint) {
      is_in_memory[step.slot] = true;
    } else if (step.kind == Step::kSplat) {
      registers_[step.slot] = reserve(kTurn);
    } else if (step.kind == Step::kScatter || step.kind == Step::kReduce) {
      release(step.slot, i);
    } else if (step.kind == Step::kGather && blocks_ > 1 && step.stream.strides[0] == 0) {
      // The next block needs the same values, as those of a bias.
      step.kind = Step::kGatherOnce;
      registers_[step.slot] = reserve(block_ + kLine);
    } else if (!is_in_memory[step.slot]) {
      if (spare.empty()) spare.push_back(reserve(block_ + kLine));
      registers_[step.slot] = spare.back();
      is_shared[step.slot] = true;
      spare.pop_back();
    }
  }
}

// The arrays that are gone through in order are shared out evenly among the steps that compute.
void Loop::plan_prefetches() {
  std::vector<int> arrays;
  std::vector<Step*> workers;
  // Pointers are set first, so that any step can fetch from them.
  const auto points = [](const Step& step) { return step.kind == Step::kPoint; };
  std::stable_partition(steps_.begin(), steps_.end(), points);
  for (Step& step : steps_) {
    const bool is_array = points(step) && step.stream.element_bytes == sizeof(float);
    if (is_array && step.stream.strides[0] == block_) arrays.push_back(step.slot);
    if (step.kind == Step::kApply || step.kind == Step::kReduce) workers.push_back(&step);
  }
  // With a single step, the processor does as well by itself.
  if (blocks_ == 1 || workers.size() < 2) return;
  for (size_t i = 0; i < arrays.size(); ++i) {
    Step& step = *workers[i * workers.size() / arrays.size()];
    step.ahead[step.ahead[0] >= 0] = arrays[i];
  }
}

void Loop::share_out(int64_t count) {
  int64_t cost = 0;
  for (const Step& step : steps_) {
    if (step.kind != Step::kSplat) cost += step.function ? step.function->cost : 1;
  }
  useful_threads_ = count * cost / kWorkOfAThread;
  if (useful_threads_ > 1) tasks_ = std::min({blocks_, ceil_div(count, kTaskElements), kMostTasks});
  // Partial results must stay few beside the data.
  int64_t affordable = count / 32;
  for (const Total& total : totals_) affordable += 2 * (total.count + 4 * kLine);
  partial_count_ = place_partial_results();
  while (partial_count_ > affordable && tasks_ > 1) {
    tasks_ /= 2;
    partial_count_ = place_partial_results();
  }
}

int64_t Loop::place_partial_results() {
  int64_t place = 0;
  for (const Step& step : steps_) {
    if (step.kind != Step::kReduce) continue;
    bool blocks_share_results = false;
    for (size_t i = 0; i < levels_.size(); ++i) {
      blocks_share_results |= levels_[i].size > 1 && step.stream.strides[i] == 0;
    }
    if (!blocks_share_results) continue;
    Total& total = totals_[step.total];
    total.shares.clear();
    const int64_t spans[] = {step.stream.span(block_), step.stream.span(last_block_)};
    Shape position(levels_.size());
    for (int64_t task = 0; task < tasks_; ++task) {
      int64_t first = total.count, end = 0;
      for (int64_t block = first_block(task); block < first_block(task + 1); ++block) {
        const int64_t offset = offset_at(step.stream, position.data());
        first = std::min(first, offset);
        end = std::max(end, offset + spans[count_at(position.data()) != block_]);
        advance(position.data());
      }
      total.shares.push_back({first, end - first, place});
      place += end - first + kLine;
    }
  }
  return place;
}

}  // namespace tf1train::fusion
