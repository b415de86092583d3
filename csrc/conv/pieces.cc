// A large or strided filter as a sum of pieces of at most 3x3 taps, which Winograd's method can
// take. Each piece slides without a stride over the pixels that its taps meet.
#include <cstring>
#include <vector>

#include "conv/methods.h"
#include "conv/sliding.h"

namespace tf1train::conv {
namespace {

// A piece along one axis. Its taps, and its pixels, lie a stride apart in the whole.
struct Cut {
  Axis axis;
  int64_t first_tap, first_pixel;
};

std::vector<Cut> cuts_of(const Axis& a) {
  std::vector<Cut> cuts;
  for (int64_t phase = 0; phase < std::min(a.stride, a.window); ++phase) {
    Blocks::of_at_most(3, {0, ceil_div(a.window - phase, a.stride)}).each([&](Range taps) {
      const int64_t tap = phase + taps.begin * a.stride, start = a.source(0, tap);
      const int64_t first = (start % a.stride + a.stride) % a.stride;
      const int64_t pixels = ceil_div(a.input - first, a.stride);
      cuts.push_back(
          {{pixels, a.output, taps.size(), 1, 1, (first - start) / a.stride}, tap, first});
    });
  }
  return cuts;
}

class Piece {
 public:
  Piece(const Convolution& whole, const Cut& down, const Cut& across)
      : c{{whole.batch, whole.channels, down.axis, across.axis}, whole.filters, 1},
        whole_(whole),
        down_(down),
        across_(across) {}

  // Calls visit(offset in the whole, offset in the piece) for each pixel.
  template <class Visit>
  void for_each_pixel(const Executor& executor, Visit visit) const {
    const int64_t height = c.rows.input, width = c.columns.input;
    for_each_rows(executor, c.batch * height, width * c.channels, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t y = down_.first_pixel + row % height * whole_.rows.stride;
        const int64_t start =
            (row / height * whole_.rows.input + y) * whole_.columns.input + across_.first_pixel;
        for (int64_t x = 0; x < width; ++x) {
          visit((start + x * whole_.columns.stride) * c.channels, (row * width + x) * c.channels);
        }
      }
    });
  }

  // The same for each tap.
  template <class Visit>
  void for_each_tap(const Executor& executor, Visit visit) const {
    executor.for_each(c.taps(), threads_for_elements(c.filter_size()), [&](int64_t tap) {
      const int64_t r = tap / c.columns.window, s = tap % c.columns.window;
      const int64_t y = down_.first_tap + r * whole_.rows.stride;
      const int64_t x = across_.first_tap + s * whole_.columns.stride;
      visit((y * whole_.columns.window + x) * tap_size(), tap * tap_size());
    });
  }

  const float* images(const Executor& executor, const float* x, Buffer& buffer) const {
    if (whole_.rows.stride == 1 && whole_.columns.stride == 1) return x;
    float* own = buffer.reserve(c.input_pixels() * c.channels);
    for_each_pixel(executor, [&](int64_t from, int64_t to) {
      std::memcpy(own + to, x + from, c.channels * sizeof(float));
    });
    return own;
  }

  const float* weights(const Executor& executor, const float* filter, Buffer& buffer) const {
    float* own = buffer.reserve(c.filter_size());
    for_each_tap(executor, [&](int64_t from, int64_t to) {
      std::copy_n(filter + from, tap_size(), own + to);
    });
    return own;
  }

  int64_t tap_size() const { return c.channels * c.filters; }

  Convolution c;

 private:
  const Convolution& whole_;
  Cut down_, across_;
};

std::vector<Piece> pieces_of(const Convolution& c) {
  std::vector<Piece> pieces;
  for (const Cut& down : cuts_of(c.rows)) {
    for (const Cut& across : cuts_of(c.columns)) pieces.emplace_back(c, down, across);
  }
  return pieces;
}

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  const int64_t size = c.output_pixels() * c.filters;
  Buffer images, weights, terms;
  float* to = y;
  for (const Piece& piece : pieces_of(c)) {
    convolve(executor, piece.c, piece.images(executor, x, images),
             piece.weights(executor, filter, weights), to);
    for_each_rows(executor, to == y ? 0 : size, 1, [&](Range part) {
      kernels_of(executor).add(to + part.begin, part.size(), y + part.begin);
    });
    to = terms.reserve(size);
  }
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  const auto add = kernels_of(executor).add;
  for_each_rows(executor, c.input_pixels() * c.channels, 1,
                [&](Range part) { std::fill_n(x_grad + part.begin, part.size(), 0.f); });
  Buffer images, weights;
  for (const Piece& piece : pieces_of(c)) {
    float* terms = images.reserve(piece.c.input_pixels() * c.channels);
    input_grad(executor, piece.c, y_grad, piece.weights(executor, filter, weights), terms);
    piece.for_each_pixel(
        executor, [&](int64_t to, int64_t from) { add(terms + from, c.channels, x_grad + to); });
  }
}

void sum_by_pieces(const Executor& executor, const Convolution& c, const float* x,
                   const float* y_grad, float* filter_grad) {
  Buffer images, weights;
  for (const Piece& piece : pieces_of(c)) {
    float* sums = weights.reserve(piece.c.filter_size());
    conv::filter_grad(executor, piece.c, piece.images(executor, x, images), y_grad, sums);
    piece.for_each_tap(executor, [&](int64_t to, int64_t from) {
      std::copy_n(sums + from, piece.tap_size(), filter_grad + to);
    });
  }
}

}  // namespace

const Method by_pieces = {forward, backward, sum_by_pieces};

std::vector<Convolution> shapes_of_pieces(const Convolution& c) {
  std::vector<Convolution> shapes;
  for (const Piece& piece : pieces_of(c)) shapes.push_back(piece.c);
  return shapes;
}

}  // namespace tf1train::conv
