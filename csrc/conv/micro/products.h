// Matrix products in register tiles, and the packing of their panels.
#pragma once

#include "conv/micro/floats.h"

namespace tf1train::conv {
namespace {

// With six rows, the sums fill all but a few of the 32 registers of AVX-512, or the 16 of AVX2.
constexpr int kStripVectors = kWidth == 16 ? 4 : 2;
constexpr int kStrip = kStripVectors * kWidth;

constexpr int rows_of_tile(int vectors) {
  return vectors > kStripVectors ? 4 : vectors == kStripVectors ? 6 : 8;
}

// Fewer floats than a vector has. AMD's processors take dozens of cycles for AVX2's masked store.
struct FewLanes : Lanes {
  explicit FewLanes(int64_t count) : Lanes(count), count(count) {}

  TF1TRAIN_INLINE void store(float* to, Floats v) const {
    if constexpr (kWidth == 16) return Lanes::store(to, v);
    if (count & 4) {
      cpu::store(to, cpu::bits_as<cpu::Vec<float, 4>>(v));
      v = cpu::shuffle(v, v, [](int lane) { return lane ^ 4; }), to += 4;
    }
    if (count & 2) {
      cpu::store(to, cpu::bits_as<double>(v));
      v = cpu::shuffle(v, v, [](int lane) { return lane ^ 2; }), to += 2;
    }
    if (count & 1) *to = v[0];
  }

