// What the kernels for up to 8 channels share. They need an image of at least 2x2.
#pragma once

#include "sampler/cpu/formats.h"
#include "sampler/cpu/prefetch.h"
#include "sampler/cpu/taps.h"

namespace tf1train::cpu {
namespace {

template <class Format, int C>
class FewChannels {
 public:
  using Stored = typename Format::Stored;
  using Real = typename Format::Real;
  // A sample outside reads pixel 0 and is masked, which is cheaper than a branch.
  static constexpr int32_t kOutsideOffset = 0;
  static constexpr Needs kNeeds = Needs::kWeights;
  static constexpr bool kFetchesNextImage = false;

  explicit FewChannels(const Problem& p)
      : width_(int32_t(p.width)), stride_(p.out_width > 2 * p.width ? 16 : 8) {}

 protected:
  static constexpr int kSlot = C > 4 ? 8 : C == 3 ? 4 : C;  // A pixel, padded to a power of two.

  // Computes the NaNs again that may have come from a pixel with no weight.
  __attribute__((noinline)) void mend(const Taps<Real>& taps, const Stored* image,
                                      Stored* out) const {
    const auto at = [](const Stored* value) { return load_widened<Format, 1>(value); };
    for (int i = 0; i < taps.count; ++i) {
      const Real left = taps.x[0][i], right = taps.x[1][i];
      const Real top = taps.y[0][i], bottom = taps.y[1][i];
      if (left * right * top * bottom != 0) continue;
      for (int c = 0; c < C; ++c) {
        if (at(out + i * C + c) == at(out + i * C + c)) continue;
        const Stored* above = image + int64_t{taps.offset[i]} * C + c;
        const Stored* below = above + int64_t{width_} * C;
        const Corners<Real> corners{at(above), at(above + C), at(below), at(below + C)};
        const Real value = blend_weighted(corners, left, right, top, bottom);
        store(out + i * C + c, Format::template round<1>(value));
      }
    }
  }

  // For the L samples from `i`.
  template <class T>
  static TF1TRAIN_INLINE void look_ahead(const Taps<Real>& taps, int i, Lookahead ahead,
                                         const T* row, const T* next_row, const Stored* in_order) {
    constexpr int L = kLanes<Real>;
    for (int b = 0; b < int(L * C * sizeof(Stored)); b += kCacheLine) {
      prefetch(in_order + i * C, kStreamAhead + b);
    }
    if (ahead.next.active()) return;
    // Some of the samples are enough, as the next row passes most lines again.
    constexpr int kStep = L > kSlot ? L / kSlot : 1;
    for (int k = i; k < i + L; k += kStep) {
      prefetch(row, (taps.ahead[k] + ahead.lead) * int64_t{C * sizeof(T)});
      prefetch(next_row, (taps.ahead[k + kStep / 2] + ahead.lead) * int64_t{C * sizeof(T)});
    }
  }

  // `pairs` has each sample's gradient in two slots: the left pixel's share, and then the right's.
  // Samples that miss the band are added to their own pair, since a branch could not be predicted.
  void add_pairs(const Taps<Real>& taps, Real* pairs, Band band, Real* image) const {
    Real *tops[kChunk], *bottoms[kChunk];
    const int32_t width = width_;
    const int count = taps.count;
    for (int i = 0; i < count; ++i) {
      const int32_t top = taps.offset[i], bottom = top + width;
      tops[i] = choose(band.holds(top), image, top * int64_t{C}, pairs + i * 2 * kSlot);
      bottoms[i] = choose(band.holds(bottom), image, bottom * int64_t{C}, pairs + i * 2 * kSlot);
    }
    // Neighbouring samples overlap in part, and a load stalls on a recent store that covers only
    // part of it. So samples are visited far apart.
    for (int start = 0, stride = stride_; start < stride; ++start) {
      for (int i = start; i < count; i += stride) {
        add_pair(pairs + i * 2 * kSlot, tops[i], taps.y[0][i], bottoms[i], taps.y[1][i]);
      }
    }
  }

  int32_t width_;

 private:
  // wanted ? base + offset : otherwise, in a form that vectorises.
  static TF1TRAIN_INLINE Real* choose(bool wanted, Real* base, int64_t offset, Real* otherwise) {
    const uintptr_t address = uintptr_t(base) + offset * sizeof(Real);
    return reinterpret_cast<Real*>(wanted ? address : uintptr_t(otherwise));
  }

  template <int N = 2 * C>
  static TF1TRAIN_INLINE void add_pair(const Real* pair, Real* top, Real top_weight, Real* bottom,
                                       Real bottom_weight) {
    if constexpr (N & (N - 1) || N > kLanes<Real>) {
      constexpr int kFirst = N > 8 ? 8 : 4;
      add_pair<kFirst>(pair, top, top_weight, bottom, bottom_weight);
      add_pair<N - kFirst>(pair + kFirst, top + kFirst, top_weight, bottom + kFirst, bottom_weight);
    } else {
      using Piece = Vec<Real, N>;
      const Piece value = load<Piece>(pair), above = load<Piece>(top), below = load<Piece>(bottom);
      store(top, above + value * top_weight);
      store(bottom, below + value * bottom_weight);
    }
  }

  int stride_;  // Samples this far apart seldom share a pixel.
};

}  // namespace
}  // namespace tf1train::cpu
