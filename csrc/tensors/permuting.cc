// A transpose of any rank is a loop over copies of runs, or over transposes of matrices.
#include <cstring>

#include "conv/sliding.h"
#include "tensors/tensors.h"

namespace tf1train::tensors {
namespace {

using conv::Range;

// An axis, with its steps in the input and in the result.
struct Loop {
  int64_t size, from, to;
};

// In the order of the result. Axes of size 1 are gone, and those that stay together are one.
std::vector<Loop> loops_of(const std::vector<int64_t>& sizes, const std::vector<int64_t>& order) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (int i = int(sizes.size()) - 1; i > 0; --i) strides[i - 1] = strides[i] * sizes[i];
  std::vector<Loop> loops;
  int64_t done = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); done *= sizes[*axis++]) {
    if (sizes[*axis] == 1) continue;
    if (!loops.empty() && strides[*axis] == loops.back().from * loops.back().size) {
      loops.back().size *= sizes[*axis];
    } else {
      loops.push_back({sizes[*axis], strides[*axis], done});
    }
  }
  if (loops.empty()) loops.push_back({1, 1, 1});
  return {loops.rbegin(), loops.rend()};
}

// Calls visit(offset in the input, offset in the result) for each turn of the loops.
template <class Visit>
void for_each_turn(const Executor& executor, const std::vector<Loop>& loops, int64_t floats,
                   Visit visit) {
  if (loops.empty()) return visit(0, 0);
  int64_t turns = 1;
  for (const Loop& loop : loops) turns *= loop.size;
  const Loop inner = loops.back();
  conv::for_each_rows(executor, turns, floats, [&](Range part) {
    for (int64_t turn = part.begin; turn < part.end;) {
      int64_t from = 0, to = 0, rest = turn;
      for (auto loop = loops.rbegin(); loop != loops.rend(); rest /= loop++->size) {
        from += rest % loop->size * loop->from, to += rest % loop->size * loop->to;
      }
      const int64_t end = std::min(part.end, (turn / inner.size + 1) * inner.size);
      for (; turn < end; ++turn, from += inner.from, to += inner.to) visit(from, to);
    }
  });
}

}  // namespace

void permute(const Executor& executor, const std::vector<int64_t>& sizes,
             const std::vector<int64_t>& order, const float* from, float* to) {
  if (std::count(sizes.begin(), sizes.end(), 0)) return;
  std::vector<Loop> loops = loops_of(sizes, order);
  const Loop last = loops.back();
  loops.pop_back();
  if (last.from == 1) {
    return for_each_turn(executor, loops, last.size, [&](int64_t source, int64_t target) {
      std::memcpy(to + target, from + source, last.size * sizeof(float));
    });
  }
  const auto found = std::find_if(loops.begin(), loops.end(), [](Loop l) { return l.from == 1; });
  const Loop dense = *found;
  loops.erase(found);
  const int64_t floats = last.size * dense.size;
  const auto transpose = conv::sliding_kernels_of(executor).transpose;
  // The threads share either the matrices, or the blocks of each large one.
  const bool is_large = conv::threads_for_elements(floats) > 1;
  const Executor alone{1, nullptr, executor.instruction_set};
  for_each_turn(is_large ? alone : executor, loops, floats, [&](int64_t source, int64_t target) {
    if (!is_large)
      return transpose(from + source, last.from, last.size, dense.size, to + target, dense.to);
    conv::transpose(executor, {from + source, last.from}, last.size, dense.size,
                    {to + target, dense.to});
  });
}

}  // namespace tf1train::tensors
