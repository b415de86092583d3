// CUDA's 16-bit types, with the CPU kernels' conversions.
#pragma once

#include "sampler/cpu/formats.h"

template <class Format>
struct ShimHalf {
  ShimHalf() = default;
  explicit ShimHalf(float value) : bits(Format::template round<1>(value)) {}
  operator float() const { return Format::template widen<1>(bits); }
  uint16_t bits;
};

using __half = ShimHalf<tf1train::cpu::Float16>;
