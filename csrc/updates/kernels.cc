// Compiled without fused multiply-adds, so that each step rounds as TensorFlow's does.
#include "updates/kernels.h"

#include <limits>

#include "common/vectors.h"

namespace tf1train::updates {
namespace {

using Floats = cpu::Vec<float>;

TF1TRAIN_INLINE Floats root(Floats v) { return TF1TRAIN_INTRINSIC(sqrt_ps)(v); }

// Calls rule(grad, variables) on each vector of the span.
template <int kVariables, class Change>
void sweep(const Dense& update, int64_t begin, int64_t count, Change change) {
  const float* grad = update.grad + begin;
  float* variables[kVariables];
  for (int i = 0; i < kVariables; ++i) variables[i] = update.variables[i] + begin;
  cpu::for_each_vector(count, [&](int64_t at, auto lanes) {
    Floats values[kVariables];
    cpu::for_each_index<kVariables>([&](auto i) { values[i] = lanes.load(variables[i] + at); });
    change(lanes.load(grad + at), values);
    cpu::for_each_index<kVariables>([&](auto i) { lanes.store(variables[i] + at, values[i]); });
  });
}

void with_momentum(const Dense& update, int64_t begin, int64_t count) {
  const float rate = update.settings[0], momentum = update.settings[1];
  const bool looks_ahead = update.uses_nesterov, holds_steps = update.rule == Rule::kKerasMomentum;
  sweep<2>(update, begin, count, [=](Floats grad, auto& values) {
    auto& [weights, sum] = values;
    if (holds_steps) {
      sum = sum * momentum - grad * rate;
      weights += looks_ahead ? sum * momentum - grad * rate : sum;
    } else {
      sum = sum * momentum + grad;
      weights -= looks_ahead ? grad * rate + sum * momentum * rate : sum * rate;
    }
  });
}

void adagrad(const Dense& update, int64_t begin, int64_t count) {
  const float rate = update.settings[0];
  const float epsilon = update.rule == Rule::kAdagradV2 ? update.settings[1] : 0;
  sweep<2>(update, begin, count, [=](Floats grad, auto& values) {
    auto& [weights, squares] = values;
    squares += grad * grad;
    weights -= grad * rate / (root(squares) + epsilon);
  });
}

void adadelta(const Dense& update, int64_t begin, int64_t count) {
  const float rate = update.settings[0], decay = update.settings[1], epsilon = update.settings[2];
  sweep<3>(update, begin, count, [=](Floats grad, auto& values) {
    auto& [weights, square, steps_square] = values;
    square = square * decay + grad * grad * (1 - decay);
    const Floats step = root(steps_square + epsilon) / root(square + epsilon) * grad;
    weights -= step * rate;
    steps_square = steps_square * decay + step * step * (1 - decay);
  });
}

template <bool kIsCentered>
void rms_prop(const Dense& update, int64_t begin, int64_t count) {
  const float rate = update.settings[0], share = 1 - update.settings[1];
  const float momentum = update.settings[2], epsilon = update.settings[3];
  sweep<3 + kIsCentered>(update, begin, count, [=](Floats grad, auto& values) {
    Floats &square = values[1 + kIsCentered], &step = values[2 + kIsCentered];
    Floats spread = square += (grad * grad - square) * share;
    if constexpr (kIsCentered) {
      Floats& mean = values[1];
      mean += (grad - mean) * share;
      spread -= mean * mean;
    }
    step = step * momentum + grad * rate / root(spread + epsilon);
    values[0] -= step;
  });
}

void adam(const Dense& update, int64_t begin, int64_t count) {
  const float* settings = update.settings;
  const float rate = settings[2] * __builtin_sqrtf(1 - settings[1]) / (1 - settings[0]);
  const float decay = settings[3], squares_share = 1 - settings[4], epsilon = settings[5];
  const bool looks_ahead = update.uses_nesterov;
  sweep<3>(update, begin, count, [=](Floats grad, auto& values) {
    auto& [weights, mean, square] = values;
    mean += (grad - mean) * (1 - decay);
    square += (grad * grad - square) * squares_share;
    const Floats direction = looks_ahead ? grad * (1 - decay) + decay * mean : mean;
    weights -= direction * rate / (root(square) + epsilon);
  });
}

void dense(const Dense& update, int64_t begin, int64_t count) {
  switch (update.rule) {
    case Rule::kGradientDescent:
      return sweep<1>(update, begin, count, [rate = update.settings[0]](Floats grad, auto& values) {
        values[0] -= grad * rate;
      });
    case Rule::kMomentum:
    case Rule::kKerasMomentum: return with_momentum(update, begin, count);
    case Rule::kAdagrad:
    case Rule::kAdagradV2: return adagrad(update, begin, count);
    case Rule::kAdadelta: return adadelta(update, begin, count);
    case Rule::kRmsProp: return rms_prop<false>(update, begin, count);
    case Rule::kCenteredRmsProp: return rms_prop<true>(update, begin, count);
    case Rule::kAdam: return adam(update, begin, count);
  }
}

// What the pieces add to each element of a span. Minus zero is the number that changes no other.
struct Gains {
  Gains(const Average& average, const Piece* piece, const Piece* end) {
    for (float& value : values) value = -0.f;
    for (; piece < end; ++piece) {
      const float* from = average.added + piece->from;
      float* to = values + piece->to;
      for (int i = 0; i < piece->count; ++i) to[i] += from[i];
    }
  }

  alignas(64) float values[kSpan];
};

TF1TRAIN_INLINE bool is_plus_zero(Floats a, Floats b) {
  const auto bits = cpu::Vec<int32_t>(a) | cpu::Vec<int32_t>(b);
#ifdef __AVX512F__
  return !_mm512_test_epi32_mask(__m512i(bits), __m512i(bits));
#else
  return _mm256_testz_si256(__m256i(bits), __m256i(bits));
#endif
}

void sparse(const Sparse& update, int64_t begin, int64_t count, const Piece* piece,
            const Piece* end) {
  float* means = update.mean.values + begin;
  const float decay = update.mean.decay;
  const Gains gains(update.mean, piece, end);
  if (!update.weights) {
    return cpu::for_each_vector(count, [=, &gains](int64_t at, auto lanes) {
      lanes.store(means + at, lanes.load(means + at) * decay + lanes.load(gains.values + at));
    });
  }
  float *squares = update.square.values + begin, *weights = update.weights + begin;
  const float squares_decay = update.square.decay, rate = update.rate, epsilon = update.epsilon;
  for (const Piece* each = piece; each < end; ++each) __builtin_prefetch(weights + each->to, 1);
  const Gains squares_gains(update.square, piece, end);
  const bool zeros_stay = rate > 0 && rate <= std::numeric_limits<float>::max() && epsilon > 0;
  cpu::for_each_vector(count, [=, &gains, &squares_gains](int64_t at, auto lanes) {
    const Floats old_mean = lanes.load(means + at), old_square = lanes.load(squares + at);
    const Floats mean = old_mean * decay + lanes.load(gains.values + at);
    const Floats square = old_square * squares_decay + lanes.load(squares_gains.values + at);
    // Much of a large table has never had a gradient.
    if (zeros_stay && is_plus_zero(old_mean, old_square) && is_plus_zero(mean, square)) return;
    lanes.store(means + at, mean);
    lanes.store(squares + at, square);
    lanes.store(weights + at, lanes.load(weights + at) - rate * mean / (root(square) + epsilon));
  });
}

}  // namespace

const Kernels TF1TRAIN_KERNELS = {dense, sparse};

}  // namespace tf1train::updates
