// A block of tiles is transformed, multiplied and transformed back while it is in the cache.
#include "conv/methods.h"
#include "conv/overlap.h"
#include "conv/products.h"
#include "conv/triage.h"

namespace tf1train::conv {
namespace {

// 36 matrices.
struct Spectrum {
  Spectrum(Buffer& buffer, int64_t rows, int64_t row_stride)
      : row_stride(row_stride),
        plane_stride(odd_lines(rows * row_stride)),
        base(buffer.reserve(kPlanes * plane_stride)) {}

  float* plane(int64_t i) const { return base + i * plane_stride; }
  Planes<float> row(int64_t i) const { return {base + i * row_stride, plane_stride}; }
  Planes<const float> read_row(int64_t i) const { return {base + i * row_stride, plane_stride}; }

  int64_t row_stride, plane_stride;
  float* base;
};

// `block` is a part of `list`, or without one of all the tiles.
Spectrum transform_patches(const Kernels& kernels, const Tiles& tiles, const ChosenTile* list,
                           Range block, Padded from, Range channels) {
  Scratch& scratch = Scratch::of_this_thread();
  const Spectrum patches(scratch.left, block.size(), odd_lines(channels.size()));
  const float* zeros = scratch.zero_pixel(channels.size());
  from.images.base += channels.begin;
  for (int64_t i = block.begin; i < block.end; ++i) {
    const float* pixels[kPatch * kPatch];
    const ChosenTile tile = list ? list[i] : ChosenTile{i, 0};
    tiles.locate<kPatch>(tile.number, from, zeros, pixels);
    for (uint64_t rest = tile.hidden; rest; rest &= rest - 1) pixels[__builtin_ctzll(rest)] = zeros;
    kernels.from_patch(pixels, channels.size(), kTile * from.images.channels,
                       patches.row(i - block.begin));
  }
  return patches;
}

// The filter as either direction needs it: backward, it is turned around and transposed.
struct Filter {
  const Kernels& kernels;
  const Convolution& c;
  const float* weights;
  bool is_backward;

  Weights tap(int64_t i) const {
    return {weights + (is_backward ? c.taps() - 1 - i : i) * c.channels * c.filters, c.filters,
            is_backward};
  }

