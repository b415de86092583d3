// Kernels for 3 to 8 channels of float32, where each four lanes of a vector hold one sample. No
// shuffle leaves its four lanes, since AVX2 has no quick one that does.
#pragma once

#include "sampler/cpu/few_channels.h"

namespace tf1train::cpu {
namespace {

// Its methods mean what Narrow's do. L samples take four vectors: sample i is in vector i % 4.
template <int C>
class Quads : public FewChannels<Plain<float>, C> {
  using Base = FewChannels<Plain<float>, C>;
  using Base::kSlot, Base::look_ahead, Base::width_;

 public:
  using Base::Base;

  void sample(const Taps<float>& taps, Lookahead ahead, const float* image, float* out,
              int64_t room) const {
    const float* next_row = image + int64_t{width_} * C;
    V total{};
    for (int i = 0, count = taps.count; i < count; i += L) {
      look_ahead(taps, i, ahead, image, next_row, out);
      V values[4][kParts];
      for_each_index<4>([&](auto k) {
        const V left = spread<k()>(taps.x[0] + i), right = spread<k()>(taps.x[1] + i);
        const V top = spread<k()>(taps.y[0] + i), bottom = spread<k()>(taps.y[1] + i);
        for_each_index<kParts>([&](auto part) {
          const auto pixels = corners<part()>(image, next_row, taps.offset + i + k);
          const V value = blend(pixels, left, right, top, bottom);
          values[k][part] = left + right > V{} ? value : V{};
          total += value;
        });
      });
      float last[kTouched];
      const bool fits = room - i * C >= kTouched;
      float* to = fits ? out + i * C : last;
      // In order, since a pixel of three channels spills into the next.
      for_each_index<L>([&](auto n) {
        for_each_index<kParts>([&](auto part) {
          store(to + n * C + first_of(part), quad_of<n() / 4>(values[n % 4][part]));
        });
      });
      if (!fits) std::memcpy(out + i * C, last, (room - i * C) * sizeof(float));
    }
    if (std::isnan(sum_of(total))) this->mend(taps, image, out);
  }

  void dot(const Taps<float>& taps, Lookahead ahead, const float* image, const float* grad,
           int64_t room, Dots<float>& dots) const {
    const float* next_row = image + int64_t{width_} * C;
    for (int i = 0, count = taps.count; i < count; i += L) {
      look_ahead(taps, i, ahead, image, next_row, grad);
      float last[kTouched];
      const float* from = readable(grad + i * C, room - i * C, last);
      const auto of = [&](auto k) __attribute__((always_inline)) {
        return products(image, next_row, taps.offset + i + k, from + k * C);
      };
      const Corners<V> sums =
          add_neighbours(add_neighbours(of(0), of(1)), add_neighbours(of(2), of(3)));
      store(dots.top_left + i, sums.top_left);
      store(dots.top_right + i, sums.top_right);
      store(dots.bottom_left + i, sums.bottom_left);
      store(dots.bottom_right + i, sums.bottom_right);
    }
  }

  void scatter(const Taps<float>& taps, Lookahead ahead, const float* grad, int64_t room, Band band,
               float* image) const {
    alignas(64) float pairs[kPaddedChunk * 2 * kSlot];
    for (int i = 0, count = taps.count; i < count; i += L) {
      look_ahead(taps, i, ahead, image, image + int64_t{width_} * C, grad);
      float last[kTouched];
      const float* from = readable(grad + i * C, room - i * C, last);
      for_each_index<L>([&](auto n) {
        for_each_index<2 * kParts>([&](auto piece) {
          constexpr int kSide = piece() / kParts, kFirst = first_of(piece() % kParts);
          const auto share = load<Vec<float, 4>>(from + n * C + kFirst) * taps.x[kSide][i + n];
          store(pairs + (i + n) * 2 * kSlot + kSide * C + kFirst, share);
        });
      });
    }
    this->add_pairs(taps, pairs, band, image);
  }

 private:
  using V = Vec<float>;
  static constexpr int L = kLanes<float>;
  static constexpr int kParts = (C + 3) / 4;
  static constexpr int kTouched = L * C + (C == 3);  // Elements, by the quads of L pixels.

  // A second part ends with the pixel, and so may overlap the first.
  static constexpr int first_of(int part) { return part ? C - 4 : 0; }

  static TF1TRAIN_INLINE const float* readable(const float* from, int64_t room,
                                               float (&padded)[kTouched]) {
    if (__builtin_expect(room >= kTouched, 1)) return from;
    std::memset(padded, 0, sizeof padded);
    std::memcpy(padded, from, room * sizeof(float));
    return padded;
  }

  template <int kVector>
  static TF1TRAIN_INLINE V spread(const float* per_sample) {
    const V v = load<V>(per_sample);
    return shuffle(v, v, [](int lane) { return lane / 4 * 4 + kVector; });
  }

  template <int kPart>
  static TF1TRAIN_INLINE Corners<V> corners(const float* row, const float* next_row,
                                            const int32_t* offsets) {
    const auto at = [&](const float* first) __attribute__((always_inline)) {
      return load_quads([&](int q) { return first + int64_t{offsets[4 * q]} * C; });
    };
    constexpr int kLeft = first_of(kPart), kRight = kLeft + C;
    if constexpr (C == 3) {
      // The image may end with this pixel, so the spare lane is read before it.
      const V early = at(next_row + kRight - 1);
      return {at(row), at(row + kRight), at(next_row),
              shuffle(early, early, [](int lane) { return lane / 4 * 4 + (lane + 1) % 4; })};
    } else {
      return {at(row + kLeft), at(row + kRight), at(next_row + kLeft), at(next_row + kRight)};
    }
  }

  // Each channel's product is in one lane.
  template <int kPart = kParts - 1>
  static TF1TRAIN_INLINE Corners<V> products(const float* row, const float* next_row,
                                             const int32_t* offsets, const float* grad) {
    const V g = load_quads([&](int q) { return grad + 4 * q * C + first_of(kPart); });
    const auto times = [&](V pixels) {
      return shuffle(pixels * g, V{}, [](int lane) {
        const int channel = first_of(kPart) + lane % 4;
        return channel >= 4 * kPart && channel < C ? lane : L + lane;
      });
    };
    const Corners<V> c = corners<kPart>(row, next_row, offsets);
    Corners<V> sums{times(c.top_left), times(c.top_right), times(c.bottom_left),
                    times(c.bottom_right)};
    if constexpr (kPart > 0) {
      const Corners<V> first = products<0>(row, next_row, offsets, grad);
      sums = {sums.top_left + first.top_left, sums.top_right + first.top_right,
              sums.bottom_left + first.bottom_left, sums.bottom_right + first.bottom_right};
    }
    return sums;
  }

  // Each four lanes get two sums from a, and then two from b.
  static TF1TRAIN_INLINE Corners<V> add_neighbours(const Corners<V>& a, const Corners<V>& b) {
    const auto add = [](V x, V y) {
      return shuffle(x, y, [](int lane) { return even_lane(lane); }) +
             shuffle(x, y, [](int lane) { return even_lane(lane) + 1; });
    };
    return {add(a.top_left, b.top_left), add(a.top_right, b.top_right),
            add(a.bottom_left, b.bottom_left), add(a.bottom_right, b.bottom_right)};
  }

  static constexpr int even_lane(int lane) {
    return lane / 4 * 4 + lane % 2 * 2 + lane / 2 % 2 * L;
  }
};

}  // namespace
}  // namespace tf1train::cpu
