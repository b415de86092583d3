#include "tensors/kernels.h"

#include "common/elementary.h"
#include "tensors/powers.h"
#include "tensors/responses.h"

namespace tf1train::tensors {
namespace {

using cpu::AllLanes;
using cpu::for_each_vector;
using cpu::Lanes;
using Floats = cpu::Vec<float>;
constexpr int kWidth = cpu::kLanes<float>;

// One row of logits. Its last vector, which may be partial, stays in a register between the passes.
class Row {
 public:
  TF1TRAIN_INLINE Row(const Logits& all, int64_t row)
      : values_(all.values + row * all.classes),
        last_((all.classes - 1) / kWidth * kWidth),
        lanes_(all.classes - last_),
        is_whole_(all.classes % kWidth == 0) {
    constexpr float kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    tail_ = lanes_.load(kOnes) > 0 ? lanes_.load(values_ + last_) : Floats{} - INFINITY;
    const auto larger = [](Floats a, Floats b) { return cpu::VectorMath::max(a, b); };
    Floats largest = tail_;
    for (int64_t at = 0; at < last_; at += kWidth)
      largest = larger(largest, AllLanes::load(values_ + at));
    peak = cpu::join_lanes(largest, larger);
  }

  // Returns the sum of the exponentials. With `powers`, it keeps them there for `normalize`.
  TF1TRAIN_INLINE float exponentiate(float* powers) {
    Floats sum = tail_ = cpu::elementary::exp(tail_ - peak);
    for (int64_t at = 0; at < last_; at += kWidth) {
      const Floats power = cpu::elementary::exp(AllLanes::load(values_ + at) - peak);
      if (powers) AllLanes::store(powers + at, power);
      sum += power;
    }
    return cpu::sum_of(sum);
  }

  // Leaves the probabilities in `powers`, less what taken(offset, lanes) gives.
  template <class Taken>
  TF1TRAIN_INLINE void normalize(float sum, float* powers, Taken taken) const {
    const float inverse = 1 / sum;
    for (int64_t at = 0; at < last_; at += kWidth) {
      AllLanes::store(powers + at, AllLanes::load(powers + at) * inverse - taken(at, AllLanes{}));
    }
    const Floats last = tail_ * inverse - taken(last_, lanes_);
    is_whole_ ? AllLanes::store(powers + last_, last) : lanes_.store(powers + last_, last);
  }

  float peak;

