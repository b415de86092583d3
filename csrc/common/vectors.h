// Vectors as wide as the compiler's flags allow. This is the only file that knows instruction sets.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/inline.h"

namespace tf1train::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int N>
struct VecOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
struct VecOf<T, 1> {
  using type = T;
};
template <class T, int N = kVectorBytes / sizeof(T)>
using Vec = typename VecOf<T, N>::type;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);
template <int N>
using Int = std::integral_constant<int, N>;

// Calls visit(Int<i>()) for each i below N.
template <int N, class Visit>
TF1TRAIN_INLINE void for_each_index(Visit visit) {
  if constexpr (N > 1) for_each_index<N - 1>(visit);
  visit(Int<N - 1>{});
}

// Copies the bits that fit, and zeroes any others.
template <class To, class From>
TF1TRAIN_INLINE To bits_as(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class V>
TF1TRAIN_INLINE V load(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
TF1TRAIN_INLINE void store(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

// Loads and stores at the end of an array, where only `room` elements are left.
template <class V, class T>
TF1TRAIN_INLINE V load_within(const T* from, int64_t room) {
  if (__builtin_expect(room >= int64_t(sizeof(V) / sizeof(T)), 1)) return load<V>(from);
  T padded[sizeof(V) / sizeof(T)] = {};
  if (room > 0) std::memcpy(padded, from, room * sizeof(T));
  return load<V>(padded);
}

template <class V, class T>
TF1TRAIN_INLINE void store_within(T* to, V v, int64_t room) {
  if (__builtin_expect(room >= int64_t(sizeof(V) / sizeof(T)), 1)) return store(to, v);
  T padded[sizeof(V) / sizeof(T)];
  store(padded, v);
  if (room > 0) std::memcpy(to, padded, room * sizeof(T));
}

// A vector of which only the first N lanes matter. A shorter load crosses fewer cache lines.
template <int N, class T>
TF1TRAIN_INLINE Vec<T> load_first(const T* from) {
#ifdef __AVX512F__
  if constexpr (N * sizeof(T) <= 16) return Vec<T>(_mm512_castsi128_si512(load<__m128i>(from)));
  if constexpr (N * sizeof(T) == 32) return Vec<T>(_mm512_castsi256_si512(load<__m256i>(from)));
#endif
  return load<Vec<T>>(from);
}

#ifdef __AVX2__
// The first `count` floats of a vector, which may be none or all. No other memory is touched.
struct Lanes {
#ifdef __AVX512F__
  explicit Lanes(int64_t count) : mask(count <= 0 ? 0 : count >= 16 ? 0xffff : (1 << count) - 1) {}
  TF1TRAIN_INLINE Vec<float> load(const float* from) const {
    return _mm512_maskz_loadu_ps(mask, from);
  }
  TF1TRAIN_INLINE void store(float* to, Vec<float> v) const { _mm512_mask_storeu_ps(to, mask, v); }
  __mmask16 mask;
#else
  explicit Lanes(int64_t count)
      : mask(__m256i(Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(count > 8 ? 8 : count))) {}
  TF1TRAIN_INLINE Vec<float> load(const float* from) const {
    return _mm256_maskload_ps(from, mask);
  }
  TF1TRAIN_INLINE void store(float* to, Vec<float> v) const { _mm256_maskstore_ps(to, mask, v); }
  __m256i mask;
#endif
};

// As Lanes, without the mask, which makes AVX2's stores many times slower.
struct AllLanes {
  typedef Vec<float> Unaligned __attribute__((aligned(4)));
  static TF1TRAIN_INLINE Vec<float> load(const float* from) {
    return *reinterpret_cast<const Unaligned*>(from);
  }
  static TF1TRAIN_INLINE void store(float* to, Vec<float> v) {
    *reinterpret_cast<Unaligned*>(to) = v;
  }
};

// A bit for each lane that is not zero.
TF1TRAIN_INLINE uint32_t nonzero_lanes(Vec<float> v) {
#ifdef __AVX512F__
  return _mm512_cmp_ps_mask(v, Vec<float>{}, _CMP_NEQ_UQ);
#else
  return _mm256_movemask_ps(__m256(v != 0));
#endif
}

// Calls visit(offset, lanes) for each vector of `count` floats.
template <class Visit>
TF1TRAIN_INLINE void for_each_vector(int64_t count, Visit visit) {
  int64_t at = 0;
  for (; at + kLanes<float> <= count; at += kLanes<float>) visit(at, AllLanes{});
  if (at < count) visit(at, Lanes(count - at));
}
#endif

template <class To, int N, class V>
TF1TRAIN_INLINE Vec<To, N> convert(V v) {
  if constexpr (N == 1) {
    return To(v);
  } else {
    return __builtin_convertvector(v, Vec<To, N>);
  }
}

template <class V, class Pick, int... kLane>
TF1TRAIN_INLINE V shuffle_lanes(V a, V b, Pick pick, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, pick(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){pick(kLane)...});
#endif
}

// Lane i of the result is lane pick(i) of a followed by b. `pick` captures nothing.
template <class V, class Pick>
TF1TRAIN_INLINE V shuffle(V a, V b, Pick pick) {
  return shuffle_lanes(a, b, pick, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

// The sum of a vector's two halves.
template <class T, int N>
TF1TRAIN_INLINE Vec<T, N / 2> fold(Vec<T, N> v) {
  if constexpr (N == 2) {
    return v[0] + v[1];
  } else {
    using Half = Vec<T, N / 2>;
    return bits_as<Half>(v) + bits_as<Half>(shuffle(v, v, [](int i) { return (i + N / 2) % N; }));
  }
}

// All lanes as one value. Each round joins the lanes that lie kHalf apart.
template <class V, class Join, int kHalf = sizeof(V) / sizeof(V{}[0]) / 2>
TF1TRAIN_INLINE auto join_lanes(V v, Join join) {
  if constexpr (kHalf == 0) {
    return v[0];
  } else {
    const V swapped = shuffle(v, v, [](int lane) { return lane ^ kHalf; });
    return join_lanes<V, Join, kHalf / 2>(join(v, swapped), join);
  }
}

template <class V>
TF1TRAIN_INLINE auto sum_of(V v) {
  return join_lanes(v, [](V a, V b) { return a + b; });
}

// kBytes made of kSlot-byte pieces, from base + offsets[i] * kStride. Plain loads beat the gather
// instructions, since each brings a whole pair of pixels.
template <int kBytes, int kSlot, int kStride>
TF1TRAIN_INLINE Vec<int32_t, kBytes / 4> gather(const char* base, const int32_t* offsets) {
  using Result = Vec<int32_t, kBytes / 4>;
  using Slot = std::conditional_t<kSlot == 8, double, int32_t>;
  const auto at = [&](int i) { return base + int64_t{offsets[i]} * kStride; };
  if constexpr (kBytes == kSlot) {
    return load<Result>(at(0));
  } else if constexpr (kBytes <= 16 && kBytes == 2 * kSlot) {
    return bits_as<Result>(Vec<Slot, 2>{load<Slot>(at(0)), load<Slot>(at(1))});
  } else if constexpr (kBytes == 16) {
    return Result{load<Slot>(at(0)), load<Slot>(at(1)), load<Slot>(at(2)), load<Slot>(at(3))};
  } else {
#ifdef __AVX2__
    const auto low = gather<kBytes / 2, kSlot, kStride>(base, offsets);
    const auto high = gather<kBytes / 2, kSlot, kStride>(base, offsets + kBytes / 2 / kSlot);
    if constexpr (kBytes == 32) {
      return Result(
          _mm256_inserti128_si256(_mm256_castsi128_si256(__m128i(low)), __m128i(high), 1));
    } else {
      return Result(_mm512_inserti64x4(_mm512_castsi256_si512(__m256i(low)), __m256i(high), 1));
    }
#endif
  }
}

// Its q-th four floats are those at where(q).
template <class Where>
TF1TRAIN_INLINE Vec<float> load_quads(Where where) {
#if defined(__AVX512F__)
  __m512 v =
      _mm512_insertf32x4(_mm512_castps128_ps512(load<__m128>(where(0))), load<__m128>(where(1)), 1);
  v = _mm512_insertf32x4(v, load<__m128>(where(2)), 2);
  return _mm512_insertf32x4(v, load<__m128>(where(3)), 3);
#elif defined(__AVX2__)
  return _mm256_loadu2_m128(where(1), where(0));
#else
  return load<Vec<float>>(where(0));
#endif
}

template <int kIndex>
TF1TRAIN_INLINE Vec<float, 4> quad_of(Vec<float> v) {
#if defined(__AVX512F__)
  return _mm512_extractf32x4_ps(v, kIndex);
#elif defined(__AVX2__)
  return _mm256_extractf128_ps(v, kIndex);
#else
  return v;
#endif
}

#if defined(__AVX512F__)
#define TF1TRAIN_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#define TF1TRAIN_INTRINSIC(name) _mm256_##name
#endif

#ifdef TF1TRAIN_INTRINSIC
// The whole products of each lane's lower 32 bits.
TF1TRAIN_INLINE Vec<uint64_t> multiply_low_halves(Vec<uint64_t> a, Vec<uint64_t> b) {
  using Register = Vec<long long>;
  return Vec<uint64_t>(TF1TRAIN_INTRINSIC(mul_epu32)(Register(a), Register(b)));
}
#endif

struct VectorMath {
  using Floats = Vec<float>;
  using Doubles = Vec<double>;

#ifdef TF1TRAIN_INTRINSIC
  static TF1TRAIN_INLINE Floats floor(Floats v) { return TF1TRAIN_INTRINSIC(floor_ps)(v); }
  static TF1TRAIN_INLINE Doubles floor(Doubles v) { return TF1TRAIN_INTRINSIC(floor_pd)(v); }
#ifdef __AVX512F__
  static TF1TRAIN_INLINE Floats round(Floats v) { return _mm512_roundscale_ps(v, 0); }
#else
  static TF1TRAIN_INLINE Floats round(Floats v) { return _mm256_round_ps(v, 0); }
#endif
  static TF1TRAIN_INLINE Floats min(Floats a, Floats b) { return TF1TRAIN_INTRINSIC(min_ps)(a, b); }
  static TF1TRAIN_INLINE Floats max(Floats a, Floats b) { return TF1TRAIN_INTRINSIC(max_ps)(a, b); }
#else
  static TF1TRAIN_INLINE Floats floor(Floats v) {
    // From 2^23 up every float is whole, and may not fit an int.
    const auto small = abs(v) < 0x1p23f;
    const Floats whole = convert<float, 4>(convert<int32_t, 4>(small ? v : Floats{}));
    return small ? (whole > v ? whole - 1.f : whole) : v;
  }
  static TF1TRAIN_INLINE Doubles floor(Doubles v) {
    return Doubles{std::floor(v[0]), std::floor(v[1])};
  }
#endif

  // To nearest even: a sum as large as `whole` has no fraction.
  template <class V>
  static TF1TRAIN_INLINE V round(V v) {
    using T = std::decay_t<decltype(v[0])>;
    const V whole = V{} + T(sizeof(T) == 4 ? 0x1p23 : 0x1p52), push = v < V{} ? -whole : whole;
    return abs(v) < whole ? (v + push) - push : v;
  }
  template <class V>
  static TF1TRAIN_INLINE V min(V a, V b) {
    return a < b ? a : b;
  }
  template <class V>
  static TF1TRAIN_INLINE V max(V a, V b) {
    return a > b ? a : b;
  }
  template <class V>
  static TF1TRAIN_INLINE V abs(V v) {
    using Bits = decltype(v < v);
    return V(Bits(v) & ~Bits(-V{}));
  }
};

// Conversions of N float16 values, held as their bits.
template <int N>
TF1TRAIN_INLINE Vec<float, N> from_float16(Vec<uint16_t, N> half) {
  using Floats = Vec<float, N>;
#ifdef __F16C__
  if constexpr (N == 16) {
    return _mm512_cvtph_ps(__m256i(half));
  } else if constexpr (N == 8) {
    return _mm256_cvtph_ps(__m128i(half));
  } else {
    return bits_as<Floats>(_mm_cvtph_ps(_mm_set_epi64x(0, bits_as<int64_t>(half))));
  }
#else
  using Bits = Vec<uint32_t, N>;
  const Bits wide = convert<uint32_t, N>(half), moved = (wide & 0x7fffu) << 13;
  // Subnormals go by way of an integer, as TensorFlow's threads flush subnormal floats to zero.
  const Bits tiny = bits_as<Bits>(convert<float, N>(wide & 0x3ffu) * 0x1p-24f);
  const Bits magnitude = moved >= 0x0f800000u  ? moved | 0x7f800000u
                         : moved < 0x00800000u ? tiny
                                               : moved + 0x38000000u;
  return bits_as<Floats>(magnitude | (wide & 0x8000u) << 16);
#endif
}

template <int N>
TF1TRAIN_INLINE Vec<uint16_t, N> to_float16(Vec<float, N> v) {
#ifdef __F16C__
  using Halves = Vec<uint16_t, N>;
  if constexpr (N == 16) {
    return Halves(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (N == 8) {
    return Halves(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  } else {
    return bits_as<Halves>(_mm_cvtps_ph(bits_as<__m128>(v), _MM_FROUND_TO_NEAREST_INT));
  }
#else
  using Bits = Vec<uint32_t, N>;
  const Bits all = bits_as<Bits>(v), magnitude = all & 0x7fffffffu;
  // Adding 0.5 rounds to a multiple of 2^-24, which is the step between subnormal halves.
  const Bits tiny = bits_as<Bits>(bits_as<Vec<float, N>>(magnitude) + 0.5f) - 0x3f000000u;
  const Bits normal = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
  const Bits half = magnitude > 0x7f800000u    ? Bits{} + 0x7e00u
                    : magnitude >= 0x47800000u ? Bits{} + 0x7c00u
                    : magnitude < 0x38800000u  ? tiny
                                               : normal;
  return convert<uint16_t, N>(half | (all >> 16 & 0x8000u));
#endif
}

}  // namespace
}  // namespace tf1train::cpu
