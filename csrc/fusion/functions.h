// The element-wise functions. An op that is added to the table at the end is fused from then on.
#pragma once

#include <algorithm>

#include "common/elementary.h"
#include "fusion/kernels.h"

namespace tf1train::fusion {
namespace {

namespace math = cpu::elementary;
using cpu::AllLanes;
using cpu::VectorMath;
using math::splat;
using V = cpu::Vec<float>;
constexpr int kWidth = cpu::kLanes<float>;
constexpr float kSeluScale = 1.05070098735548f, kSeluScaleAlpha = 1.75809934084738f;

TF1TRAIN_INLINE V truth(math::Ints mask) { return mask ? splat(1) : V{}; }

TF1TRAIN_INLINE V copy(V x) { return x; }
TF1TRAIN_INLINE V negative(V x) { return -x; }
TF1TRAIN_INLINE V square(V x) { return x * x; }
TF1TRAIN_INLINE V reciprocal(V x) { return 1 / x; }
TF1TRAIN_INLINE V root(V x) { return TF1TRAIN_INTRINSIC(sqrt_ps)(x); }
TF1TRAIN_INLINE V reciprocal_root(V x) { return 1 / root(x); }
TF1TRAIN_INLINE V absolute(V x) { return VectorMath::abs(x); }
TF1TRAIN_INLINE V sign(V x) { return x != x ? x : truth(x > 0) - truth(x < 0); }
TF1TRAIN_INLINE V round_down(V x) { return VectorMath::floor(x); }
TF1TRAIN_INLINE V round_up(V x) { return -VectorMath::floor(-x); }

TF1TRAIN_INLINE V add(V a, V b) { return a + b; }
TF1TRAIN_INLINE V subtract(V a, V b) { return a - b; }
TF1TRAIN_INLINE V subtract_from(V a, V b) { return b - a; }
TF1TRAIN_INLINE V multiply(V a, V b) { return a * b; }
TF1TRAIN_INLINE V divide(V a, V b) { return a / b; }
TF1TRAIN_INLINE V multiply_no_nan(V a, V b) { return b == 0 ? V{} : a * b; }
TF1TRAIN_INLINE V divide_no_nan(V a, V b) { return b == 0 ? V{} : a / b; }
TF1TRAIN_INLINE V squared_difference(V a, V b) { return square(a - b); }
TF1TRAIN_INLINE V maximum(V a, V b) { return a != a ? a : VectorMath::max(a, b); }
TF1TRAIN_INLINE V minimum(V a, V b) { return a != a ? a : VectorMath::min(a, b); }

TF1TRAIN_INLINE V less(V a, V b) { return truth(a < b); }
TF1TRAIN_INLINE V less_equal(V a, V b) { return truth(a <= b); }
TF1TRAIN_INLINE V greater(V a, V b) { return truth(a > b); }
TF1TRAIN_INLINE V greater_equal(V a, V b) { return truth(a >= b); }
TF1TRAIN_INLINE V equal(V a, V b) { return truth(a == b); }
TF1TRAIN_INLINE V not_equal(V a, V b) { return truth(a != b); }
TF1TRAIN_INLINE V logical_not(V x) { return 1 - x; }
TF1TRAIN_INLINE V choose(V condition, V a, V b) { return condition != 0 ? a : b; }

TF1TRAIN_INLINE V relu(V x) { return x <= 0 ? V{} : x; }
TF1TRAIN_INLINE V relu6(V x) { return math::at_most(relu(x), 6); }
TF1TRAIN_INLINE V leaky_relu(V x, V alpha) { return x > 0 ? x : x * alpha; }
TF1TRAIN_INLINE V negative_expm1(V x) { return math::moderate_expm1(math::at_least(x, -87)); }
TF1TRAIN_INLINE V elu(V x) { return x < 0 ? negative_expm1(x) : x; }
TF1TRAIN_INLINE V selu(V x) { return x < 0 ? kSeluScaleAlpha * negative_expm1(x) : kSeluScale * x; }
TF1TRAIN_INLINE V softplus(V x) { return relu(x) + math::log1p(math::exp(-absolute(x))); }
TF1TRAIN_INLINE V softsign(V x) { return x / (absolute(x) + 1); }

// In the gradients, x is the function's argument and y its result.
TF1TRAIN_INLINE V relu_grad(V g, V x) { return g * truth(x > 0); }
TF1TRAIN_INLINE V relu6_grad(V g, V x) { return g * truth((x > 0) & (x < 6)); }
TF1TRAIN_INLINE V leaky_relu_grad(V g, V x, V alpha) { return x > 0 ? g : g * alpha; }
TF1TRAIN_INLINE V elu_grad(V g, V y) { return y < 0 ? (y + 1) * g : g; }
TF1TRAIN_INLINE V selu_grad(V g, V y) {
  return g * (y >= 0 ? splat(kSeluScale) : y + kSeluScaleAlpha);
}
TF1TRAIN_INLINE V softplus_grad(V g, V x) { return g / (math::exp(-x) + 1); }
TF1TRAIN_INLINE V softsign_grad(V g, V x) { return g / square(absolute(x) + 1); }
TF1TRAIN_INLINE V tanh_grad(V y, V g) { return g * (1 - y * y); }
TF1TRAIN_INLINE V sigmoid_grad(V y, V g) { return g * (y * (1 - y)); }
TF1TRAIN_INLINE V root_grad(V y, V g) { return multiply_no_nan(0.5f / y, g); }
TF1TRAIN_INLINE V reciprocal_root_grad(V y, V g) {
  return multiply_no_nan(-0.5f * (y * y), multiply_no_nan(y, g));
}
TF1TRAIN_INLINE V reciprocal_grad(V y, V g) { return multiply_no_nan(-(y * y), g); }

template <int kCount>
TF1TRAIN_INLINE void fetch(Ahead ahead, int64_t offset) {
  if (!ahead.first) return;
  for (int i = 0; i < kCount; i += kLine) __builtin_prefetch(ahead.first + offset + i);
  if (!ahead.second) return;
  for (int i = 0; i < kCount; i += kLine) __builtin_prefetch(ahead.second + offset + i);
}

template <auto kFunction, size_t... kIndex>
void apply(const Operand* operands, int64_t count, float* out, Ahead ahead) {
  const float* start = out;
  Operand in[] = {operands[kIndex]...};
  const auto compute = [&](int64_t i, auto lanes) __attribute__((always_inline)) {
    lanes.store(out + i, kFunction(lanes.load(in[kIndex].at + i)...));
  };
  for (; count >= kTurn; count -= kTurn, out += kTurn) {
    fetch<kTurn>(ahead, out - start);
#pragma GCC unroll 4
    for (int i = 0; i < kTurn; i += kWidth) compute(i, AllLanes{});
    ((in[kIndex].at += in[kIndex].advance), ...);
  }
  cpu::for_each_vector(count, compute);
}

template <auto kFunction>
constexpr Function function(const char* name, int cost = 1) {
  if constexpr (std::is_invocable_v<decltype(kFunction), V>) {
    return {name, cost, apply<kFunction, 0>, 1};
  } else if constexpr (std::is_invocable_v<decltype(kFunction), V, V>) {
    return {name, cost, apply<kFunction, 0, 1>, 2};
  } else {
    return {name, cost, apply<kFunction, 0, 1, 2>, 3};
  }
}

// Two steps of arithmetic, which then need one store instead of two. They are still rounded apart.
template <auto kFirst, auto kSecond>
TF1TRAIN_INLINE V both(V a, V b, V c) {
  V first = kFirst(a, b);
  asm("" : "+v"(first));
  return kSecond(first, c);
}

template <auto kFirst>
constexpr Pairs pairs() {
  return {function<both<kFirst, add>>("pair"), function<both<kFirst, subtract>>("pair"),
          function<both<kFirst, multiply>>("pair"), function<both<kFirst, subtract_from>>("pair")};
}

// These two have a tensor of bytes at one end.
void from_bool(const Operand* operands, int64_t count, float* out, Ahead) {
  std::copy_n(reinterpret_cast<const uint8_t*>(operands->at), count, out);
}

void to_bool(const Operand* operands, int64_t count, float* out, Ahead) {
  const float* in = operands->at;
  for (int64_t i = 0; i < count; ++i) reinterpret_cast<uint8_t*>(out)[i] = in[i] != 0;
}

constexpr Function kFunctions[] = {
    function<copy>("copy"),
    {"from bool", 1, from_bool, 1},
    {"to bool", 1, to_bool, 1},

    function<add>("Add"),
    function<add>("AddV2"),
    function<subtract>("Sub"),
    function<multiply>("Mul"),
    function<divide>("RealDiv", 3),
    function<divide>("Div", 3),
    function<multiply_no_nan>("MulNoNan"),
    function<divide_no_nan>("DivNoNan", 3),
    function<squared_difference>("SquaredDifference"),
    function<maximum>("Maximum"),
    function<minimum>("Minimum"),
    function<negative>("Neg"),
    function<square>("Square"),
    function<reciprocal>("Reciprocal", 3),
    function<root>("Sqrt", 4),
    function<reciprocal_root>("Rsqrt", 7),
    function<absolute>("Abs"),
    function<sign>("Sign"),
    function<round_down>("Floor"),
    function<round_up>("Ceil"),

    function<less>("Less"),
    function<less_equal>("LessEqual"),
    function<greater>("Greater"),
    function<greater_equal>("GreaterEqual"),
    function<equal>("Equal"),
    function<not_equal>("NotEqual"),
    function<multiply>("LogicalAnd"),
    function<maximum>("LogicalOr"),
    function<logical_not>("LogicalNot"),
    function<choose>("SelectV2"),

    function<math::exp>("Exp", 7),
    function<math::expm1>("Expm1", 12),
    function<math::log>("Log", 10),
    function<math::log1p>("Log1p", 14),
    function<math::erf>("Erf", 10),
    function<math::tanh>("Tanh", 8),
    function<math::sigmoid>("Sigmoid", 8),
    function<relu>("Relu"),
    function<relu6>("Relu6"),
    function<leaky_relu>("LeakyRelu"),
    function<elu>("Elu", 7),
    function<selu>("Selu", 7),
    function<softplus>("Softplus", 20),
    function<softsign>("Softsign", 3),

    function<relu_grad>("ReluGrad"),
    function<relu6_grad>("Relu6Grad"),
    function<leaky_relu_grad>("LeakyReluGrad"),
    function<elu_grad>("EluGrad"),
    function<selu_grad>("SeluGrad"),
    function<softplus_grad>("SoftplusGrad", 9),
    function<softsign_grad>("SoftsignGrad", 3),
    function<tanh_grad>("TanhGrad"),
    function<sigmoid_grad>("SigmoidGrad"),
    function<root_grad>("SqrtGrad", 3),
    function<reciprocal_root_grad>("RsqrtGrad"),
    function<reciprocal_grad>("ReciprocalGrad"),
};

}  // namespace
}  // namespace tf1train::fusion