 private:
  const float* values_;
  int64_t last_;
  Lanes lanes_;
  bool is_whole_;
  Floats tail_;
};

TF1TRAIN_INLINE float logarithm(float value) { return cpu::elementary::log(Floats{} + value)[0]; }

void softmax(const Logits& logits, float* out) {
  for (int64_t i = 0; i < logits.rows; ++i, out += logits.classes) {
    Row row(logits, i);
    row.normalize(row.exponentiate(out), out, [](int64_t, auto) { return Floats{}; });
  }
}

void log_softmax(const Logits& logits, float* out) {
  for (int64_t i = 0; i < logits.rows; ++i, out += logits.classes) {
    Row row(logits, i);
    const float* values = logits.values + i * logits.classes;
    const float log_of_sum = logarithm(row.exponentiate(nullptr));
    for_each_vector(logits.classes, [&](int64_t at, auto lanes) {
      lanes.store(out + at, lanes.load(values + at) - row.peak - log_of_sum);
    });
  }
}

void cross_entropy(const Logits& logits, const float* labels, float* losses, float* grad) {
  const int64_t classes = logits.classes;
  for (int64_t i = 0; i < logits.rows; ++i, labels += classes, grad += classes) {
    Row row(logits, i);
    // Both parts of the loss have the labels' sign, so that adding them loses no digits.
    Floats distances{}, weights{};
    for_each_vector(classes, [&](int64_t at, auto lanes) {
      const Floats label = lanes.load(labels + at);
      distances += label * (row.peak - lanes.load(logits.values + i * classes + at));
      weights += label;
    });
    const float sum = row.exponentiate(grad);
    losses[i] = cpu::sum_of(distances + weights * logarithm(sum));
    row.normalize(sum, grad, [&](int64_t at, auto lanes) { return lanes.load(labels + at); });
  }
}

void sparse_cross_entropy(const Logits& logits, const int64_t* labels, float* losses, float* grad) {
  const int64_t classes = logits.classes;
  cpu::Vec<int32_t> numbers;
  for (int lane = 0; lane < kWidth; ++lane) numbers[lane] = lane;
  for (int64_t i = 0; i < logits.rows; ++i, grad += classes) {
    const int64_t label = labels[i];
    Row row(logits, i);
    const float distance = row.peak - logits.values[i * classes + label];
    const float sum = row.exponentiate(grad);
    losses[i] = logarithm(sum) + distance;
    row.normalize(sum, grad, [&](int64_t at, auto) {
      return numbers == int32_t(label - at) ? Floats{} + 1 : Floats{};
    });
  }
}

bool has_nan(const float* values, int64_t count) {
  cpu::Vec<int32_t> found{};
  for_each_vector(count, [&](int64_t at, auto lanes) {
    const Floats v = lanes.load(values + at);
    found |= v != v;
  });
  return cpu::nonzero_lanes(Floats(found));
}

// It has no branch to guess wrong.
TF1TRAIN_INLINE int32_t place_of_largest(const float* row, int32_t classes) {
  int32_t place = 0;
  float best = row[0];
  for (int32_t i = 1; i < classes; ++i) {
    place += (i - place) * (row[i] > best);
    best = row[i] > best ? row[i] : best;
  }
  return place;
}

TF1TRAIN_INLINE void rank(const float* row, int64_t classes, int64_t k, int32_t* places) {
  float best[kMostRanked];
  const auto insert = [&](int64_t i, int64_t slot) {
    for (; slot > 0 && row[i] > best[slot - 1]; --slot) {
      best[slot] = best[slot - 1], places[slot] = places[slot - 1];
    }
    best[slot] = row[i], places[slot] = i;
  };
  for (int64_t i = 0; i < k; ++i) insert(i, i);
  for_each_vector(classes - k, [&](int64_t at, auto lanes) {
    const auto beats = lanes.load(row + k + at) > best[k - 1];
    for (uint32_t bits = cpu::nonzero_lanes(Floats(beats)); bits; bits &= bits - 1) {
      const int64_t i = k + at + __builtin_ctz(bits);
      if (i < classes && row[i] > best[k - 1]) insert(i, k - 1);
    }
  });
}

void top_k(const Logits& scores, int64_t k, float* values, int32_t* places) {
  for (int64_t i = 0; i < scores.rows; ++i, places += k) {
    const float* row = scores.values + i * scores.classes;
    if (k == 1 && scores.classes <= 64) {
      *places = place_of_largest(row, scores.classes);
    } else {
      rank(row, scores.classes, k, places);
    }
    for (int64_t j = 0; values && j < k; ++j) values[i * k + j] = row[places[j]];
  }
}

void add_rows(const RowTerms& given, int64_t first, int64_t end, float* out) {
  const RowTerms terms = given;
  const int64_t whole = terms.width / kWidth * kWidth;
  for (int64_t i = 0; i < terms.count; ++i) {
    if (uint64_t(terms.targets[i] - first) >= uint64_t(end - first)) continue;
    const float* from = terms.from + (terms.sources ? terms.sources[i] : i) * terms.width;
    const float factor = terms.sources ? terms.factors[i] : 1;
    float* to = out + terms.targets[i] * terms.width;
    for (int64_t at = 0; at < whole; at += kWidth) {
      AllLanes::store(to + at, AllLanes::load(to + at) + AllLanes::load(from + at) * factor);
    }
    for (int64_t at = whole; at < terms.width; ++at) to[at] += from[at] * factor;
  }
}

// Each word of a counter has a lane of 64 bits, whose upper half is ignored.
void fill_uniformly(Philox state, int64_t count, float* out) {
  using Words = cpu::Vec<uint64_t>;
  constexpr int kCounters = kWidth / 2, kGroups = 3;  // The groups hide each other's latency.
  constexpr uint32_t kFactors[] = {0xd2511f53, 0xcd9e8d57}, kKeySteps[] = {0x9e3779b9, 0xbb67ae85};
  Words counters, keys[10][2];
  for (int lane = 0; lane < kCounters; ++lane) counters[lane] = state.counter + lane;
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < 2; ++i)
      keys[round][i] = Words{} + ((state.key >> 32 * i) + round * kKeySteps[i]);
  }
  for (int64_t at = 0; at < count;) {
    Words words[kGroups][4];
    for (Words* w : words) {
      w[0] = counters, w[1] = counters >> 32;
      w[2] = Words{} + state.stream, w[3] = w[2] >> 32;
      counters += kCounters;
    }
    for (const Words* key : keys) {
      cpu::for_each_index<kGroups>([&](auto group) {
        Words* w = words[group];
        const Words first = cpu::multiply_low_halves(w[0], Words{} + kFactors[0]);
        const Words second = cpu::multiply_low_halves(w[2], Words{} + kFactors[1]);
        w[0] = (second >> 32) ^ w[1] ^ key[0], w[1] = second;
        w[2] = (first >> 32) ^ w[3] ^ key[1], w[3] = first;
      });
    }
    const auto put = [&](Words pairs) {
      const Floats from_one = Floats((cpu::Vec<uint32_t>(pairs) & 0x7fffff) | 0x3f800000);
      if (at < count) cpu::store_within(out + at, from_one - 1, count - at);
      at += kWidth;
    };
    cpu::for_each_index<kGroups>([&](auto group) {
      const Words* w = words[group];
      const Words low = (w[0] & UINT32_MAX) | w[1] << 32, high = (w[2] & UINT32_MAX) | w[3] << 32;
      put(cpu::shuffle(low, high, [](int n) { return n / 2 + n % 2 * kCounters; }));
      put(cpu::shuffle(low, high, [](int n) { return (kCounters + n) / 2 + n % 2 * kCounters; }));
    });
  }
}

}  // namespace

const Kernels TF1TRAIN_KERNELS = {softmax,
                                  log_softmax,
                                  cross_entropy,
                                  sparse_cross_entropy,
                                  normalize_locally,
                                  normalize_locally_grad,
                                  power,
                                  has_nan,
                                  top_k,
                                  add_rows,
                                  fill_uniformly};

}  // namespace tf1train::tensors
