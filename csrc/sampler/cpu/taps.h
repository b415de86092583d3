// Where a run of output pixels reads, and with what weights. It never leaves the L1 cache.
#pragma once

#include "sampler/cpu/simd.h"

namespace tf1train::cpu {
namespace {

constexpr int kChunk = 256;
// Room for a vector that starts at a chunk's last pixel, and for looking ahead.
constexpr int kPaddedChunk = kChunk + 16;
// The offset of a sample outside the image: it is in no band of rows, nor is the row below it.
constexpr int32_t kNowhere = INT32_MIN;

template <class Real>
struct alignas(64) Taps {
  int32_t offset[kPaddedChunk];  // Of the top left pixel in its image.
  Real x[2][kPaddedChunk];       // Both 0 exactly when the sample is outside.
  Real y[2][kPaddedChunk];
  Real x_slope[2][kPaddedChunk], y_slope[2][kPaddedChunk];
  Real column[kPaddedChunk], row[kPaddedChunk];
  int count;
  const int32_t* ahead;  // At least `count` offsets that will be needed soon, for prefetching.
};

// Fills Taps for the output pixels of one image, taken in row-major order across row ends.
template <class Real>
class Locator {
  using V = Vec<Real>;
  static constexpr int L = kLanes<Real>;

 public:
  Locator(const Problem& p, int64_t image, int32_t outside_offset)
      : p_(p), geometry_(make_geometry<Real>(p)), outside_offset_(outside_offset) {
    const auto* coordinates = static_cast<const Real*>(p.coordinates);
    if (!p.affine) {
      grid_ = coordinates + image * p.out_height * p.out_width * 2;
      return;
    }
    // Folded in double, so that the identity and whole-pixel shifts land exactly on pixels.
    const auto exact = make_geometry<double>(p);
    const auto fold = [&](const Real* theta_row, const Axis<double>& axis) {
      const Plane<double> plane = make_plane(theta_row, axis, exact);
      const double origin = __builtin_round(plane.origin * 0x1p32) * 0x1p-32;
      return Plane<Real>{Real(plane.per_column), Real(plane.per_row),
                         Real(sizeof(Real) == 4 ? origin : plane.origin)};
    };
    x_plane_ = fold(coordinates + image * kThetaSize, exact.x);
    y_plane_ = fold(coordinates + image * kThetaSize + 3, exact.y);
  }

  const Geometry<Real>& geometry() const { return geometry_; }

  // Calls visit(taps, first pixel) for each chunk. Slopes, columns and rows are set if kSlopes.
  template <bool kSlopes, class Visit>
  void for_each_chunk(int64_t begin, int64_t end, Visit visit) const {
    Taps<Real> both[2];
    Taps<Real>*taps = both, *next = both + 1;
    fill<kSlopes>(begin, end, *taps);
    for (int64_t at = begin; at < end; at += kChunk) {
      if (at + kChunk < end) fill<kSlopes>(at + kChunk, end, *next);
      taps->ahead = at + 2 * kChunk <= end ? next->offset : taps->offset;
      visit(*taps, at);
      std::swap(taps, next);
    }
  }

 private:
  template <bool kSlopes>
  __attribute__((noinline)) void fill(int64_t begin, int64_t end, Taps<Real>& taps) const {
    const int count = taps.count = end - begin < kChunk ? int(end - begin) : kChunk;
    with_padding(p_.padding, [&](auto padding) {
      if (p_.affine) {
        fill_affine<decltype(padding)::value, kSlopes>(begin, count, taps);
      } else {
        fill_grid<decltype(padding)::value, kSlopes>(begin, count, taps);
      }
    });
    // A vector's worth of outside samples follows, so that whole vectors can be processed.
    store(taps.offset + count, Vec<int32_t, L>{} + outside_offset_);
    for (Real* weights : {taps.x[0], taps.x[1], taps.y[0], taps.y[1]}) store(weights + count, V{});
  }

  // A copy of everything that the loops read, which the compiler can keep in registers.
  struct Writer {
    Geometry<Real> geometry;
    int32_t width, outside_offset;

