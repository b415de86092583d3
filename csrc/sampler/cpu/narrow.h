// Kernels for one to four channels, where a vector holds several pixels.
#pragma once

#include "sampler/cpu/formats.h"
#include "sampler/cpu/taps.h"

namespace tf1train::cpu {
namespace {

// Needs an image of at least 2x2, and a pair of pixels that fits a vector.
template <class Format, int C>
class Narrow {
 public:
  using Stored = typename Format::Stored;
  using Real = typename Format::Real;
  // A sample outside reads pixel 0 and is masked, which is cheaper than a branch.
  static constexpr int32_t kOutsideOffset = 0;

  explicit Narrow(const Problem& p) : width_(int32_t(p.width)) {}

  // `room` is the number of elements from `out` that this task may write.
  void sample(const Taps<Real>& taps, const Stored* image, Stored* out, int64_t room) const {
    const Stored* next_row = image + int64_t{width_} * C;
    const int count = taps.count;
    for (int i = 0; i < count; i += kPixels) {
      const V left = spread(taps.x[0] + i), right = spread(taps.x[1] + i);
      const V value = blend(corners(image, next_row, taps.offset + i), left, right,
                            spread(taps.y[0] + i), spread(taps.y[1] + i));
      store_within(out + i * C, Format::template round<L>(left + right > V{} ? value : V{}),
                   room - i * C);
    }
  }

  void dot(const Taps<Real>& taps, const Stored* image, const Stored* grad, int64_t room,
           Dots<Real>& dots) const {
    Real* const sums[] = {dots.top_left, dots.top_right, dots.bottom_left, dots.bottom_right};
    alignas(64) Real terms[4][C > 1 ? kPaddedChunk * C : 1];
    const Stored* next_row = image + int64_t{width_} * C;
    const int count = taps.count;
    for (int i = 0; i < count; i += kPixels) {
      const V g = load_grad(grad + i * C, room - i * C);
      const Corners<V> c = corners(image, next_row, taps.offset + i);
      const V pixels[] = {c.top_left, c.top_right, c.bottom_left, c.bottom_right};
      for (int k = 0; k < 4; ++k) store((C > 1 ? terms[k] : sums[k]) + i * C, pixels[k] * g);
    }
    if constexpr (C > 1) {
      for (int k = 0; k < 4; ++k) {
        for (int i = 0; i < count; i += L) store(sums[k] + i, sum_channels(terms[k] + i * C));
      }
    }
  }

