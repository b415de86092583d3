// Max pooling of a run of windows.
#pragma once

#include "conv/micro/floats.h"
#include "conv/window_kernels.h"

namespace tf1train::conv::sliding {
namespace {

using Indices = cpu::Vec<int32_t>;

// The largest so far, and its tap. A NaN beats every number.
struct Leader {
  Floats value;
  Indices tap;

  TF1TRAIN_INLINE void meet(Floats other, int32_t others_tap) {
    const auto wins = (other > value) | (other != other);
    value = wins ? other : value;
    tap = wins ? Indices{} + others_tap : tap;
  }
};

// Reads a few pixels at a time from end to end, which a long window needs to suit the caches.
template <bool kFindsTaps>
TF1TRAIN_INLINE void find_leaders(const Run& run, int64_t shift, float* values, float* taps) {
  for (int64_t first = 0; first < run.taps; first += kShortWindow) {
    const int64_t end = first + kShortWindow < run.taps ? first + kShortWindow : run.taps;
    for_each_vector(run.channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      Leader leader{lanes.load(first ? values + at : run.pixels[0] + shift + at), {}};
      if (kFindsTaps && first) leader.tap = Indices(lanes.load(taps + at));
      for (int64_t i = first ? first : 1; i < end; ++i) {
        leader.meet(lanes.load(run.pixels[i] + shift + at), i);
      }
      lanes.store(values + at, leader.value);
      if (kFindsTaps) lanes.store(taps + at, Floats(leader.tap));
    });
  }
}

// Calls visit(i) for each tap. The usual 2x2 window gets no loop.
template <int kTaps, class Visit>
TF1TRAIN_INLINE void for_each_tap(const Run& run, Visit visit) {
  if constexpr (kTaps) {
    unroll<kTaps>(visit);
  } else {
    for (int32_t i = 0; i < run.taps; ++i) visit(i);
  }
}

// Calls visit(offset from the first window, offset in the output, lanes, leader).
template <int kTaps, class Visit>
TF1TRAIN_INLINE void for_each_leader(const Run& run, Visit visit) {
  for (int64_t window = 0; window < run.windows; ++window) {
    for_each_vector(run.channels, [&](int64_t channel, auto lanes) TF1TRAIN_INLINED {
      const int64_t at = window * run.step + channel;
      Leader leader{lanes.load(run.pixels[0] + at), {}};
      for_each_tap<kTaps>(run, [&](int32_t i) TF1TRAIN_INLINED {
        if (i) leader.meet(lanes.load(run.pixels[i] + at), i);
      });
      visit(at, window * run.channels + channel, lanes, leader);
    });
  }
}

void largest(const Run& given, float* y) {
  const Run run = given;
  const auto put = [&](int64_t, int64_t out, auto lanes, Leader leader)
                       TF1TRAIN_INLINED { lanes.store(y + out, leader.value); };
  if (run.taps == 4) return for_each_leader<4>(run, put);
  if (run.taps <= kShortWindow) return for_each_leader<0>(run, put);
  for (int64_t window = 0; window < run.windows; ++window) {
    find_leaders<false>(run, window * run.step, y + window * run.channels, nullptr);
  }
}

template <int kTaps>
TF1TRAIN_INLINE void to_largest_of_few(const Run run, const PoolGrad g) {
  for_each_leader<kTaps>(run,
                         [&](int64_t at, int64_t out, auto lanes, Leader leader) TF1TRAIN_INLINED {
                           Floats prize = lanes.load(g.y_grad + out) + 0.f;
                           // A product, as in TensorFlow, so that a gradient that is not finite
                           // shows.
                           if (g.relu) prize *= one_if_positive(leader.value);
                           for_each_tap<kTaps>(run, [&](int32_t i) TF1TRAIN_INLINED {
                             float* to = g.x_grads[i] + at;
                             const Floats share = leader.tap == i ? prize : Floats{};
                             lanes.store(to, g.adds ? lanes.load(to) + share : share);
                           });
                         });
}

void to_largest(const Run& run, const PoolGrad& g) {
  if (run.taps == 4) return to_largest_of_few<4>(run, g);
  if (run.taps <= kShortWindow) return to_largest_of_few<0>(run, g);
  float *values = g.scratch, *taps = g.scratch + run.channels;
  for (int64_t window = 0; window < run.windows; ++window) {
    find_leaders<true>(run, window * run.step, values, taps);
    for (int64_t c = 0; c < run.channels; ++c) {
      const float factor = !g.relu || values[c] > 0;
      g.x_grads[cpu::load<int32_t>(taps + c)][window * run.step + c] +=
          g.y_grad[window * run.channels + c] * factor;
    }
  }
}

void to_ties(const Run& run, const float* y, const PoolGrad& g) {
  for (int64_t window = 0; window < run.windows; ++window) {
    for_each_vector(run.channels, [&](int64_t channel, auto lanes) TF1TRAIN_INLINED {
      const int64_t at = window * run.step + channel, out = window * run.channels + channel;
      const Floats best = lanes.load(y + out), prize = lanes.load(g.y_grad + out);
      for (int64_t i = 0; i < run.taps; ++i) {
        const Floats gap = cpu::VectorMath::abs(lanes.load(run.pixels[i] + at) - best);
        float* to = g.x_grads[i] + at;
        lanes.store(to, (g.adds ? lanes.load(to) : Floats{}) + (gap < 1e-5f ? prize : Floats{}));
      }
    });
  }
}

}  // namespace
}  // namespace tf1train::conv::sliding