    template <Padding kPadding, bool kSlopes>
    SAMPLER_INLINE void write(V x, V y, int i, Taps<Real>& taps) const {
      const Pair<V> across = locate<kPadding, VectorMath>(x, geometry.x);
      const Pair<V> down = locate<kPadding, VectorMath>(y, geometry.y);
      const auto inside = across.inside & down.inside;
      const V column = inside ? across.first : V{} + Real(outside_offset);
      const V row = inside ? down.first : V{};
      store(taps.offset + i, convert<int32_t, L>(row) * width + convert<int32_t, L>(column));
      for (int k = 0; k < 2; ++k) {
        store(taps.x[k] + i, inside ? across.weight[k] : V{});
        store(taps.y[k] + i, down.weight[k]);
        if constexpr (kSlopes) {
          store(taps.x_slope[k] + i, across.slope[k]);
          store(taps.y_slope[k] + i, down.slope[k]);
        }
      }
    }
  };

  template <Padding kPadding, bool kSlopes>
  SAMPLER_INLINE void fill_affine(int64_t begin, int count, Taps<Real>& taps) const {
    const Writer writer{geometry_, int32_t(p_.width), outside_offset_};
    const Plane<Real> x = x_plane_, y = y_plane_;
    const int32_t out_width = int32_t(p_.out_width);
    // Columns count up to 0 from -out_width, so that float32 holds them on the widest row.
    V to_go, row = V{} + Real(int32_t(begin) / out_width);
    for (int lane = 0; lane < L; ++lane) to_go[lane] = Real(lane);
    to_go += Real(int32_t(begin) % out_width - out_width);
    const auto wrap = [&] {
      const auto past = to_go >= V{};
      row = past ? row + Real(1) : row;
      to_go = past ? to_go - Real(out_width) : to_go;
    };
    for (int64_t lanes = 0; lanes < L; lanes += out_width) wrap();
    const Real columns_a_step = Real(L % out_width), rows_a_step = Real(L / out_width);
    for (int i = 0; i < count; i += L) {
      const V column = to_go + Real(out_width);
      writer.template write<kPadding, kSlopes>(column * x.per_column + (row * x.per_row + x.origin),
                                               column * y.per_column + (row * y.per_row + y.origin),
                                               i, taps);
      if constexpr (kSlopes) {
        store(taps.column + i, column);
        store(taps.row + i, row);
      }
      to_go += columns_a_step;
      row += rows_a_step;
      wrap();
    }
  }

  template <Padding kPadding, bool kSlopes>
  SAMPLER_INLINE void fill_grid(int64_t begin, int count, Taps<Real>& taps) const {
    const Writer writer{geometry_, int32_t(p_.width), outside_offset_};
    const Line<Real> to_x = geometry_.x.to_pixel, to_y = geometry_.y.to_pixel;
    const Real* points = grid_ + 2 * begin;
    for (int i = 0; i < count; i += L) {
      const V low = load_within<V>(points + 2 * i, 2 * (count - i));
      const V high = load_within<V>(points + 2 * i + L, 2 * (count - i) - L);
      const V x = shuffle(low, high, [](int lane) { return 2 * lane; });
      const V y = shuffle(low, high, [](int lane) { return 2 * lane + 1; });
      writer.template write<kPadding, kSlopes>(x * to_x.scale + to_x.shift,
                                               y * to_y.scale + to_y.shift, i, taps);
    }
  }

  const Problem& p_;
  const Geometry<Real> geometry_;
  const int32_t outside_offset_;
  const Real* grid_ = nullptr;
  Plane<Real> x_plane_{}, y_plane_{};
};

// For each sample and corner, the sum over channels of the pixel times the output's gradient.
template <class Real>
struct alignas(64) Dots {
  Real top_left[kChunk], top_right[kChunk], bottom_left[kChunk], bottom_right[kChunk];
};

// The pixels [first, first + count) of an image: the whole rows that one task may write.
struct Band {
  uint32_t first, count;
  SAMPLER_INLINE bool holds(int32_t offset) const { return uint32_t(offset) - first < count; }
};

}  // namespace
}  // namespace tf1train::cpu