  void scatter(const Taps<Real>& taps, const Stored* grad, int64_t room, Band band,
               Real* image) const {
    // Each sample's gradient, split between its left and right pixel.
    alignas(64) Real pairs[kPaddedChunk * 2 * kSlot];
    const int count = taps.count;
    for (int i = 0; i < count; i += kPixels) {
      const V g = load_grad(grad + i * C, room - i * C);
      const V left = g * spread(taps.x[0] + i), right = g * spread(taps.x[1] + i);
      Real* to = pairs + i * 2 * kSlot;
      store(to, shuffle(left, right, [](int lane) { return paired(lane); }));
      store(to + L, shuffle(left, right, [](int lane) { return paired(L + lane); }));
    }
    // Neighbouring samples overlap in part, and a load stalls on a recent store that covers only
    // part of it. So samples are visited far apart, and those that miss the band are added to
    // their own pair, since a branch could not be predicted in that order.
    constexpr int kStride = 16;
    const int32_t width = width_;
    for (int start = 0; start < kStride; ++start) {
      for (int i = start; i < count; i += kStride) {
        Real* pair = pairs + i * 2 * kSlot;
        const int32_t top = taps.offset[i], bottom = top + width;
        add_pair(pair, band.holds(top) ? image + int64_t{top} * C : pair, taps.y[0][i],
                 band.holds(bottom) ? image + int64_t{bottom} * C : pair, taps.y[1][i]);
      }
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr int L = kLanes<Real>;
  static constexpr int kSlot = C == 3 ? 4 : C;
  // Lane i holds channel i % C of pixel i / C. With three channels the last quarter is idle.
  static constexpr int kPixels = L / kSlot;

  static SAMPLER_INLINE V spread(const Real* per_pixel) {
    const V v = load<V>(per_pixel);
    return shuffle(v, v, [](int lane) { return lane / C; });
  }

  static SAMPLER_INLINE V load_grad(const Stored* grad, int64_t room) {
    return Format::template widen<L>(load_within<Vec<Stored, L>>(grad, room));
  }

  static SAMPLER_INLINE V load_pairs(const Stored* row, const int32_t* offsets) {
    constexpr int kSize = sizeof(Stored);
    const auto* base = reinterpret_cast<const char*>(row);
    const auto bytes = gather<L * kSize, 2 * kSlot * kSize, C * kSize>(base, offsets);
    return Format::template widen<L>(bits_as<Vec<Stored, L>>(bytes));
  }

  // Where `lane` finds its value among loaded pairs that hold it `skip` elements in.
  static constexpr int unpaired(int lane, int skip) {
    return lane / C % kPixels * 2 * kSlot + lane % C + skip;
  }

  // Where element `i` of the pairs finds its value, in the left pixels followed by the right.
  static constexpr int paired(int i) {
    const int pixel = i / (2 * kSlot), element = i % (2 * kSlot);
    return pixel * C + element % C + element / C % 2 * L;
  }

  static SAMPLER_INLINE Corners<V> corners(const Stored* row, const Stored* next_row,
                                           const int32_t* offsets) {
    // Loads take whole slots. The excess follows a top pair and precedes a bottom pair, so that it
    // is always in the image.
    constexpr int kExcess = 2 * (kSlot - C);
    const V a = load_pairs(row, offsets), b = load_pairs(row, offsets + kPixels / 2);
    const V c = load_pairs(next_row - kExcess, offsets);
    const V d = load_pairs(next_row - kExcess, offsets + kPixels / 2);
    return {shuffle(a, b, [](int lane) { return unpaired(lane, 0); }),
            shuffle(a, b, [](int lane) { return unpaired(lane, C); }),
            shuffle(c, d, [](int lane) { return unpaired(lane, kExcess); }),
            shuffle(c, d, [](int lane) { return unpaired(lane, kExcess + C); })};
  }

  // The sums of L pixels' channels.
  static SAMPLER_INLINE V sum_channels(const Real* terms) {
    const auto add_neighbours = [](V a, V b) {
      return shuffle(a, b, [](int i) { return 2 * i; }) +
             shuffle(a, b, [](int i) { return 2 * i + 1; });
    };
    const V a = load<V>(terms), b = load<V>(terms + L);
    if constexpr (C == 2) {
      return add_neighbours(a, b);
    } else if constexpr (C == 4) {
      const V rest = add_neighbours(load<V>(terms + 2 * L), load<V>(terms + 3 * L));
      return add_neighbours(add_neighbours(a, b), rest);
    } else {
      const V c = load<V>(terms + 2 * L);
      return every_third<0>(a, b, c) + every_third<1>(a, b, c) + every_third<2>(a, b, c);
    }
  }

  template <int kFirst>
  static SAMPLER_INLINE V every_third(V a, V b, V c) {
    const V most = shuffle(a, b, [](int i) { return (3 * i + kFirst) % (2 * L); });
    return shuffle(most, c, [](int i) { return 3 * i + kFirst < 2 * L ? i : 3 * i + kFirst - L; });
  }

  template <int N = 2 * C>
  static SAMPLER_INLINE void add_pair(const Real* pair, Real* top, Real top_weight, Real* bottom,
                                      Real bottom_weight) {
    if constexpr (N == 6) {
      add_pair<4>(pair, top, top_weight, bottom, bottom_weight);
      add_pair<2>(pair + 4, top + 4, top_weight, bottom + 4, bottom_weight);
    } else {
      using Piece = Vec<Real, N>;
      const Piece value = load<Piece>(pair), above = load<Piece>(top), below = load<Piece>(bottom);
      store(top, above + value * top_weight);
      store(bottom, below + value * bottom_weight);
    }
  }

  int32_t width_;
};

}  // namespace
}  // namespace tf1train::cpu
