// Kernels for a few channels, where a vector holds several pixels.
#pragma once

#include "sampler/cpu/few_channels.h"

namespace tf1train::cpu {
namespace {

// Needs a pair of pixels that fits a vector.
template <class Format, int C>
class Narrow : public FewChannels<Format, C> {
  using Base = FewChannels<Format, C>;
  using Base::kSlot, Base::look_ahead, Base::width_;

 public:
  using Base::Base;
  using typename Base::Real;
  using typename Base::Stored;

  // `room` is the number of elements from `out` that this task may write.
  void sample(const Taps<Real>& taps, Lookahead ahead, const Stored* image, Stored* out,
              int64_t room) const {
    const Stored* next_row = image + int64_t{width_} * C;
    const int count = taps.count;
    V total{};
    for (int first = 0; first < count; first += L) {
      look_ahead(taps, first, ahead, image, next_row, out);
#pragma GCC unroll 8
      for (int i = first; i < first + L; i += kPixels) {
        const V left = spread(taps.x[0] + i), right = spread(taps.x[1] + i);
        const V value = blend(corners(image, next_row, taps.offset + i), left, right,
                              spread(taps.y[0] + i), spread(taps.y[1] + i));
        store_within(out + i * C, Format::template round<L>(left + right > V{} ? value : V{}),
                     room - i * C);
        total += value;
      }
    }
    if (std::isnan(sum_of(total))) this->mend(taps, image, out);
  }

  void dot(const Taps<Real>& taps, Lookahead ahead, const Stored* image, const Stored* grad,
           int64_t room, Dots<Real>& dots) const {
    const Stored* next_row = image + int64_t{width_} * C;
    for (int i = 0, count = taps.count; i < count; i += L) {
      look_ahead(taps, i, ahead, image, next_row, grad);
      const Corners<V> sums = dot_vectors<kSlot>(taps, i, image, next_row, grad, room);
      store(dots.top_left + i, sums.top_left);
      store(dots.top_right + i, sums.top_right);
      store(dots.bottom_left + i, sums.bottom_left);
      store(dots.bottom_right + i, sums.bottom_right);
    }
  }

  void scatter(const Taps<Real>& taps, Lookahead ahead, const Stored* grad, int64_t room, Band band,
               Real* image) const {
    // Each sample's gradient, split between its left and right pixel.
    alignas(64) Real pairs[kPaddedChunk * 2 * kSlot];
    const int count = taps.count;
    for (int first = 0; first < count; first += L) {
      look_ahead(taps, first, ahead, image, image + int64_t{width_} * C, grad);
#pragma GCC unroll 8
      for (int i = first; i < first + L; i += kPixels) {
        const V g = load_grad(grad + i * C, room - i * C);
        const V left = g * spread(taps.x[0] + i), right = g * spread(taps.x[1] + i);
        Real* to = pairs + i * 2 * kSlot;
        store(to, shuffle(left, right, [](int lane) { return paired(lane); }));
        store(to + L, shuffle(left, right, [](int lane) { return paired(L + lane); }));
      }
    }
    this->add_pairs(taps, pairs, band, image);
  }

 private:
  using V = Vec<Real>;
  static constexpr int L = kLanes<Real>;
  // Lane i holds channel i % C of pixel i / C. Unless C is kSlot, the last lanes are idle.
  static constexpr int kPixels = L / kSlot;

  static TF1TRAIN_INLINE V spread(const Real* per_pixel) {
    const V v = load_first<kPixels>(per_pixel);
    return shuffle(v, v, [](int lane) { return lane / C; });
  }

  static TF1TRAIN_INLINE V load_grad(const Stored* grad, int64_t room) {
    return Format::template widen<L>(load_within<Vec<Stored, L>>(grad, room));
  }

  static TF1TRAIN_INLINE V load_pairs(const Stored* row, const int32_t* offsets) {
    constexpr int kSize = sizeof(Stored);
    const auto* base = reinterpret_cast<const char*>(row);
    const auto bytes = gather<L * kSize, 2 * kSlot * kSize, C * kSize>(base, offsets);
    return Format::template widen<L>(bits_as<Vec<Stored, L>>(bytes));
  }

  // Where `lane` finds its value among loaded pairs that hold it `skip` elements in.
  static constexpr int unpaired(int lane, int pitch, int skip) {
    return lane / pitch % kPixels * 2 * kSlot + lane % pitch % C + skip;
  }

  // Where element `i` of the pairs finds its value, in the left pixels followed by the right.
  static constexpr int paired(int i) {
    const int pixel = i / (2 * kSlot), element = i % (2 * kSlot);
    return pixel * C + element % C + element / C % 2 * L;
  }

  // Each result has a pixel every kPitch lanes.
  template <int kPitch = C>
  static TF1TRAIN_INLINE Corners<V> corners(const Stored* row, const Stored* next_row,
                                            const int32_t* offsets) {
    // Loads take whole slots. The excess follows a top pair and precedes a bottom pair, so that it
    // is always in the image.
    constexpr int kExcess = 2 * (kSlot - C);
    const V a = load_pairs(row, offsets), b = load_pairs(row, offsets + kPixels / 2);
    const V c = load_pairs(next_row - kExcess, offsets);
    const V d = load_pairs(next_row - kExcess, offsets + kPixels / 2);
    return {shuffle(a, b, [](int lane) { return unpaired(lane, kPitch, 0); }),
            shuffle(a, b, [](int lane) { return unpaired(lane, kPitch, C); }),
            shuffle(c, d, [](int lane) { return unpaired(lane, kPitch, kExcess); }),
            shuffle(c, d, [](int lane) { return unpaired(lane, kPitch, kExcess + C); })};
  }

  // Multiplies kVectors vectors of pixels by their gradients, and sums neighbouring lanes until
  // one vector is left.
  template <int kVectors>
  static TF1TRAIN_INLINE Corners<V> dot_vectors(const Taps<Real>& taps, int i, const Stored* row,
                                                const Stored* next_row, const Stored* grad,
                                                int64_t room) {
    if constexpr (kVectors == 1) {
      const V g = shuffle(load_grad(grad + i * C, room - i * C), V{}, [](int lane) {
        return lane % kSlot < C ? lane / kSlot * C + lane % kSlot : L;
      });
      const Corners<V> c = corners<kSlot>(row, next_row, taps.offset + i);
      return {c.top_left * g, c.top_right * g, c.bottom_left * g, c.bottom_right * g};
    } else {
      constexpr int kHalf = kVectors / 2;
      const auto a = dot_vectors<kHalf>(taps, i, row, next_row, grad, room);
      const auto b = dot_vectors<kHalf>(taps, i + kHalf * kPixels, row, next_row, grad, room);
      return {add_neighbours(a.top_left, b.top_left), add_neighbours(a.top_right, b.top_right),
              add_neighbours(a.bottom_left, b.bottom_left),
              add_neighbours(a.bottom_right, b.bottom_right)};
    }
  }

  static TF1TRAIN_INLINE V add_neighbours(V a, V b) {
    return shuffle(a, b, [](int lane) { return 2 * lane; }) +
           shuffle(a, b, [](int lane) { return 2 * lane + 1; });
  }
};

}  // namespace
}  // namespace tf1train::cpu
