// The micro-kernels: the innermost loops, for one instruction set. They know nothing of tiling or
// threads, and use no library template, whose copies the linker would mix between the sets.
#pragma once

#include <cstdint>

#include "conv/problem.h"

namespace tf1train::conv {

constexpr int64_t kLine = 16;   // Floats in a cache line.
constexpr int64_t kPanel = 64;  // The most columns of one product.

// Row i is at base + stride * i, or if there is an index at base + stride * index[i].
template <class T>
struct Rows {
  T* base;
  int64_t stride;
  const int64_t* index = nullptr;
};

// Rows of `width` floats.
struct Region {
  const float* base;
  int64_t rows, stride, width;
};

// Memory that is needed next. Products fetch a few lines of it before each tile, so that the wait
// for it hides behind their arithmetic.
struct Lookahead {
  static constexpr int kMostRegions = 12;
  Region regions[kMostRegions];
  int count = 0, current = 0;
  int64_t column = 0;
  float lines_per_product = 0, credit = 0;
};

// A panel holds up to kPanel columns of a matrix, in rows that are padded to whole lines.
struct Product {
  Rows<const float> left;
  const int64_t* offsets;  // Of the elements in each row of `left`.
  const float* panel;
  Rows<float> out;
  int64_t rows, depth, columns;
  bool adds;  // To what `out` holds.
  Lookahead* lookahead = nullptr;
  // Prefetched meanwhile, as far as the size of `panel`.
  const float* next_panel = nullptr;
  // With these, a panel may be a part of any matrix. Its rows are read in whole vectors.
  int64_t panel_stride = 0, next_stride = 0;
  // Tiles that fetch none of the next panel prefetch these columns of a transposed left side.
  Region next_left{};
  int64_t rows_ahead = 0;  // Each tile prefetches the left side's rows that lie so far on.
  float* copy = nullptr;   // Room in which the first tile of a strip may pack it for the others.
  Rows<const float> addend{};  // Added, unless it is null or `adds` is set.
  bool relu = false;
};

// Inner products of each row of `left` with each row of `right`. They need no packing.
struct Dots {
  Rows<const float> left, right, addend;  // These have no index, and the addend may be null.
  Rows<float> out;
  int64_t rows, depth, columns;
  bool relu;
};

// Winograd's F(4x4, 3x3): a 6x6 patch gives a 4x4 tile, by way of 36 planes of coefficients.
constexpr int kTile = 4, kPatch = 6, kPlanes = kPatch * kPatch;

template <class T>
struct Planes {
  T* base;
  int64_t stride;
};

// Pixels are surveyed in runs of as many as a word has bits.
constexpr int kRun = 32;

// Of the channels: a weighted sum of their squares, a hash, and the union of their bits. All three
// are zero for a pixel of zeros.
struct PixelSummary {
  float energy;
  uint32_t hash, bits;
};

// Of some weights: the sum of their squares, the bits that are one in any and zero in any, and how
// many weights are zero.
struct WeightSummary {
  float energy;
  uint32_t ones, zeros, blanks;
};

// The first three of those for each filter, padded to whole lines.
struct WeightColumns {
  float* energy;
  uint32_t *ones, *zeros;
};

// y = (x - mean) * scale + offset + side, and then the activation. `side` may be null.
struct Normalization {
  const float *x, *side, *mean, *scale, *offset;
  float* y;
  Activation activation;
};

// total = grad + other_grad where `activated` is positive, and else zero. Those two may be null.
// Its sums over the pixels, plain and weighted by x - mean, are added to `sum` and `moment`.
struct GradientSums {
  const float *grad, *other_grad, *activated, *x, *mean;
  float *total, *sum, *moment;
  bool is_relu6;  // Then `activated` must be below 6 too.
};

// x_grad = total * scale + (x - mean) * slope + offset.
struct NormalizationGrad {
  const float *total, *x, *mean, *scale, *slope, *offset;
  float* x_grad;
};

// One row of an LSTM's step. Each array has a float for each unit.
struct LstmRow {
  float *input_gate, *candidate, *forget_gate,
      *output_gate;  // Before the activations, or gradients.
  float *i, *ci, *f, *o, *cs, *co;
  const float *cs_prev, *wci, *wcf, *wco;  // The peepholes may be null.
};

// `cs` and `h` are added to what the next step has left in `cs_prev` and `h_prev`. The peepholes'
// gradients are added to.
struct LstmRowGrad {
  const float *cs, *h, *h_prev;
  float *cs_prev, *wci, *wcf, *wco;
};

// Pixels are given by a pointer each, to `channels` floats. Planes are padded to whole lines.
struct Kernels {
  int64_t strip;  // The columns of a register tile.
  void (*multiply)(const Product&);
  void (*multiply_rows)(const Dots&);
  // Copies rows, and fills each with zeros to a whole line.
  void (*pack)(Rows<const float> from, int64_t rows, int64_t columns, float* to, int64_t stride);
  // Makes a panel whose columns are the rows of `from`.
  void (*pack_transposed)(const float* from, int64_t stride, int64_t depth, int64_t columns,
                          float* panel);
  void (*add)(const float* from, int64_t count, float* to);

  void (*lstm_row)(const LstmRow&, int64_t units, float forget_bias, float clip, float* h);
  void (*lstm_row_grad)(const LstmRow&, const LstmRowGrad&, int64_t units);

  // These two prefetch the pixels that lie `ahead` floats further on.
  void (*from_patch)(const float* const* pixels, int64_t channels, int64_t ahead, Planes<float>);
  void (*from_tile_grad)(const float* const* pixels, int64_t channels, int64_t ahead,
                         Planes<float>);
  // One row of six planes, from the nine taps.
  void (*from_filter)(Planes<const float> taps, int64_t count, int row, Planes<float>);
  void (*to_tile)(Planes<const float>, int64_t channels, float* const* pixels);
  void (*to_filter_grad)(Planes<const float>, int64_t count, Planes<float> taps, bool adds);

  // These two take a run of pixels. A channel's mark has a bit for each pixel where it is not zero.
  void (*summarize)(const float* const* pixels, int64_t channels, const float* importance,
                    PixelSummary*);
  void (*mark_nonzero)(const float* const* pixels, int64_t channels, uint32_t* marks);
  // Adds to `met` the bits that `word` shares with each mark, and tells whether all now have one.
  bool (*meet)(uint32_t word, const uint32_t* marks, int64_t count, uint32_t* met);
  // Summarises one channel's weights at `count` taps, and adds them to the columns.
  WeightSummary (*weigh)(Planes<const float> taps, int64_t count, int64_t filters,
                         const WeightColumns&);

  // Each channel's mean, and the sum of its squared distances from that.
  void (*moments)(const float* x, int64_t pixels, int64_t channels, float* mean, float* squares);
  void (*normalize)(const Normalization&, int64_t pixels, int64_t channels);
  void (*sum_gradients)(const GradientSums&, int64_t pixels, int64_t channels);
  void (*normalize_grad)(const NormalizationGrad&, int64_t pixels, int64_t channels);
};

extern const Kernels avx2_kernels, avx512_kernels;

}  // namespace tf1train::conv
