// The gradients of a convolution whose own gradient is mostly zeros, as it is before a max pool.
// Each value that is not zero multiplies the rows of a window, which are consecutive floats.
#include <atomic>
#include <vector>

#include "conv/methods.h"
#include "conv/sliding.h"
#include "conv/strip.h"

namespace tf1train::conv {
namespace {

using sliding::Nonzero;
using sliding::SparseRow;

// Filters are taken a word's bits at a time.
constexpr int64_t kFilters = 64, kPixels = 128;

int64_t window_row(const Convolution& c) { return c.columns.window * c.channels; }

// Zero times such a number is zero, and can be skipped.
bool is_finite(const Executor& executor, const float* values, int64_t count) {
  std::atomic<bool> holds = true;
  for_each_rows(executor, count, 1, [&](Range part) {
    if (!sliding_kernels_of(executor).is_finite(values + part.begin, part.size())) holds = false;
  });
  return holds;
}

// Calls visit(i, value) for those of at most kFilters values that are not zero.
template <class Visit>
void for_each_nonzero(const sliding::Kernels& kernels, const float* values, int64_t count,
                      Visit visit) {
  for (uint64_t bits = kernels.nonzeros(values, count); bits; bits &= bits - 1) {
    const int i = __builtin_ctzll(bits);
    visit(i, values[i]);
  }
}

Nonzero* room_for(int64_t count) {
  thread_local std::vector<Nonzero> storage;
  storage.resize(std::max<size_t>(storage.size(), count));
  return storage.data();
}

// The outputs whose windows may reach some of these inputs.
Range readers_of(const Axis& a, Range inputs) {
  const int64_t first = std::max<int64_t>(inputs.begin - a.source(0, a.window - 1), 0);
  const int64_t end = std::max<int64_t>(inputs.end + a.before, 0);
  return {std::min(ceil_div(first, a.stride), a.output),
          std::min(ceil_div(end, a.stride), a.output)};
}

// Adds the terms of some filters to a band of an image's rows, which is padded on both sides.
// Whatever the band, a pixel gets its terms in the same order.
void add_to_band(const sliding::Kernels& kernels, const Convolution& c, const float* y_grad,
                 int64_t filters, const float* weights, Range band, Rows<float> sums) {
  const Range outputs = readers_of(c.rows, band);
  const int64_t width = c.columns.output, stride = odd_lines(window_size(c));
  std::vector<SparseRow> pixels(outputs.size() * width);
  Nonzero* next = room_for(pixels.size() * filters);
  y_grad += outputs.begin * width * c.filters;
  for (SparseRow& pixel : pixels) {
    pixel.first = next;
    for_each_nonzero(kernels, y_grad, filters,
                     [&](int i, float value) { *next++ = {int32_t(i * stride), value}; });
    pixel.end = next, y_grad += c.filters;
  }
  for (int64_t r = 0; r < c.rows.window; ++r) {
    for (int64_t output = outputs.begin; output < outputs.end; ++output) {
      const int64_t y = c.rows.source(output, r);
      if (y < band.begin || y >= band.end) continue;
      kernels.add_sparse_product({&pixels[(output - outputs.begin) * width], width,
                                  weights + r * window_row(c), window_row(c),
                                  sums.base + (y - band.begin) * sums.stride,
                                  c.columns.stride * c.channels});
    }
  }
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  if (!is_finite(executor, filter, c.filter_size())) {
    return method_for(executor, c).input_grad(executor, c, y_grad, filter, x_grad);
  }
  const int64_t size = window_size(c), stride = odd_lines(size);
  Buffer buffer;
  float* weights = buffer.reserve(c.filters * stride);
  transpose(executor, {filter, c.filters}, size, c.filters, {weights, stride});

  const Axis& across = c.columns;
  const int64_t row_size = across.input * c.channels;
  const int64_t reach = std::max(across.source(across.output - 1, across.window), across.input);
  const int64_t padded_size = (across.before + reach) * c.channels;
  const int64_t rows = std::max(2 * kPixels * c.rows.stride / across.output, 2 * c.rows.window);
  const Blocks bands = Blocks::of_at_most(rows, {0, c.rows.input});
  executor.for_each(c.batch * bands.count(), threads_for(c), [&](int64_t task) {
    const int64_t image = task / bands.count();
    const Range band = bands[task % bands.count()];
    float* sums = Scratch::of_this_thread().out.reserve(band.size() * padded_size);
    std::fill_n(sums, band.size() * padded_size, 0.f);
    const float* grads = y_grad + image * c.rows.output * across.output * c.filters;
    Blocks::of_at_most(kFilters, {0, c.filters}).each([&](Range filters) {
      add_to_band(sliding_kernels_of(executor), c, grads + filters.begin, filters.size(),
                  weights + filters.begin * stride, band, {sums, padded_size});
    });
    for (int64_t y = band.begin; y < band.end; ++y, sums += padded_size) {
      std::copy_n(sums + across.before * c.channels, row_size,
                  x_grad + (image * c.rows.input + y) * row_size);
    }
  });
}

void sum_over_nonzeros(const Executor& executor, const Convolution& c, const float* x,
                       const float* y_grad, float* filter_grad) {
  if (!is_finite(executor, x, c.input_pixels() * c.channels)) {
    return method_for(executor, c).filter_grad(executor, c, x, y_grad, filter_grad);
  }
  const sliding::Kernels& kernels = sliding_kernels_of(executor);
  const int64_t size = window_size(c);
  // The sums have a row for each filter.
  const auto add = [&](Range rows, Range, Range all_filters, bool is_first, float* sums) {
    if (is_first) std::fill_n(sums + all_filters.begin * size, all_filters.size() * size, 0.f);
    const Strip strip(kernels_of(executor), c, x, rows, {0, c.filters});
    const float* grads = y_grad + rows.begin * c.columns.output * c.filters;
    Blocks::of_at_most(kPixels, {0, int64_t(strip.starts.size())}).each([&](Range pixels) {
      Blocks::of_at_most(kFilters, all_filters).each([&](Range filters) {
        SparseRow lists[kFilters];
        constexpr int64_t kRoom = kPixels + 8;  // Or all lists would share a few sets of the cache.
        Nonzero* room = room_for(kFilters * kRoom);
        for (SparseRow& list : lists) list = {room, room}, room += kRoom;
        for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
          const int32_t start = strip.starts[pixel];
          for_each_nonzero(kernels, grads + pixel * c.filters + filters.begin, filters.size(),
                           [&](int i, float value) { *lists[i].end++ = {start, value}; });
        }
        for (int64_t entry = 0; entry < size; entry += window_row(c)) {
          kernels.add_sparse_product({lists, filters.size(), strip.base + strip.entries[entry],
                                      window_row(c), sums + filters.begin * size + entry, size});
        }
      });
    });
  };
  Buffer buffer;
  float* sums = buffer.reserve(c.filter_size());
  const int64_t rows = std::max<int64_t>(kPixels / c.columns.output, 1);
  sum_filter_grad(executor, c, c.batch * c.rows.output, rows, 1, sums, add);
  transpose(executor, {sums, size}, c.filters, size, {filter_grad, c.filters});
}

}  // namespace

const Method by_nonzeros = {nullptr, backward, sum_over_nonzeros};

}  // namespace tf1train::conv
