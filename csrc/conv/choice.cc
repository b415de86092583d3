// Picks the method for a convolution from its shape, and for a gradient also from its zeros.
#include <cmath>

#include "conv/methods.h"
#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

// Costs are in the time of one product of all channels and all filters. Wider vectors shorten
// that, but hardly the work around it.
double speed_of_products(const Executor& executor) {
  return executor.instruction_set == cpu::InstructionSet::kAvx512 ? 2 : 1;
}

// The pairs of an output and a tap that miss the padding.
int64_t links(const Axis& axis) {
  int64_t count = 0;
  for (int64_t tap = 0; tap < axis.window; ++tap) {
    const int64_t start = axis.source(0, tap);
    const int64_t first = ceil_div(std::max<int64_t>(-start, 0), axis.stride);
    const int64_t end = ceil_div(std::max<int64_t>(axis.input - start, 0), axis.stride);
    count += std::max<int64_t>(std::min(end, axis.output) - first, 0);
  }
  return count;
}

double direct_cost(const Convolution& c) {
  return double(c.batch) * links(c.rows) * links(c.columns);
}

double winograd_cost(const Executor& executor, const Convolution& c) {
  for (const Axis& axis : {c.rows, c.columns}) {
    if (axis.window < 2 || axis.window > 3 || axis.stride != 1 || axis.dilation != 1)
      return INFINITY;
  }
  // The search for equal windows numbers them in 32 bits.
  if (std::max(c.input_pixels(), c.output_pixels()) > INT32_MAX / 2) return INFINITY;
  // For the transforms. Fewer taps gain so little that the survey of the data tells too.
  const double per_channel = 10 + (c.taps() < 9 ? 6 * speed_of_products(executor) : 0);
  const double per_weight = 6 * speed_of_products(executor);
  const double tiles = c.batch * ceil_div(c.rows.output, kTile) * ceil_div(c.columns.output, kTile);
  const double per_tile = 1 + per_channel / c.channels + per_channel / c.filters;
  return kPlanes * (tiles * per_tile + per_weight);
}

double pieces_cost(const Executor& executor, const Convolution& c) {
  const auto fits = [](const Axis& a) { return a.dilation == 1 && a.window > a.stride; };
  if (!fits(c.rows) || !fits(c.columns) || c.taps() <= 9) return INFINITY;
  constexpr double kPerFloat = 15, kPerWeight = 6;  // For the copies and the sums.
  double cost = 0;
  for (const Convolution& piece : shapes_of_pieces(c)) {
    const double floats = piece.output_pixels() * (1. / c.channels + 1. / c.filters);
    cost += std::min(direct_cost(piece), winograd_cost(executor, piece));
    cost += speed_of_products(executor) * (kPerFloat * floats + kPerWeight * piece.taps());
  }
  return cost;
}

// The share of values that are not zero, in a sample. The steps keep clear of a tensor's strides.
double density(const float* values, int64_t count) {
  constexpr int64_t kSamples = 64, kLength = 16;
  if (count < kSamples * kLength) return 1;
  int64_t found = 0;
  for (uint64_t i = 1; i <= kSamples; ++i) {
    const float* run = values + (i * 0x9e3779b97f4a7c15 >> 16) % (count - kLength);
    found += kLength - std::count(run, run + kLength, 0.f);
  }
  return double(found) / (kSamples * kLength);
}

bool nonzeros_gain(const Executor& executor, const Convolution& c, const float* y_grad) {
  const int64_t row = c.columns.window * c.channels, size = c.rows.window * row;
  if (!c.is_flat() || c.slices.before || c.groups > 1 || c.columns.dilation > 1) return false;
  if (row < 3 * kLine || c.filters < kLine || c.columns.before < 0 || threads_for(c) < 4)
    return false;
  // Offsets have 32 bits.
  const double height = double(c.rows.window) * c.rows.dilation;
  const double width = double(c.columns.output) * c.columns.stride + c.columns.window;
  if (height * width * c.channels > 1 << 22) return false;
  // A term costs a load each time, a sum is stored for each pixel, and the filter is transposed.
  constexpr double kPerTerm = 1.5, kPerSum = 6, kPerListing = 150, kPerWeight = 64;
  const double per_pixel =
      density(y_grad, c.output_pixels() * c.filters) * (kPerTerm + kPerListing / size) +
      kPerSum / std::min(c.filters, kPanel);
  const double cost = c.taps() * (c.output_pixels() * per_pixel + kPerWeight);
  return cost <
         0.8 * std::min({direct_cost(c), winograd_cost(executor, c), pieces_cost(executor, c)});
}

// Whether the result's channels are too few for a vector, while those that are read fill some.
bool dots_gain(const Convolution& c, int64_t read, int64_t made) {
  const bool has_long_runs =
      c.columns.output >= 2 * c.columns.window && c.columns.window < kLine && c.columns.stride <= 2;
  return c.groups == 1 && c.taps() > 1 && made <= 4 && read >= kLine && has_long_runs;
}

bool maps_pixels_to_themselves(const Convolution& c) {
  for (const Axis& axis : {c.rows, c.columns}) {
    if (axis.stride != 1 || axis.before != 0 || axis.output != axis.input) return false;
  }
  return c.groups == 1;
}

bool twin_gains(const Convolution& c) {
  return c.groups == 1 && c.taps() > 1 && c.filters < kLine && c.channels > c.filters &&
         has_twin(c);
}

}  // namespace

const Method& method_for(const Executor& executor, const Convolution& c, bool whole) {
  if (!c.is_flat() || c.slices.before) return by_slices;
  if (c.groups == c.channels && (c.groups > 1 || c.filters == 1)) return by_channels;
  if (c.taps() == 1) return maps_pixels_to_themselves(c) ? by_matrices : by_taps;
  if (c.groups > 1) return c.channels / c.groups < kPanel ? by_windows : by_taps;
  if (c.channels < kLine) return by_windows;
  if (!whole) return by_taps;
  if (pieces_cost(executor, c) < 0.95 * direct_cost(c)) return by_pieces;
  return winograd_cost(executor, c) < direct_cost(c) ? by_winograd : by_taps;
}

const Method& method_for_output(const Executor& executor, const Convolution& c) {
  const Method& general = method_for(executor, c);
  return &general != &by_slices && dots_gain(c, c.channels, c.filters) ? by_dots : general;
}

const Method& method_for_input_grad(const Executor& executor, const Convolution& c,
                                    const float* y_grad) {
  const Method& general = method_for(executor, c);
  if (&general == &by_slices || &general == &by_channels) return general;
  if (nonzeros_gain(executor, c, y_grad)) return by_nonzeros;
  if (dots_gain(c, c.filters, c.channels)) return by_dots;
  return twin_gains(c) ? by_twin : general;
}

const Method& method_for_filter_grad(const Executor& executor, const Convolution& c,
                                     const float* y_grad) {
  const Method& general = method_for(executor, c);
  if (&general == &by_slices || &general == &by_channels) return general;
  if (nonzeros_gain(executor, c, y_grad)) return by_nonzeros;
  return twin_gains(c) ? by_twin : general;
}

}  // namespace tf1train::conv
