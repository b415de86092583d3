// What the operators share for cutting work into blocks and tasks.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "conv/conv.h"
#include "conv/kernels.h"

namespace tf1train::conv {

using cpu::ceil_div;

inline const Kernels& kernels_of(const Executor& executor) {
#ifdef __x86_64__
  if (executor.instruction_set == cpu::InstructionSet::kAvx512) return avx512_kernels;
  if (executor.instruction_set == cpu::InstructionSet::kAvx2) return avx2_kernels;
#endif
  std::abort();
}

inline int64_t round_up(int64_t n, int64_t multiple) { return ceil_div(n, multiple) * multiple; }

// A stride of an odd number of lines spreads rows over all of a cache's sets.
inline int64_t odd_lines(int64_t floats) { return (ceil_div(floats, kLine) | 1) * kLine; }

// Waking a thread costs about as much as this many multiplications, or passes over an element.
inline int64_t threads_for_products(int64_t count) { return count >> 20; }
inline int64_t threads_for_elements(int64_t count) { return count >> 16; }

inline int64_t threads_for(const Convolution& c) {
  return threads_for_products(c.filter_size() * c.output_pixels());
}

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// A range cut into nearly equal blocks, whose edges are multiples of `grain` from its start.
class Blocks {
 public:
  Blocks(Range whole, int64_t count, int64_t grain = 1)
      : whole_(whole),
        grain_(grain),
        grains_(ceil_div(whole.size(), grain)),
        count_(std::min(std::max<int64_t>(count, 1), grains_)) {}

  static Blocks of_at_most(int64_t size, Range whole, int64_t grain = 1) {
    return {whole, ceil_div(whole.size(), std::max(size / grain, int64_t{1}) * grain), grain};
  }

  int64_t count() const { return count_; }
  Range operator[](int64_t i) const { return {edge(i), edge(i + 1)}; }

  template <class Visit>
  void each(Visit visit) const {
    for (int64_t i = 0; i < count_; ++i) visit((*this)[i]);
  }

 private:
  int64_t edge(int64_t i) const {
    return std::min(whole_.begin + grains_ * i / count_ * grain_, whole_.end);
  }

  Range whole_;
  int64_t grain_, grains_, count_;
};

// Blocks of pixels that fit the second-level cache, and are short enough to be summed in float32.
inline Blocks blocks_for_sums(int64_t pixels, int64_t channels) {
  return Blocks::of_at_most(std::clamp<int64_t>((32 << 10) / channels, 64, 512), {0, pixels});
}

template <class T>
T* shifted(T* array, int64_t by) {
  return array ? array + by : nullptr;
}

template <class Visit>
void for_each_panel(Range columns, Visit visit) {
  Blocks::of_at_most(kPanel, columns, kPanel).each(visit);
}

// Calls visit(g, part) for each group of `size` columns that has a part among `columns`.
template <class Visit>
void for_each_group(int64_t size, Range columns, Visit visit) {
  for (int64_t g = columns.begin / size; g * size < columns.end; ++g) {
    visit(g, Range{std::max(g * size, columns.begin), std::min((g + 1) * size, columns.end)});
  }
}

// Into how many parts to cut each of `tasks`, so that all threads have some to the end.
inline int64_t parts_for_threads(const Executor& executor, int64_t tasks) {
  const bool is_even = tasks % executor.threads == 0 || tasks >= 4 * executor.threads;
  return is_even ? 1 : std::min<int64_t>(ceil_div(4 * executor.threads, tasks), executor.threads);
}

// Floats that start on a cache line, and are not initialised.
class Buffer {
 public:
  float* reserve(int64_t count) {
    // glibc seldom reuses a freed block for an aligned one of the same size, so the heap would
    // grow.
    if (count > size_) {
      data_.reset(new float[count + kLine]);
      size_ = count;
    }
    const int64_t past_line = reinterpret_cast<uintptr_t>(data_.get()) / sizeof(float) % kLine;
    return data_.get() + (kLine - past_line) % kLine;
  }

 private:
  std::unique_ptr<float[]> data_;
  int64_t size_ = 0;
};

// A task's working memory. It stays with the thread, and so in its caches, from op to op.
struct Scratch {
  Buffer left, panel, out, taps, zeros, discarded;

  const float* zero_pixel(int64_t channels) {
    float* pixel = zeros.reserve(channels);
    std::fill_n(pixel, channels, 0.f);
    return pixel;
  }

  static Scratch& of_this_thread() {
    thread_local Scratch scratch;
    return scratch;
  }
};

// Sums a filter's gradient over `terms`, which are pixels or tiles, in chunks of at most `chunk`.
// add(terms, channels, filters, is_first, sums) handles one chunk for one block of the filter.
// A small filter has too few blocks for the threads, so it is summed in several slices, whose
// number depends on the shape alone.
template <class Add>
void sum_filter_grad(const Executor& executor, const Convolution& c, int64_t terms, int64_t chunk,
                     int64_t channels, float* out, Add add) {
  constexpr int64_t kFloatsInAllSlices = 300'000, kMostSlices = 32, kBlock = 256;
  const int64_t size = c.filter_size();
  const Blocks chunks = Blocks::of_at_most(chunk, {0, terms});
  // Many terms make more slices worth their sum.
  const int64_t affordable = std::clamp<int64_t>(c.output_pixels() >> 11, 1, (4 << 20) / size + 1);
  const int64_t most =
      std::min({std::max(kFloatsInAllSlices / size, affordable), kMostSlices, chunks.count()});
  // An odd number would leave one of two threads idle at the end.
  const Blocks slices({0, chunks.count()}, most - most % 2);
  // Groups are never cut, and each block of filters has whole groups.
  const int64_t grain = c.groups > 1 ? c.filters / c.groups : kPanel;
  int64_t downs = ceil_div(channels, kBlock), acrosses = ceil_div(c.filters, kBlock);
  acrosses *= parts_for_threads(executor, slices.count() * downs * acrosses);
  const Blocks across({0, c.filters}, acrosses, grain);
  downs *= parts_for_threads(executor, slices.count() * downs * across.count());
  const Blocks down({0, channels}, downs, 2 * kLine);

  Buffer buffer;
  float* others = buffer.reserve((slices.count() - 1) * size);
  const int64_t blocks = down.count() * across.count();
  executor.for_each(slices.count() * blocks, threads_for(c), [&](int64_t task) {
    const int64_t slice = task / blocks, block = task % blocks;
    float* sums = slice ? others + (slice - 1) * size : out;
    for (int64_t i = slices[slice].begin; i < slices[slice].end; ++i) {
      add(chunks[i], down[block / across.count()], across[block % across.count()],
          i == slices[slice].begin, sums);
    }
  });
  for (int64_t slice = 1; slice < slices.count(); ++slice) {
    kernels_of(executor).add(others + (slice - 1) * size, size, out);
  }
}

}  // namespace tf1train::conv
