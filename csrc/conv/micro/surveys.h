// Single passes over pixels and weights, which tell where Winograd's method is safe.
#pragma once

#include "conv/micro/floats.h"

namespace tf1train::conv {
namespace {

using cpu::join_lanes;
using cpu::sum_of;
using Bits = cpu::Vec<uint32_t>;

TF1TRAIN_INLINE uint32_t union_of(Bits v) {
  return join_lanes(v, [](Bits a, Bits b) { return a | b; });
}

void summarize(const float* const* pixels, int64_t channels, const float* importance,
               PixelSummary* summaries) {
  constexpr int64_t kAhead = 512;
  Bits factors;
  for (uint32_t lane = 0; lane < kWidth; ++lane) factors[lane] = (2 * lane + 1) * 0x9e3779b1u;
  for (int i = 0; i < kRun; ++i) {
    Floats energy{};
    Bits hash{}, bits{};
    for_each_vector(channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      __builtin_prefetch(pixels[i] + at + kAhead);
      // The factor keeps the squares of small gradients in range, and the sum turns -0 into 0.
      const Floats value = lanes.load(pixels[i] + at) * 0x1p20f + 0.f;
      energy += value * value * lanes.load(importance + at);
      hash = (hash << 7 | hash >> 25) + Bits(value);
      bits |= Bits(value);
    });
    hash *= factors;
    summaries[i] = {sum_of(energy), sum_of((hash ^ hash >> 15) * factors), union_of(bits)};
  }
}

void mark_nonzero(const float* const* pixels, int64_t channels, uint32_t* marks) {
  for_each_vector(channels, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    Bits word{};
    unroll<kRun>([&](auto i) TF1TRAIN_INLINED {
      word = word + word - Bits(lanes.load(pixels[kRun - 1 - i] + at) != 0);
    });
    cpu::store(marks + at, word);
  });
}

bool meet(uint32_t word, const uint32_t* marks, int64_t count, uint32_t* met) {
  Bits unmet{};
  for (int64_t at = 0; at < count; at += kWidth) {
    const Bits now = cpu::load<Bits>(met + at) | (cpu::load<Bits>(marks + at) & word);
    cpu::store(met + at, now);
    unmet |= Bits(now == 0);
  }
  return !union_of(unmet);
}

WeightSummary weigh(Planes<const float> taps, int64_t count, int64_t filters,
                    const WeightColumns& columns) {
  Bits numbers;
  for (int lane = 0; lane < kWidth; ++lane) numbers[lane] = lane;
  Floats row_energy{};
  Bits row_ones{}, row_zeros{}, row_blanks{};
  for_each_vector(filters, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    Floats energy{};
    Bits ones{}, zeros{}, blanks{};
#pragma GCC unroll 3
    for (int64_t tap = 0; tap < count; ++tap) {
      const Floats weight = lanes.load(taps.base + tap * taps.stride + at);
      energy += weight * weight;
      ones |= Bits(weight), zeros |= ~Bits(weight), blanks -= Bits(Bits(weight) << 1 == 0);
    }
    const Bits is_used = Bits(numbers < uint32_t(filters - at));
    row_energy += energy, row_ones |= ones, row_zeros |= zeros & is_used;
    row_blanks += blanks & is_used;
    store(columns.energy + at, load(columns.energy + at) + energy);
    cpu::store(columns.ones + at, cpu::load<Bits>(columns.ones + at) | ones);
    cpu::store(columns.zeros + at, cpu::load<Bits>(columns.zeros + at) | zeros);
  });
  return {sum_of(row_energy), union_of(row_ones), union_of(row_zeros), sum_of(row_blanks)};
}

}  // namespace
}  // namespace tf1train::conv
