// Elementary functions of vectors of floats, for AVX2 and AVX-512. Each is within 4 ulp, keeps to
// its range, and treats NaN and the infinities as the C library does.
#pragma once

#include <limits>

#include "common/vectors.h"

namespace tf1train::cpu {
namespace {
namespace elementary {

using Floats = Vec<float>;
using Ints = Vec<int32_t>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The first part has so few digits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

// Unlike adding zero, taking it away keeps the sign of a zero.
TF1TRAIN_INLINE Floats splat(float value) { return value - Floats{}; }

TF1TRAIN_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return TF1TRAIN_INTRINSIC(fmadd_ps)(a, b, c);
}

// The coefficients begin with the constant one.
template <class... Rest>
TF1TRAIN_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return multiply_add(polynomial(x, rest...), x, splat(first));
  }
}

// These two leave a NaN as it is.
TF1TRAIN_INLINE Floats at_most(Floats x, float limit) { return VectorMath::min(splat(limit), x); }
TF1TRAIN_INLINE Floats at_least(Floats x, float limit) { return VectorMath::max(splat(limit), x); }

TF1TRAIN_INLINE Floats with_sign_of(Floats x, Floats magnitude) {
  return Floats(Ints(magnitude) | (Ints(x) & INT32_MIN));
}

TF1TRAIN_INLINE Floats power_of_two(Ints exponent) {
  return Floats((Vec<uint32_t>(exponent) + 127) << 23);
}

// e^x as 2^exponent * (1 + excess).
struct Exponential {
  explicit TF1TRAIN_INLINE Exponential(Floats x) {
    // A sum this large has no fraction, and its last bits are the exponent.
    const Floats whole = splat(0x1.8p23f), sum = multiply_add(x, splat(1.44269504f), whole);
    const Floats n = sum - whole;
    const Floats r = multiply_add(n, splat(-kLn2Low), multiply_add(n, splat(-kLn2High), x));
    exponent = Ints(Vec<uint32_t>(sum) - Vec<uint32_t>(whole));
    excess = multiply_add(
        r * r, polynomial(r, 0.5f, 0.166665769f, 0.0416665545f, 0.00836319488f, 0.00139262034f), r);
  }

  Ints exponent;
  Floats excess;
};

TF1TRAIN_INLINE Floats exp(Floats x) {
  const Exponential e(at_most(at_least(x, -104), 89));
  // In two steps, since the whole power of two may not be a float.
  const Ints half = e.exponent >> 1;
  return (e.excess + 1) * power_of_two(half) * power_of_two(e.exponent - half);
}

// e^x - 1, for x from -87 to 88.
TF1TRAIN_INLINE Floats moderate_expm1(Floats x) {
  const Exponential e(x);
  const Floats scale = power_of_two(e.exponent);
  return multiply_add(scale, e.excess, scale - 1);
}

TF1TRAIN_INLINE Floats expm1(Floats x) {
  const Floats moderate = moderate_expm1(at_most(at_least(x, -87), 88));
  return x > 88 ? exp(x) : with_sign_of(x, moderate);
}

TF1TRAIN_INLINE Floats tanh(Floats x) {
  const Floats size = at_most(VectorMath::abs(x), 10), grown = moderate_expm1(size + size);
  return with_sign_of(x, grown / (grown + 2));
}

TF1TRAIN_INLINE Floats sigmoid(Floats x) {
  // At the upper limit the scale is infinite, which makes the result zero.
  const Exponential e(at_most(at_least(-x, -87), 89));
  return 1 / multiply_add(e.excess + 1, power_of_two(e.exponent), splat(1));
}

TF1TRAIN_INLINE Floats log(Floats x) {
  // x is 2^exponent times a number between the roots of 1/2 and of 2.
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const Ints moved = Ints(VectorMath::abs(x)) - kRootOfHalf;
  const Floats exponent = __builtin_convertvector(moved >> 23, Floats);
  const Floats f = Floats((moved & 0x7fffff) + kRootOfHalf) - 1;
  // log(1 + f) is 2 artanh(s), and 2 s is f - s f.
  const Floats s = f / (f + 2), square = s * s;
  const Floats series = square * polynomial(square, 2 / 3.f, 2 / 5.f, 2 / 7.f, 2 / 9.f);
  const Floats small = multiply_add(exponent, splat(kLn2Low), multiply_add(s, series - f, f));
  const Floats finite = multiply_add(exponent, splat(kLn2High), small);
  const Floats not_positive = x == 0 ? splat(-kInfinity) : splat(NAN);
  return x > 0 ? (x < kInfinity ? finite : x) : not_positive;
}

TF1TRAIN_INLINE Floats log1p(Floats x) {
  // The quotient makes up for the rounding of the sum.
  const Floats sum = x + 1, corrected = log(sum) * (x / (sum - 1));
  return (sum == 1) | (x == kInfinity) ? x : corrected;
}

TF1TRAIN_INLINE Floats erf(Floats x) {
  const Floats size = at_most(VectorMath::abs(x), 4);
  // The logarithm of 1 - erf(x), divided by x.
  const Floats slope =
      polynomial(size, -1.12837917f, -0.636619382f, -0.102777833f, 0.0191530714f, 0.000160383016f,
                 -0.0016670152f, 0.000632830589f, -0.00011763964f, 9.25609701e-06f);
  return with_sign_of(x, VectorMath::abs(moderate_expm1(size * slope)));
}

}  // namespace elementary
}  // namespace
}  // namespace tf1train::cpu
