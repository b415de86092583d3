#include <vector>

#include "conv/sliding.h"

namespace tf1train::conv {
namespace {

// The positions under a window, without padding but with the given zeros on either side.
Range under(const Axis& axis, int64_t at, int64_t zeros_before = 0, int64_t zeros_after = 0) {
  return {std::max(axis.source(at, 0), -zeros_before),
          std::min(axis.source(at, axis.window), axis.input + zeros_after)};
}

// Cuts rows of the output into runs of windows that lie alike.
class Runs {
 public:
  Runs(const Pool& p, const float* x, float* x_grad)
      : p_(p),
        x_(x),
        x_grad_(x_grad),
        zeros_(Scratch::of_this_thread().zero_pixel(p.channels)),
        discarded_(Scratch::of_this_thread().discarded.reserve(p.channels)) {}

  // Calls visit(run, its offset in the output). Rows are counted through the slices and the batch.
  template <class Visit>
  void each(int64_t row, Visit visit) {
    const Axis& across = p_.columns;
    for (int64_t column = 0, windows; column < across.output; column += windows) {
      const bool is_whole = list(row, column) && under(across, column).size() == across.window;
      const int64_t room = across.input - across.source(column, across.window);
      windows = is_whole ? std::min(room / across.stride + 1, across.output - column) : 1;
      visit(sliding::Run{pixels_.data(), int64_t(pixels_.size()), p_.channels, windows,
                         across.stride * p_.channels},
            (row * across.output + column) * p_.channels);
    }
  }

  float* const* grads() const { return grads_.data(); }

 private:
  // Lists a window's pixels in reading order, and tells whether it has none of the zeros.
  bool list(int64_t row, int64_t column) {
    const int64_t slice = row / p_.rows.output, image = slice / p_.slices.output;
    const Range zs = under(p_.slices, slice % p_.slices.output);
    const Range ys = under(p_.rows, row % p_.rows.output, p_.zeros.top, p_.zeros.bottom);
    const Range xs = under(p_.columns, column, p_.zeros.left, p_.zeros.right);
    pixels_.clear(), grads_.clear();
    bool is_inside = true;
    for (int64_t z = zs.begin; z < zs.end; ++z) {
      for (int64_t y = ys.begin; y < ys.end; ++y) {
        const int64_t start =
            ((image * p_.slices.input + z) * p_.rows.input + y) * p_.columns.input;
        for (int64_t x = xs.begin; x < xs.end; ++x) {
          const bool is_pixel = p_.rows.holds(y) && p_.columns.holds(x);
          const int64_t at = (start + x) * p_.channels;
          pixels_.push_back(is_pixel ? x_ + at : zeros_);
          if (x_grad_) grads_.push_back(is_pixel ? x_grad_ + at : discarded_);
          is_inside &= is_pixel;
        }
      }
    }
    return is_inside;
  }

  const Pool& p_;
  const float* x_;
  float* x_grad_;
  const float* zeros_;
  float* discarded_;
  std::vector<const float*> pixels_;
  std::vector<float*> grads_;
};

int64_t output_rows(const Pool& p) { return p.batch * p.slices.output * p.rows.output; }
int64_t work_in_row(const Pool& p) { return p.columns.output * p.taps() * p.channels; }

// Whether each position lies under exactly one window.
bool is_tiled(const Axis& a) { return a.window == a.stride && a.source(a.output, 0) >= a.input; }

// Calls spread(run, offset in the output, gradient) so that no two threads meet at a pixel.
template <class Spread>
void spread_gradient(const Executor& executor, const Pool& p, const float* x, const float* y_grad,
                     float* x_grad, Spread spread) {
  const auto spread_row = [&](Runs& runs, int64_t row, bool adds) {
    float* scratch = Scratch::of_this_thread().out.reserve(2 * p.channels);
    runs.each(row, [&](const sliding::Run& run, int64_t at) {
      spread(run, at, sliding::PoolGrad{y_grad + at, runs.grads(), adds, false, scratch});
    });
  };
  if (p.taps() <= sliding::kShortWindow && is_tiled(p.slices) && is_tiled(p.rows) &&
      is_tiled(p.columns)) {
    return for_each_rows(executor, output_rows(p), work_in_row(p), [&](Range rows) {
      Runs runs(p, x, x_grad);
      for (int64_t row = rows.begin; row < rows.end; ++row) spread_row(runs, row, false);
    });
  }
  // Windows may overlap, so an image is one task.
  const int64_t row_size = p.columns.input * p.channels, height = p.slices.input * p.rows.input;
  executor.for_each(p.batch, threads_for_elements(p.batch * height * row_size), [&](int64_t image) {
    Runs runs(p, x, x_grad);
    // Rows are cleared just before their first use, while they stay in the cache.
    int64_t cleared = 0;
    const auto clear_up_to = [&](int64_t end) {
      if (end <= cleared) return;
      std::fill_n(x_grad + (image * height + cleared) * row_size, (end - cleared) * row_size, 0.f);
      cleared = end;
    };
    for (int64_t slice = 0; slice < p.slices.output; ++slice) {
      for (int64_t row = 0; row < p.rows.output; ++row) {
        clear_up_to((under(p.slices, slice).end - 1) * p.rows.input + under(p.rows, row).end);
        spread_row(runs, (image * p.slices.output + slice) * p.rows.output + row, true);
      }
    }
    clear_up_to(height);
  });
}

}  // namespace

void max_pool(const Executor& executor, const Pool& p, const float* x, float* y) {
  const auto largest = sliding_kernels_of(executor).largest;
  for_each_rows(executor, output_rows(p), work_in_row(p), [&](Range rows) {
    Runs runs(p, x, nullptr);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      runs.each(row, [&](const sliding::Run& run, int64_t at) { largest(run, y + at); });
    }
  });
}

void max_pool_grad(const Executor& executor, const Pool& p, const float* x, const float* y_grad,
                   bool relu, float* x_grad) {
  spread_gradient(executor, p, x, y_grad, x_grad,
                  [&](const sliding::Run& run, int64_t, sliding::PoolGrad grad) {
                    grad.relu = relu;
                    sliding_kernels_of(executor).to_largest(run, grad);
                  });
}

void max_pool_grad_to_ties(const Executor& executor, const Pool& p, const float* x, const float* y,
                           const float* y_grad, float* x_grad) {
  spread_gradient(executor, p, x, y_grad, x_grad,
                  [&](const sliding::Run& run, int64_t at, const sliding::PoolGrad& grad) {
                    sliding_kernels_of(executor).to_ties(run, y + at, grad);
                  });
}

}  // namespace tf1train::conv