  Planes<const float> pack(Range depth, Range columns) const {
    const int64_t stride = odd_lines(depth.size() * round_up(columns.size(), kLine));
    float* taps = Scratch::of_this_thread().taps.reserve(9 * stride);
    // A smaller filter is filled up with zeros.
    for (int64_t i = 0, own = 0; i < 9; ++i) {
      if (i / 3 < c.rows.window && i % 3 < c.columns.window) {
        tap(own++).pack(kernels, depth, columns, taps + i * stride);
      } else {
        std::fill_n(taps + i * stride, stride, 0.f);
      }
    }
    return {taps, stride};
  }
};

void correlate_tiles(const Executor& executor, const Filter& filter, const Tiles& tiles,
                     const std::vector<ChosenTile>& list, const Padded& padded, Images<float> to) {
  const Kernels& kernels = filter.kernels;
  const Images<const float>& from = padded.images;
  const int64_t count = list.size();
  const int64_t threads = threads_for_products(kPlanes * count * from.channels * to.channels);

  // A narrow filter is transformed once for all. A wide one's 36 copies would not fit the cache,
  // so each block of tiles, which is then larger, transforms it piece by piece as it goes.
  const int64_t weights = from.channels * to.channels;
  const bool is_stored = weights <= 128 * 128 && count > 128;
  const int64_t most_tiles = !is_stored ? 66 : weights <= 64 * 64 ? 24 : 48;
  const Blocks depths = Blocks::of_at_most(is_stored ? 128 : 64, {0, from.channels}, kLine);
  const int64_t panels = ceil_div(to.channels, kPanel);
  const int64_t panel_size =
      odd_lines(round_up(ceil_div(from.channels, depths.count()), kLine) * kPanel);

  Buffer buffer;
  float* stored =
      is_stored ? buffer.reserve(panels * depths.count() * kPlanes * panel_size) : nullptr;
  const auto stored_planes = [&](Range strip, int64_t part) {
    return stored + (strip.begin / kPanel * depths.count() + part) * kPlanes * panel_size;
  };
  executor.for_each(is_stored ? panels * depths.count() : 0, threads, [&](int64_t task) {
    const Range strip = Blocks({0, to.channels}, panels, kPanel)[task % panels];
    const Range depth = depths[task / panels];
    const Planes<const float> taps = filter.pack(depth, strip);
    for (int row = 0; row < kPatch; ++row) {
      kernels.from_filter(
          taps, depth.size() * round_up(strip.size(), kLine), row,
          {stored_planes(strip, task / panels) + row * kPatch * panel_size, panel_size});
    }
  });

  const Blocks down = Blocks::of_at_most(most_tiles, {0, count}, 6);
  const Blocks across({0, to.channels}, parts_for_threads(executor, down.count()), kPanel);
  executor.for_each(down.count() * across.count(), threads, [&](int64_t task) {
    const Range block = down[task / across.count()];
    // What to fetch ahead. It is right where the list has no gap.
    const Range near{list[block.begin].number, list[block.begin].number + block.size()};
    Scratch& scratch = Scratch::of_this_thread();
    const Spectrum patches =
        transform_patches(kernels, tiles, list.data(), block, padded, {0, from.channels});
    for_each_panel(across[task % across.count()], [&](Range strip) {
      const int64_t width = round_up(strip.size(), kLine);
      const Spectrum sums(scratch.out, block.size(), width);
      for (int64_t part = 0; part < depths.count(); ++part) {
        const Range depth = depths[part];
        Upcoming upcoming(kPlanes * block.size() * depth.size() * width);
        const bool is_last = part + 1 == depths.count();
        const Range next_strip =
            is_last ? Range{strip.end, std::min(strip.end + kPanel, to.channels)} : strip;
        for (int i = 0; i < filter.c.taps() && !is_stored; ++i) {
          upcoming.add(filter.tap(i).region(depths[is_last ? 0 : part + 1], next_strip));
        }
        upcoming.add(tiles.new_rows(near, to, kTile, strip), part, depths.count());
        if (strip.end == to.channels) {
          const Range next{near.end, near.end + near.size()};
          upcoming.add(tiles.new_rows(next, from, kPatch - padded.up, {0, from.channels}), part,
                       depths.count());
        }
        const auto multiply = [&](int64_t plane, const float* panel, const float* next) {
          kernels.multiply({{patches.plane(plane) + depth.begin, patches.row_stride},
                            kConsecutive.data(),
                            panel,
                            {sums.plane(plane), width},
                            block.size(),
                            depth.size(),
                            strip.size(),
                            part > 0,
                            &upcoming,
                            next});
        };
        if (is_stored) {
          const float* panel = stored_planes(strip, part);
          for (int64_t plane = 0; plane < kPlanes; ++plane, panel += panel_size) {
            multiply(plane, panel, plane + 1 < kPlanes ? panel + panel_size : nullptr);
          }
          continue;
        }
        const Planes<const float> taps = filter.pack(depth, strip);
        float* six = scratch.panel.reserve(kPatch * panel_size);
        for (int row = 0; row < kPatch; ++row) {
          kernels.from_filter(taps, depth.size() * width, row, {six, panel_size});
          for (int i = 0; i < kPatch; ++i)
            multiply(row * kPatch + i, six + i * panel_size, nullptr);
        }
      }
      const Images<float> columns{to.base + strip.begin, to.height, to.width, to.channels};
      for (int64_t i = 0; i < block.size(); ++i) {
        float* pixels[kTile * kTile];
        tiles.locate<kTile>(list[block.begin + i].number, columns,
                            scratch.discarded.reserve(kPanel), pixels);
        kernels.to_tile(sums.read_row(i), strip.size(), pixels);
      }
    });
  });
}

void correlate(const Executor& executor, const Filter& filter, const Padded& from,
               Images<float> to) {
  const Convolution& c = filter.c;
  const auto importance = importance_of_channels(executor, c, filter.weights, filter.is_backward);
  if (!importance) {
    const auto directly = filter.is_backward ? by_taps.input_grad : by_taps.convolve;
    return directly(executor, c, from.images.base, filter.weights, to.base);
  }
  const Tiles tiles(c.batch, to.height, to.width);
  const Triage steps = triage(executor, tiles, from, importance->data());
  if (!steps.tiles.empty()) correlate_tiles(executor, filter, tiles, steps.tiles, from, to);
  add_by_taps(executor, c, filter.is_backward, from.images.base, filter.weights, steps.direct,
              to.base);
  const int64_t copies = steps.copies.size();
  const Blocks blocks = Blocks::of_at_most(1024, {0, copies});
  executor.for_each(blocks.count(), threads_for_elements(copies * to.channels), [&](int64_t task) {
    for (int64_t i = blocks[task].begin; i < blocks[task].end; ++i) {
      const Triage::Copy& copy = steps.copies[i];
      std::copy_n(to.base + copy.from * to.channels, to.channels, to.base + copy.to * to.channels);
    }
  });
}

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  correlate(executor, {kernels_of(executor), c, filter, false},
            {inputs(c, x), c.rows.before, c.columns.before, c.rows.window, c.columns.window},
            outputs(c, y));
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  const int64_t height = c.rows.window, width = c.columns.window;
  const Padded from{outputs(c, y_grad), height - 1 - c.rows.before, width - 1 - c.columns.before,
                    height, width};
  correlate(executor, {kernels_of(executor), c, filter, true}, from, inputs(c, x_grad));
}

void sum_over_tiles(const Executor& executor, const Convolution& c, const float* x,
                    const float* y_grad, float* filter_grad) {
  const Kernels& kernels = kernels_of(executor);
  const Tiles tiles(c.batch, c.rows.output, c.columns.output);
  const auto add = [&](Range block, Range channels, Range filters, bool is_first, float* sums) {
    Scratch& scratch = Scratch::of_this_thread();
    const Padded from{inputs(c, x), c.rows.before, c.columns.before};
    const Spectrum patches = transform_patches(kernels, tiles, nullptr, block, from, channels);
    const float* zeros = scratch.zero_pixel(kPanel);
    const Offsets offsets = multiples_of(patches.row_stride);
    for_each_panel(filters, [&](Range strip) {
      const int64_t width = round_up(strip.size(), kLine);
      const Spectrum grads(scratch.panel, block.size(), width);
      for (int64_t i = 0; i < block.size(); ++i) {
        const float* pixels[kTile * kTile];
        tiles.locate<kTile>(block.begin + i, outputs(c, y_grad + strip.begin), zeros, pixels);
        kernels.from_tile_grad(pixels, strip.size(), kTile * c.filters, grads.row(i));
      }
      const Blocks parts = Blocks::of_at_most(24, {0, channels.size()}, 6);
      for (int64_t part = 0; part < parts.count(); ++part) {
        const Range rows = parts[part];
        const Spectrum products(scratch.out, rows.size(), width);
        Upcoming upcoming(kPlanes * block.size() * rows.size() * width);
        for (int i = 0; i < 9; ++i) {
          const float* tap = sums + (i * c.channels + channels.begin + rows.begin) * c.filters;
          upcoming.add({tap + strip.begin, rows.size(), c.filters, strip.size()});
        }
        const bool is_last = strip.end == filters.end;
        const Range next{block.end, block.end + block.size()};
        const int64_t next_filter = is_last ? filters.begin : strip.end;
        upcoming.add(tiles.new_rows(is_last ? next : block, outputs(c, y_grad), kTile,
                                    {next_filter, std::min(next_filter + kPanel, filters.end)}),
                     part, parts.count());
        if (is_last)
          upcoming.add(tiles.new_rows(next, inputs(c, x), kPatch - c.rows.before, channels), part,
                       parts.count());
        for (int64_t plane = 0; plane < kPlanes; ++plane) {
          kernels.multiply({{patches.plane(plane) + rows.begin, 1},
                            offsets.data(),
                            grads.plane(plane),
                            {products.plane(plane), width},
                            rows.size(),
                            block.size(),
                            strip.size(),
                            false,
                            &upcoming});
        }
        for (int64_t i = 0; i < rows.size(); ++i) {
          float* first_tap = sums + (channels.begin + rows.begin + i) * c.filters + strip.begin;
          kernels.to_filter_grad(products.read_row(i), strip.size(),
                                 {first_tap, c.channels * c.filters}, !is_first);
        }
      }
    });
  };
  // Narrow register tiles leave room in the first-level cache for deeper products.
  const int64_t chunk = kernels.strip < kPanel ? 96 : 48;
  sum_filter_grad(executor, c, tiles.count, chunk, c.channels, filter_grad, add);
}

void filter_gradient(const Executor& executor, const Convolution& c, const float* x,
                     const float* y_grad, float* filter_grad) {
  Convolution full = c;
  full.rows.window = full.columns.window = 3;
  const Overlap overlap(executor, full, x, y_grad);
  if (!overlap.suits_winograd()) return by_taps.filter_grad(executor, c, x, y_grad, filter_grad);
  Buffer buffer;
  float* sums = c.taps() < 9 ? buffer.reserve(full.filter_size()) : filter_grad;
  sum_over_tiles(executor, full, x, y_grad, sums);
  overlap.clear_unreached(sums);
  // A smaller filter is the corner of a full one.
  const int64_t tap_size = c.channels * c.filters, row_size = c.columns.window * tap_size;
  for (int64_t r = 0; sums != filter_grad && r < c.rows.window; ++r) {
    std::copy_n(sums + 3 * r * tap_size, row_size, filter_grad + r * row_size);
  }
}

}  // namespace

const Method by_winograd = {forward, backward, filter_gradient};

}  // namespace tf1train::conv
