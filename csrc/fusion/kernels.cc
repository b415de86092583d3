// Moves blocks between memory and registers, and reduces them. Compiled for each instruction set.
#include "fusion/kernels.h"

#include <iterator>
#include <numeric>

#include "fusion/functions.h"

namespace tf1train::fusion {
namespace {

using Doubles = cpu::Vec<double>;

// Whole vectors are stored, since the next run or the register's margin takes the excess.
void gather(const float* from, const Runs& runs, float* block) {
  const auto [offsets, count, length, repeats] = runs;
  if (length == 1) {
    for (int64_t run = 0; run < count; ++run) block[run] = from[offsets[run]];
    return;
  }
  const int64_t whole = length / kWidth * kWidth;
  const cpu::Lanes rest(length - whole);
  for (int64_t run = 0; run < count; ++run, block += length) {
    const float* first = from + offsets[run];
    if (repeats) {
      const V value = splat(*first);
      for (int64_t i = 0; i < length; i += kWidth) AllLanes::store(block + i, value);
      continue;
    }
    for (int64_t i = 0; i < whole; i += kWidth) {
      AllLanes::store(block + i, AllLanes::load(first + i));
    }
    if (whole < length) AllLanes::store(block + whole, rest.load(first + whole));
  }
}

void scatter(const float* block, const Runs& runs, float* to) {
  const int64_t length = runs.length;
  for (int64_t run = 0; run < runs.count; ++run, block += length) {
    float* first = to + runs.offsets[run];
    if (length == 1) {
      *first = *block;
      continue;
    }
    if (length < kWidth) {
      const cpu::Lanes some(length);
      some.store(first, some.load(block));
      continue;
    }
    const auto move = [&](int64_t i) { AllLanes::store(first + i, AllLanes::load(block + i)); };
    for (int64_t i = 0; i + kWidth < length; i += kWidth) move(i);
    move(length - kWidth);
  }
}

// Each of these joins numbers or vectors. Max and Min keep a NaN.
struct Sum {
  static constexpr float kStart = 0;
  template <class T>
  static TF1TRAIN_INLINE T join(T a, T b) {
    return a + b;
  }
};

struct Max {
  static constexpr float kStart = -math::kInfinity;
  template <class T>
  static TF1TRAIN_INLINE T join(T a, T b) {
    return (b > a) | (b != b) ? b : a;
  }
};

struct Min {
  static constexpr float kStart = math::kInfinity;
  template <class T>
  static TF1TRAIN_INLINE T join(T a, T b) {
    return (b < a) | (b != b) ? b : a;
  }
};

// Every step is in doubles. So a sum is accurate, and hardly ever depends on the blocks.
template <class How>
class Reducer {
 public:
  static constexpr Reduction reduction() { return {How::kStart, accumulate, join}; }

 private:
  static constexpr int kHalf = kWidth / 2;
  using Half = cpu::Vec<float, kHalf>;

  static void accumulate(const float* block, const Runs& runs, double* totals, Ahead ahead) {
    const auto [offsets, count, length, repeats] = runs;
    const auto fetch_for = [&](const float* at) __attribute__((always_inline)) {
      fetch<4 * kHalf>(ahead, at - block);
    };
    for (int64_t run = 0, end; run < count; run = end) {
      double* total = totals + offsets[run];
      end = run + 1;
      if (repeats) {
        *total = How::join(*total, reduce_row(block + run * length, length, fetch_for));
        continue;
      }
      while (end < count && offsets[end] == offsets[run]) ++end;
      reduce_columns(block + run * length, end - run, length, total, fetch_for);
    }
  }

  static void join(const double* from, int64_t count, double* totals) {
    for (int64_t i = 0; i < count; ++i) totals[i] = How::join(totals[i], from[i]);
  }

  static TF1TRAIN_INLINE Doubles load(const float* from) {
    return TF1TRAIN_INTRINSIC(cvtps_pd)(cpu::load<Half>(from));
  }

