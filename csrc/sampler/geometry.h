// From coordinates to pixels and weights. V is a scalar on the GPU and a vector on the CPU.
#pragma once

#include <cfloat>

#include "sampler/problem.h"

#ifdef __CUDACC__
#define SAMPLER_INLINE __host__ __device__ __forceinline__
#else
#define SAMPLER_INLINE inline __attribute__((always_inline))
#endif

namespace tf1train {
// Unnamed, so that the linker never swaps in a copy compiled for another instruction set.
namespace {

template <class Real>
struct Line {
  Real scale, shift;
};

// One axis of the input image.
template <class Real>
struct Axis {
  Real last;       // The last pixel.
  Real last_pair;  // The last pixel that has a successor, or 0.
  Real pairs;      // 1 if there are at least two pixels, else 0.
  Line<Real> to_pixel;
  Real mirror, period, frequency;
};

template <class Real>
struct Geometry {
  Axis<Real> x, y;
  Line<Real> from_column, from_row;  // An output index to [-1, 1].
};

template <class Real>
Axis<Real> make_axis(int64_t size, bool align_corners) {
  const double last = size - 1, span = align_corners ? last : last + 1;
  return {Real(last),
          Real(size > 1 ? size - 2 : 0),
          Real(size > 1),
          {Real(span / 2), Real(last / 2)},
          Real((last - span) / 2),
          Real(2 * span),
          Real(span > 0 ? 0.5 / span : 0)};
}

template <class Real>
Geometry<Real> make_geometry(const Problem& p) {
  const bool legacy = p.padding == Padding::kLegacy;
  const auto from_index = [&](int64_t size) -> Line<Real> {
    const double span = (p.align_corners || legacy) && size > 1 ? size - 1 : size;
    return {Real(2 / span), Real(legacy ? -1 : (1 - size) / span)};
  };
  return {make_axis<Real>(p.width, p.align_corners), make_axis<Real>(p.height, p.align_corners),
          from_index(p.out_width), from_index(p.out_height)};
}

// One row of theta as a map from an output (column, row) to an input pixel coordinate.
template <class Real>
struct Plane {
  Real per_column, per_row, origin;
};

template <class Real, class Theta>
SAMPLER_INLINE Plane<Real> make_plane(const Theta* theta_row, const Axis<Real>& axis,
                                      const Geometry<Real>& g) {
  const Real a = theta_row[0], b = theta_row[1], c = theta_row[2];
  const Real origin = a * g.from_column.shift + b * g.from_row.shift + c;
  return {a * g.from_column.scale * axis.to_pixel.scale, b * g.from_row.scale * axis.to_pixel.scale,
          origin * axis.to_pixel.scale + axis.to_pixel.shift};
}

// Two neighbours along an axis. Whatever the coordinate, both lie in the image (on an axis of one
// pixel, callers step by 0): at an edge the pair moves inwards, and its weights with it.
template <class V>
struct Pair {
  V first;
  V weight[2];
  V slope[2];                  // The weights' derivatives by the pixel coordinate.
  decltype(V{} < V{}) inside;  // If false, the sample is 0 and the weights mean nothing.
};

// Math has floor, abs, and min and max that return their second argument if the first is NaN.
template <Padding kPadding, class Math, class V, class Real>
SAMPLER_INLINE Pair<V> locate(V x, const Axis<Real>& axis) {
  const V zero{}, one = zero + Real(1), last = zero + axis.last;
  Pair<V> pair;
  V direction = one;
  if constexpr (kPadding == Padding::kZeros) {
    pair.inside = (x > -one) & (x < last + one);
  } else {
    pair.inside = Math::abs(x) <= Real(sizeof(Real) == 4 ? FLT_MAX : DBL_MAX);
    if constexpr (kPadding == Padding::kLegacy) pair.inside &= Math::max(x, zero) < last;
    if constexpr (kPadding == Padding::kReflection) {
      x -= axis.mirror;
      x -= Math::floor(x * axis.frequency + Real(0.5)) * axis.period;
      direction = x < zero ? -one : one;
      x = Math::abs(x) + axis.mirror;
    }
    direction = ((x > zero) & (x < last)) ? direction : zero;
    x = Math::min(Math::max(x, zero), last);
  }
  pair.first = Math::min(Math::max(Math::floor(x), zero), zero + axis.last_pair);
  const V t = x - pair.first;
  if constexpr (kPadding == Padding::kZeros) {
    pair.weight[0] = Math::max(one - Math::abs(t), zero);
    pair.weight[1] = Math::max(Math::min(t, Real(2) - t), zero) * axis.pairs;
    pair.slope[0] = t < zero ? one : t < one ? -one : zero;
    pair.slope[1] = (t < zero ? zero : t < one ? one : -one) * axis.pairs;
  } else {
    pair.weight[0] = one - t;
    pair.weight[1] = t;
    pair.slope[0] = -direction;
    pair.slope[1] = direction;
  }
  return pair;
}

// The four pixels around a sample, or anything computed from each.
template <class V>
struct Corners {
  V top_left, top_right, bottom_left, bottom_right;
};

// With weights this is the sample; with one axis's slopes, its derivative along that axis.
template <class V, class W>
SAMPLER_INLINE V blend(const Corners<V>& c, W left, W right, W top, W bottom) {
  return (c.top_left * left + c.top_right * right) * top +
         (c.bottom_left * left + c.bottom_right * right) * bottom;
}

template <Padding kValue>
struct PaddingConstant {
  static constexpr Padding value = kValue;
};

template <class Function>
void with_padding(Padding padding, Function function) {
  switch (padding) {
    case Padding::kZeros: return function(PaddingConstant<Padding::kZeros>{});
    case Padding::kBorder: return function(PaddingConstant<Padding::kBorder>{});
    case Padding::kReflection: return function(PaddingConstant<Padding::kReflection>{});
    case Padding::kLegacy: return function(PaddingConstant<Padding::kLegacy>{});
  }
}

}  // namespace
}  // namespace tf1train
