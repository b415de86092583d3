// The micro-kernels that slide along a row of pixels. The rules of kernels.h hold for them too.
#pragma once

#include <cstdint>

namespace tf1train::conv::sliding {

// Windows side by side, each of `taps` pixels. `pixels` points to those of the first.
struct Run {
  const float* const* pixels;
  int64_t taps, channels;
  int64_t windows, step;  // In floats, from one window to the next.
};

struct PoolGrad {
  const float* y_grad;
  float* const* x_grads;  // Laid out as the run's pixels.
  bool adds;              // To what they hold.
  bool relu;
  float* scratch;  // For twice the channels.
};

// A window with more pixels than this is read in parts, and its gradient must be added.
constexpr int64_t kShortWindow = 9;

// A sparse matrix. Output i is a weighted sum over the entries from starts[i] to starts[i + 1].
struct Mixture {
  const int64_t *starts, *sources;
  const float* weights;
};

// A place between two pixels or rows.
struct Between {
  int64_t first, second;
  float fraction;
};

struct Nonzero {
  int32_t offset;
  float value;
};

struct SparseRow {
  Nonzero *first, *end;
};

// Each value on the left multiplies the `columns` floats at its offset from `right`. The rows of
// `out` may overlap.
struct SparseProduct {
  const SparseRow* left;
  int64_t rows;
  const float* right;
  int64_t columns;
  float* out;
  int64_t out_stride;
};

struct Kernels {
  void (*largest)(const Run&, float* y);
  void (*to_largest)(const Run&, const PoolGrad&);
  void (*to_ties)(const Run&, const float* y, const PoolGrad&);

  // Sums each window, with a weight for each tap and channel. Results lie `y_step` floats apart.
  void (*weigh)(const Run&, const float* const* weights, float* y, int64_t y_step);
  // Adds the gradients of those weights to `sums`.
  void (*weights_grad)(const Run&, const float* y_grad, float* const* sums);
  // Sums over the channels too, into at most 4 `outputs`, each with its own row of each tap's
  // weights.
  void (*dot)(const Run&, const float* const* weights, int64_t outputs, float* y, int64_t y_step);

  bool (*is_finite)(const float* values, int64_t count);
  // A bit for each of at most 64 values.
  uint64_t (*nonzeros)(const float* values, int64_t count);
  void (*add_sparse_product)(const SparseProduct&);
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                    float* to, int64_t to_stride);

  // Sources and outputs have `width` floats. With `terms`, each output is divided by that times its
  // number of entries.
  void (*mix)(const Mixture&, int64_t outputs, const float* from, int64_t width, int64_t terms,
              float* to);
  void (*interpolate)(const float* top, const float* bottom, float fraction, const Between* columns,
                      int64_t count, int64_t channels, float* to);
};

extern const Kernels avx2_kernels, avx512_kernels;

}  // namespace tf1train::conv::sliding
