#include "updates/updates.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "updates/kernels.h"

namespace tf1train::updates {
namespace {

constexpr int64_t kElementsForAThread = 16384;

const Kernels& kernels_of(const cpu::Executor& executor) {
#ifdef __x86_64__
  return executor.instruction_set == cpu::InstructionSet::kAvx512 ? avx512_kernels : avx2_kernels;
#else
  std::abort();
#endif
}

// Calls visit(span, its first element, its count).
template <class Visit>
void for_each_span(const cpu::Executor& executor, int64_t size, Visit visit) {
  executor.for_each(cpu::ceil_div(size, kSpan), size / kElementsForAThread, [&](int64_t span) {
    visit(span, span * kSpan, std::min(kSpan, size - span * kSpan));
  });
}

// Calls visit(span, piece), in the order of the added rows.
template <class Visit>
void for_each_piece(const Sparse& update, Visit visit) {
  for (int64_t i = 0; i < update.count; ++i) {
    for (int64_t done = 0; done < update.width;) {
      const int64_t at = update.rows[i] * update.width + done;
      const int64_t count = std::min(update.width - done, kSpan - at % kSpan);
      visit(at / kSpan, Piece{i * update.width + done, int32_t(at % kSpan), int32_t(count)});
      done += count;
    }
  }
}

}  // namespace

void apply(const cpu::Executor& executor, const Dense& update) {
  for_each_span(executor, update.size, [&](int64_t, int64_t begin, int64_t count) {
    kernels_of(executor).dense(update, begin, count);
  });
}

void apply(const cpu::Executor& executor, const Sparse& update) {
  const int64_t size = update.height * update.width;
  // A counting sort, after which the pieces of span i lie from starts[i] to starts[i + 1].
  std::vector<int64_t> starts(cpu::ceil_div(size, kSpan) + 2);
  for_each_piece(update, [&](int64_t span, Piece) { ++starts[span + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Piece> pieces(starts.back());
  for_each_piece(update, [&](int64_t span, Piece piece) { pieces[starts[span + 1]++] = piece; });
  for_each_span(executor, size, [&](int64_t span, int64_t begin, int64_t count) {
    kernels_of(executor).sparse(update, begin, count, pieces.data() + starts[span],
                                pieces.data() + starts[span + 1]);
  });
}

}  // namespace tf1train::updates
