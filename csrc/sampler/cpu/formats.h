// The element types: how each is stored, and widened for arithmetic.
#pragma once

#include "sampler/cpu/simd.h"

namespace tf1train::cpu {
namespace {

template <class T>
struct Plain {
  using Stored = T;
  using Real = T;
  template <int N>
  static SAMPLER_INLINE Vec<T, N> widen(Vec<T, N> v) {
    return v;
  }
  template <int N>
  static SAMPLER_INLINE Vec<T, N> round(Vec<T, N> v) {
    return v;
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Real = float;
  template <int N>
  static SAMPLER_INLINE Vec<float, N> widen(Vec<uint16_t, N> v) {
    return from_float16<N>(v);
  }
  template <int N>
  static SAMPLER_INLINE Vec<uint16_t, N> round(Vec<float, N> v) {
    return to_float16<N>(v);
  }
};

struct Bfloat16 {
  using Stored = uint16_t;
  using Real = float;
  template <int N>
  static SAMPLER_INLINE Vec<float, N> widen(Vec<uint16_t, N> v) {
    return bits_as<Vec<float, N>>(convert<uint32_t, N>(v) << 16);
  }
  // To nearest even. A NaN here has no low bits set, so rounding cannot turn it into a number.
  template <int N>
  static SAMPLER_INLINE Vec<uint16_t, N> round(Vec<float, N> v) {
    const auto bits = bits_as<Vec<uint32_t, N>>(v);
    return convert<uint16_t, N>((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
  }
};

template <class Format, int N>
SAMPLER_INLINE Vec<typename Format::Real, N> load_widened(const typename Format::Stored* from) {
  return Format::template widen<N>(load<Vec<typename Format::Stored, N>>(from));
}

template <class Function>
void with_format(Element element, Function function) {
  switch (element) {
    case Element::kFloat32: return function(Plain<float>{});
    case Element::kFloat64: return function(Plain<double>{});
    case Element::kFloat16: return function(Float16{});
    case Element::kBfloat16: return function(Bfloat16{});
  }
}

}  // namespace
}  // namespace tf1train::cpu