  static TF1TRAIN_INLINE V load_floats(const float* from, int64_t count) {
    math::Ints lane{};
    for (int i = 0; i < kWidth; ++i) lane[i] = i;
    return lane < int32_t(count) ? cpu::Lanes(count).load(from) : splat(How::kStart);
  }

  static TF1TRAIN_INLINE Doubles load_some(const float* from, int64_t count) {
    return TF1TRAIN_INTRINSIC(cvtps_pd)(cpu::bits_as<Half>(load_floats(from, count)));
  }

  // This needs no doubles, and may see an element twice.
  static TF1TRAIN_INLINE float extreme_of(const float* row, int64_t length) {
    V a = length < kWidth ? load_floats(row, length) : AllLanes::load(row + length - kWidth), b = a;
    int64_t i = 0;
    for (; i + 2 * kWidth <= length; i += 2 * kWidth) {
      a = How::join(a, AllLanes::load(row + i));
      b = How::join(b, AllLanes::load(row + i + kWidth));
    }
    if (i + kWidth < length) a = How::join(a, AllLanes::load(row + i));
    return cpu::join_lanes(How::join(a, b), [](V x, V y) { return How::join(x, y); });
  }

  template <class Fetch>
  static TF1TRAIN_INLINE double reduce_row(const float* row, int64_t length, Fetch fetch_for) {
    if constexpr (!std::is_same_v<How, Sum>) return extreme_of(row, length);
    if (length < 8) return std::accumulate(row + 1, row + length, double(*row));
    Doubles parts[4];
    for (Doubles& part : parts) part = Doubles{} + How::kStart;
    int64_t i = 0;
    for (; i + 4 * kHalf <= length; i += 4 * kHalf) {
      fetch_for(row + i);
      for (int k = 0; k < 4; ++k) parts[k] = How::join(parts[k], load(row + i + k * kHalf));
    }
    Doubles all = How::join(How::join(parts[0], parts[1]), How::join(parts[2], parts[3]));
    for (; i + kHalf <= length; i += kHalf) all = How::join(all, load(row + i));
    if (i < length) all = How::join(all, load_some(row + i, length - i));
    return cpu::join_lanes(all, [](Doubles a, Doubles b) { return How::join(a, b); });
  }

  template <class Fetch>
  static TF1TRAIN_INLINE void reduce_columns(const float* rows, int64_t count, int64_t length,
                                             double* totals, Fetch fetch_for) {
    const float* end = rows + count * length;
    int64_t i = 0;
    for (; i + 4 * kHalf <= length; i += 4 * kHalf) {
      Doubles parts[4];
      for (int k = 0; k < 4; ++k) parts[k] = cpu::load<Doubles>(totals + i + k * kHalf);
      for (const float* row = rows; row < end; row += length) {
        fetch_for(row + i);
        for (int k = 0; k < 4; ++k) parts[k] = How::join(parts[k], load(row + i + k * kHalf));
      }
      for (int k = 0; k < 4; ++k) cpu::store(totals + i + k * kHalf, parts[k]);
    }
    for (; i < length; i += kHalf) {
      Doubles part = cpu::load<Doubles>(totals + i);
      for (const float* row = rows; row < end; row += length) {
        part =
            How::join(part, i + kHalf <= length ? load(row + i) : load_some(row + i, length - i));
      }
      cpu::store(totals + i, part);
    }
  }
};

void finish(const double* totals, int64_t count, double divisor, float* out) {
  if (divisor == 1) {
    std::copy_n(totals, count, out);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = totals[i] / divisor;
  }
}

}  // namespace

const Kernels TF1TRAIN_KERNELS = {
    kFunctions,
    std::size(kFunctions),
    pairs<add>(),
    pairs<subtract>(),
    pairs<multiply>(),
    Reducer<Sum>::reduction(),
    Reducer<Max>::reduction(),
    Reducer<Min>::reduction(),
    gather,
    scatter,
    finish,
};

}  // namespace tf1train::fusion
