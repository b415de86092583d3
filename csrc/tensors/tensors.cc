#include <atomic>

#include "conv/sliding.h"
#include "tensors/kernels.h"

namespace tf1train::tensors {
namespace {

using conv::for_each_rows;
using conv::Range;

// Calls task(some rows, the number of the first, its offset).
template <class Task>
void for_each_part(const Executor& executor, const Logits& all, Task task) {
  if (all.classes == 0) return;
  // An exponential costs about two passes, and each row some more.
  for_each_rows(executor, all.rows, 2 * all.classes + 32, [&](Range rows) {
    const int64_t at = rows.begin * all.classes;
    task(Logits{all.values + at, rows.size(), all.classes}, rows.begin, at);
  });
}

// Calls task(some pixels, their offset, two sets of rows).
template <class Task>
void for_each_part(const Executor& executor, const Responses& all, Task task) {
  constexpr int64_t kPasses = 4;
  for_each_rows(executor, all.channels ? all.pixels : 0, kPasses * all.channels, [&](Range pixels) {
    Responses part = all;
    part.x += pixels.begin * all.channels;
    part.pixels = pixels.size();
    part.radius = std::min(all.radius, all.channels);
    const int64_t size = part.pixels * (part.channels + part.radius) + part.radius;
    std::vector<float> rows(2 * size);
    task(part, pixels.begin * all.channels, rows.data(), rows.data() + size);
  });
}

const Kernels& kernels_for(const Executor& executor) {
#ifdef __x86_64__
  const bool is_wide = executor.instruction_set == cpu::InstructionSet::kAvx512;
  return is_wide ? avx512_kernels : avx2_kernels;
#else
  std::abort();
#endif
}

}  // namespace

void softmax(const Executor& executor, const Logits& logits, float* out) {
  for_each_part(executor, logits, [&](const Logits& part, int64_t, int64_t at) {
    kernels_for(executor).softmax(part, out + at);
  });
}

void log_softmax(const Executor& executor, const Logits& logits, float* out) {
  for_each_part(executor, logits, [&](const Logits& part, int64_t, int64_t at) {
    kernels_for(executor).log_softmax(part, out + at);
  });
}

void cross_entropy(const Executor& executor, const Logits& logits, const float* labels,
                   float* losses, float* grad) {
  for_each_part(executor, logits, [&](const Logits& part, int64_t row, int64_t at) {
    kernels_for(executor).cross_entropy(part, labels + at, losses + row, grad + at);
  });
}

void sparse_cross_entropy(const Executor& executor, const Logits& logits, const int64_t* labels,
                          float* losses, float* grad) {
  for_each_part(executor, logits, [&](const Logits& part, int64_t row, int64_t at) {
    kernels_for(executor).sparse_cross_entropy(part, labels + row, losses + row, grad + at);
  });
}

void normalize_locally(const Executor& executor, const Responses& r, float* y) {
  for_each_part(executor, r, [&](const Responses& part, int64_t at, float* rows, float*) {
    kernels_for(executor).normalize_locally(part, rows, y + at);
  });
}

void normalize_locally_grad(const Executor& executor, const Responses& r, const float* y,
                            const float* y_grad, float* x_grad) {
  for_each_part(executor, r, [&](const Responses& part, int64_t at, float* rows, float* more) {
    kernels_for(executor).normalize_locally_grad(part, rows, more, y + at, y_grad + at,
                                                 x_grad + at);
  });
}

void power(const Executor& executor, const float* bases, int64_t count, float exponent,
           float* out) {
  constexpr int64_t kPasses = 8;
  for_each_rows(executor, count, kPasses, [&](Range part) {
    kernels_for(executor).power(bases + part.begin, part.size(), exponent, out + part.begin);
  });
}

bool has_nan(const Executor& executor, const float* values, int64_t count) {
  std::atomic<bool> found = false;
  for_each_rows(executor, count, 1, [&](Range part) {
    if (kernels_for(executor).has_nan(values + part.begin, part.size())) found = true;
  });
  return found;
}

void top_k(const Executor& executor, const Logits& scores, int64_t k, float* values,
           int32_t* places) {
  for_each_part(executor, scores, [&](const Logits& part, int64_t row, int64_t) {
    kernels_for(executor).top_k(part, k, conv::shifted(values, row * k), places + row * k);
  });
}

// Each thread owns some rows of the result, and picks their terms from the whole list.
void sum_rows(const Executor& executor, const RowTerms& terms, int64_t rows, float* out) {
  const int64_t useful = conv::threads_for_elements((terms.count + rows) * terms.width);
  const int64_t threads =
      terms.width < conv::kLine ? 1 : std::min<int64_t>(useful, executor.threads);
  const conv::Blocks shares({0, rows}, threads);
  executor.for_each(shares.count(), shares.count(), [&](int64_t i) {
    std::fill_n(out + shares[i].begin * terms.width, shares[i].size() * terms.width, 0.f);
    kernels_for(executor).add_rows(terms, shares[i].begin, shares[i].end, out);
  });
}

void fill_uniformly(const Executor& executor, Philox state, int64_t count, float* out) {
  for_each_rows(executor, cpu::ceil_div(count, 4), 8, [&](Range counters) {
    const int64_t at = 4 * counters.begin;
    kernels_for(executor).fill_uniformly({state.key, state.counter + counters.begin, state.stream},
                                         std::min(4 * counters.end, count) - at, out + at);
  });
}

}  // namespace tf1train::tensors