  int64_t count;
};

// A NaN stays.
template <class V>
TF1TRAIN_INLINE V rectified(V v) {
  return v < 0 ? V{} : v;
}

// Lines that a tile prefetches, one for each step in depth.
struct Fetches {
  const float* line;
  int64_t stride;
};

// The columns of a product that one register tile spans.
struct Strip {
  const float* panel;
  int64_t stride, column;
  int64_t tiles;  // Those of the whole product so far.
};

template <int kRows, class T>
TF1TRAIN_INLINE void locate(const Rows<T>& rows, int64_t first, int64_t column,
                            T* (&found)[kRows]) {
  T* const base = rows.base + column;
  if (rows.index) {
    unroll<kRows>([&](auto r)
                      TF1TRAIN_INLINED { found[r] = base + rows.stride * rows.index[first + r]; });
  } else {
    found[0] = base + rows.stride * first;
    unroll<kRows - 1>([&](auto r) TF1TRAIN_INLINED { found[r + 1] = found[r] + rows.stride; });
  }
}

template <int kRows, int kVectors>
TF1TRAIN_INLINE void fetch_results(const Product& p, int64_t row, int64_t column) {
  float* out[kRows];
  locate(p.out, row, column, out);
  unroll<kRows>([&](auto r) TF1TRAIN_INLINED {
    unroll<(kVectors * kWidth + kLine - 1) / kLine>(
        [&](auto line) TF1TRAIN_INLINED { __builtin_prefetch(out[r] + line * kLine, 1); });
  });
}

template <int kRows, int kVectors, bool kCopies>
TF1TRAIN_INLINE void multiply_tile(const Product& p, int64_t row, const Strip& strip,
                                   Fetches fetches) {
  const int64_t stride = strip.stride, column = strip.column;
  const float* left[kRows];
  locate(p.left, row, 0, left);
  Floats sums[kRows][kVectors];
  unroll<kRows * kVectors>([&](auto i)
                               TF1TRAIN_INLINED { sums[i / kVectors][i % kVectors] = Floats{}; });
  // A shallow tile ends too soon to fetch its own results, so the one before it does.
  const bool fetches_next = p.depth <= 2 * kLine && row + 2 * kRows <= p.rows;
  fetch_results<kRows, kVectors>(p, fetches_next ? row + kRows : row, column);
  for (int64_t at = 0; p.rows_ahead && at < p.depth; at += kLine) {
    const int64_t ahead = p.rows_ahead * p.left.stride + at;
    unroll<kRows>([&](auto r) TF1TRAIN_INLINED { __builtin_prefetch(left[r] + ahead, 0, 2); });
  }
  const float* right = strip.panel;
  float* copy = p.copy;
  const int64_t* offset = p.offsets;
  const int64_t* const end = offset + p.depth;
#pragma GCC unroll 2
  do {
    const int64_t at = *offset++;
    Floats across[kVectors];
    unroll<kVectors>([&](auto v) TF1TRAIN_INLINED { across[v] = load(right + v * kWidth); });
    if constexpr (kCopies) {
      unroll<kVectors>([&](auto v) TF1TRAIN_INLINED { store(copy + v * kWidth, across[v]); });
      copy += kVectors * kWidth;
    }
    __builtin_prefetch(fetches.line, 0, 2);
    unroll<kRows>([&](auto r) TF1TRAIN_INLINED {
      const float factor = left[r][at];
      unroll<kVectors>([&](auto v) TF1TRAIN_INLINED { sums[r][v] += across[v] * factor; });
    });
    right += stride, fetches.line += fetches.stride;
  } while (offset != end);

  float* out[kRows];
  locate(p.out, row, column, out);
  const auto finish = [&](auto last) TF1TRAIN_INLINED {
    const auto for_each_sum = [&](auto visit) TF1TRAIN_INLINED {
      unroll<kRows>([&](auto r) TF1TRAIN_INLINED {
        unroll<kVectors - 1>([&](auto v) TF1TRAIN_INLINED { visit(r, v, AllLanes{}); });
        visit(r, kVectors - 1, last);
      });
    };
    if (p.adds) {
      for_each_sum([&](int r, int v, auto lanes)
                       TF1TRAIN_INLINED { sums[r][v] += lanes.load(out[r] + v * kWidth); });
    } else if (p.addend.base) {
      const float* addend = p.addend.base + row * p.addend.stride + column;
      for_each_sum([&](int r, int v, auto lanes) TF1TRAIN_INLINED {
        sums[r][v] += lanes.load(addend + r * p.addend.stride + v * kWidth);
      });
    }
    if (p.relu) {
      for_each_sum([&](int r, int v, auto)
                       TF1TRAIN_INLINED { sums[r][v] = rectified(sums[r][v]); });
    }
    for_each_sum([&](int r, int v, auto lanes)
                     TF1TRAIN_INLINED { lanes.store(out[r] + v * kWidth, sums[r][v]); });
  };
  const int64_t in_last = p.columns - column - (kVectors - 1) * kWidth;
  in_last >= kWidth ? finish(AllLanes{}) : finish(FewLanes(in_last));
}

TF1TRAIN_INLINE void fetch_ahead(Lookahead& ahead, int64_t products) {
  ahead.credit += ahead.lines_per_product * float(products);
  int64_t lines = int64_t(ahead.credit), column = ahead.column;
  ahead.credit -= float(lines);
  while (lines > 0 && ahead.current < ahead.count) {
    Region& region = ahead.regions[ahead.current];
    for (; lines > 0 && column < region.width; --lines, column += kLine) {
      __builtin_prefetch(region.base + column, 0, 2);
    }
    if (column < region.width) break;
    column = 0;
    region.base += region.stride;
    ahead.current += --region.rows == 0;
  }
  ahead.column = column;
}

// Each tile prefetches `depth` lines of the next panel. The last ones fetch what is there already.
TF1TRAIN_INLINE Fetches fetches_of(const Product& p, int64_t tile) {
  const int64_t beyond = tile * kLine - (p.next_panel ? whole_lines(p.columns) : 0);
  if (beyond >= p.next_left.width) return {p.panel, 0};
  if (beyond >= 0) return {p.next_left.base + beyond, p.next_left.stride};
  if (p.next_stride) return {p.next_panel + tile * kLine, p.next_stride};
  return {p.next_panel + tile * p.depth * kLine, kLine};
}

template <int kRows, int kVectors, bool kCopies = false>
__attribute__((noinline)) void multiply_tiles(const Product& p, int64_t row, int64_t end,
                                              Strip& strip) {
  for (; row < end; row += kRows) {
    if (p.lookahead) fetch_ahead(*p.lookahead, kRows * kVectors * kWidth * p.depth);
    multiply_tile<kRows, kVectors, kCopies>(p, row, strip, fetches_of(p, strip.tiles++));
  }
}

template <int kVectors>
void multiply_strip(const Product& p, Strip& strip) {
  constexpr int kRows = rows_of_tile(kVectors);
  // A few last rows would wait for their own sums, so they share a full tile's rows.
  int64_t rest = p.rows % kRows, row = 0;
  if (rest > 0 && rest <= kRows / 2 && p.rows > kRows) rest += kRows;
  const int64_t whole = p.rows - rest;
  if (p.copy && whole > 0 && p.rows > kRows) {
    multiply_tiles<kRows, kVectors, true>(p, 0, kRows, strip);
    strip.panel = p.copy, strip.stride = kVectors * kWidth, row = kRows;
  }
  if (row < whole) multiply_tiles<kRows, kVectors>(p, row, whole, strip);
  for (row = whole; row < p.rows;) {
    const int64_t rows = p.rows - row > kRows ? rest / 2 : p.rows - row;
    with_constant<kRows - 1>(rows, [&](auto few) {
      multiply_tiles<decltype(few)::value, kVectors>(p, row, row + rows, strip);
    });
    row += rows;
  }
}

void multiply(const Product& p) {
  constexpr int kMostVectors = kStripVectors > 3 ? kStripVectors : 3;
  const int64_t stride = p.panel_stride ? p.panel_stride : whole_lines(p.columns);
  Strip strip{};
  for (int64_t column = 0, vectors; column < p.columns; column += vectors * kWidth) {
    strip = {p.panel + column, stride, column, strip.tiles};
    vectors = (p.columns - column + kWidth - 1) / kWidth;
    // It takes eight sums to keep the multipliers busy.
    if (p.rows == 1 && vectors >= 8) {
      multiply_tiles<1, 8>(p, 0, 1, strip), vectors = 8;
    } else if (p.rows == 2 && vectors >= 4) {
      multiply_tiles<2, 4>(p, 0, 2, strip), vectors = 4;
    } else {
      // A last strip of one vector would wait for its loads.
      if (vectors > kStripVectors) vectors = vectors == kStripVectors + 1 ? 3 : kStripVectors;
      with_constant<kMostVectors>(
          vectors, [&](auto constant) { multiply_strip<decltype(constant)::value>(p, strip); });
    }
  }
}

void pack(Rows<const float> from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  constexpr int64_t kRowsAhead = 8;
  for (int64_t r = 0; r < rows; ++r, to += stride) {
    const float* row = row_of(from, r);
    const float* ahead = row_of(from, r + kRowsAhead < rows ? r + kRowsAhead : r);
    if (columns % kLine) store(to + whole_lines(columns) - kWidth, Floats{});
    for_each_vector(columns, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
      __builtin_prefetch(ahead + at);
      store(to + at, lanes.load(row + at));
    });
  }
}

void pack_transposed(const float* from, int64_t stride, int64_t depth, int64_t columns,
                     float* panel) {
  const int64_t width = whole_lines(columns);
  for (int64_t column = 0; column < width; column += kWidth) {
    const float* first = from + column * stride;
    const int64_t rows = columns - column, ahead = rows > kWidth ? kWidth * stride : 0;
    const auto turn = [&](int64_t at, auto lanes, int64_t rows, int64_t count) TF1TRAIN_INLINED {
      Floats block[kWidth];
      unroll<kWidth>([&](auto i) TF1TRAIN_INLINED {
        block[i] = i < rows ? lanes.load(first + i * stride + at) : Floats{};
        __builtin_prefetch(first + i * stride + at + ahead, 0, 2);
      });
      transpose(block);
      unroll<kWidth>([&](auto i) TF1TRAIN_INLINED {
        if (i < count) store(panel + (at + i) * width + column, block[i]);
      });
    };
    int64_t at = 0;
    for (; rows >= kWidth && at + kWidth <= depth; at += kWidth)
      turn(at, AllLanes{}, kWidth, kWidth);
    for (; at < depth; at += kWidth) turn(at, Lanes(depth - at), rows, depth - at);
  }
}

void add(const float* from, int64_t count, float* to) {
  for_each_vector(count, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    lanes.store(to + at, lanes.load(to + at) + lanes.load(from + at));
  });
}

}  // namespace
}  // namespace tf1train::conv
