// Powers with any exponent. That multiplies the error of a logarithm, so they are taken in float64.
#pragma once

#include <cfloat>

#include "common/vectors.h"

namespace tf1train::tensors {
namespace {

// For positive, normal and finite bases.
TF1TRAIN_INLINE cpu::Vec<double> plain_power(cpu::Vec<double> base, double exponent) {
  using Doubles = cpu::Vec<double>;
  using Bits = cpu::Vec<uint64_t>;
  constexpr uint64_t kOne = 0x3ff0000000000000, kRootOfHalf = 0x3fe6a09e667f3bcd;
  constexpr double kLn2 = 0.6931471805599453;
  const Doubles whole = Doubles{} + 0x1.8p52;  // Its last bits hold a whole number that is added.

  // The base is 2^twos times a number m near 1, whose logarithm is 2 artanh(s).
  const Bits biased = (Bits(base) + (kOne - kRootOfHalf)) >> 52;
  const Doubles twos = Doubles(Bits(whole) + biased) - whole - 1023;
  const Doubles m = Doubles(Bits(base) - (biased << 52) + kOne), s = (m - 1) / (m + 1);
  Doubles series{};
  for (int n = 15; n > 0; n -= 2) series = series * (s * s) + 2 / (n * kLn2);

  // Beyond these limits, the float32 result is zero or infinite.
  Doubles log2 = exponent * (twos + s * series);
  log2 = cpu::VectorMath::max(cpu::VectorMath::min(log2, Doubles{} + 200), Doubles{} - 200);
  const Doubles rounded = log2 + whole, rest = (log2 - (rounded - whole)) * kLn2;
  Doubles power = Doubles{} + 1;
  for (int n = 9; n > 0; --n) power = power * (rest * (1. / n)) + 1;
  return Doubles(Bits(power) + (Bits(rounded) << 52));
}

void power(const float* bases, int64_t count, float exponent, float* out) {
  constexpr int kCount = cpu::kLanes<double>;
  using Floats = cpu::Vec<float, kCount>;
  for (int64_t at = 0; at < count; at += kCount) {
    const Floats base = cpu::load_within<Floats>(bases + at, count - at);
    Floats result =
        cpu::convert<float, kCount>(plain_power(cpu::convert<double, kCount>(base), exponent));
    const auto is_odd = ~((base >= FLT_MIN) & (base <= FLT_MAX));
    if (cpu::sum_of(is_odd)) {
      for (int i = 0; i < kCount; ++i) {
        if (is_odd[i]) result[i] = __builtin_powf(base[i], exponent);
      }
    }
    cpu::store_within(out + at, result, count - at);
  }
}

}  // namespace
}  // namespace tf1train::tensors
