#include "sampler/cpu/kernels.h"

#include "sampler/cpu/narrow.h"
#include "sampler/cpu/prefetch.h"
#include "sampler/cpu/wide.h"

namespace tf1train::cpu {
namespace {

template <class Format, int C = 1, class Function>
void with_channels(const Problem& p, Function function) {
  constexpr int L = kLanes<typename Format::Real>;
  if constexpr (C <= 4 && 2 * C <= L) {
    if (p.channels == C && p.height > 1 && p.width > 1) return function(Narrow<Format, C>(p));
    with_channels<Format, C + 1>(p, function);
  } else {
    function(Wide<Format, L>(p));
  }
}

template <class Function>
void with_path(const Problem& p, Function function) {
  with_format(p.element, [&](auto format) { with_channels<decltype(format)>(p, function); });
}

// The image of a batch that a span belongs to.
template <class T>
T* input_image(const Problem& p, Span span, T* images) {
  return images + span.image * p.height * p.width * p.channels;
}

template <class T>
T* output_image(const Problem& p, Span span, T* images) {
  return images + span.image * p.out_height * p.out_width * p.channels;
}

template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void sample(Path path, const Problem& p, Span span, const void* images, void* outputs) {
  const Stored* image = input_image(p, span, static_cast<const Stored*>(images));
  Stored* out = output_image(p, span, static_cast<Stored*>(outputs));
  const Locator<Real> locator(p, span.image, Path::kOutsideOffset);
  const NextImage next(p, span.image, image);
  locator.template for_each_chunk<false>(span.begin, span.end, [&](const auto& taps, int64_t at) {
    path.sample(taps, next.from(at), image, out + at * p.channels, (span.end - at) * p.channels);
  });
}

template <class Real>
bool touches(const Taps<Real>& taps, Band band, int32_t width) {
  int found = 0;
  for (int i = 0; i < taps.count; ++i) {
    found += band.holds(taps.offset[i]) + band.holds(taps.offset[i] + width);
  }
  return found;
}

// Every band visits all samples in one order, so each sum is the same however rows are shared out.
template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void images_grad(Path path, const Problem& p, Span rows, const void* grads, void* images) {
  const Stored* grad = output_image(p, rows, static_cast<const Stored*>(grads));
  Real* image = input_image(p, rows, static_cast<Real*>(images));
  const Band band{uint32_t(rows.begin * p.width), uint32_t((rows.end - rows.begin) * p.width)};
  std::memset(image + band.first * p.channels, 0, band.count * p.channels * sizeof(Real));
  const Locator<Real> locator(p, rows.image, kNowhere);
  const NextImage next(p, rows.image, image);
  const int64_t end = p.out_height * p.out_width;
  locator.template for_each_chunk<false>(0, end, [&](const auto& taps, int64_t at) {
    if (!touches(taps, band, int32_t(p.width))) return;
    path.scatter(taps, next.from(at), grad + at * p.channels, (end - at) * p.channels, band, image);
  });
}

// Turns Dots into the gradient of the pixel coordinates, and that into the grid's or theta's.
template <class Real>
class Chain {
  using V = Vec<Real>;
  static constexpr int L = kLanes<Real>;

 public:
  explicit Chain(const Geometry<Real>& geometry) : g_(geometry) {}

  void write_grid(const Taps<Real>& taps, const Dots<Real>& dots, Real* out) const {
    for (int i = 0; i < taps.count; i += L) {
      const auto [x, y] = gradient(taps, dots, i);
      const V low = shuffle(x, y, [](int lane) { return lane / 2 + lane % 2 * L; });
      const V high = shuffle(x, y, [](int lane) { return (L + lane) / 2 + lane % 2 * L; });
      store_within(out + 2 * i, low, 2 * (taps.count - i));
      store_within(out + 2 * i + L, high, 2 * (taps.count - i) - L);
    }
  }

  void add_to_theta(const Taps<Real>& taps, const Dots<Real>& dots) {
    V sums[kThetaSize] = {};
    for (int i = 0; i < taps.count; i += L) {
      const auto [x, y] = gradient(taps, dots, i);
      const V u = load<V>(taps.column + i) * g_.from_column.scale + g_.from_column.shift;
      const V v = load<V>(taps.row + i) * g_.from_row.scale + g_.from_row.shift;
      const V terms[] = {x * u, x * v, x, y * u, y * v, y};
      for (int k = 0; k < kThetaSize; ++k) sums[k] += terms[k];
    }
    for (int k = 0; k < kThetaSize; ++k) theta_[k] += sums[k];
  }

  void write_theta(double* out) const {
    for (int k = 0; k < kThetaSize; ++k) out[k] = total<L>(theta_[k]);
  }

 private:
  struct Gradient {
    V x, y;
  };

  template <int N>
  static SAMPLER_INLINE Real total(Vec<Real, N> v) {
    if constexpr (N == 1) {
      return v;
    } else {
      return total<N / 2>(fold<Real, N>(v));
    }
  }

  SAMPLER_INLINE Gradient gradient(const Taps<Real>& taps, const Dots<Real>& dots, int i) const {
    const auto at = [i](const Real* array) { return load<V>(array + i); };
    const Corners<V> c{at(dots.top_left), at(dots.top_right), at(dots.bottom_left),
                       at(dots.bottom_right)};
    const V left = at(taps.x[0]), right = at(taps.x[1]);
    const V x = blend(c, at(taps.x_slope[0]), at(taps.x_slope[1]), at(taps.y[0]), at(taps.y[1]));
    const V y = blend(c, left, right, at(taps.y_slope[0]), at(taps.y_slope[1]));
    const auto inside = left + right > V{};
    return {inside ? x * g_.x.to_pixel.scale : V{}, inside ? y * g_.y.to_pixel.scale : V{}};
  }

  const Geometry<Real> g_;
  V theta_[kThetaSize] = {};
};

template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void coordinates_grad(Path path, const Problem& p, Span span, const void* grads, const void* images,
                      void* out) {
  const Stored* image = input_image(p, span, static_cast<const Stored*>(images));
  const Stored* grad = output_image(p, span, static_cast<const Stored*>(grads));
  const Locator<Real> locator(p, span.image, Path::kOutsideOffset);
  Chain<Real> chain(locator.geometry());
  Dots<Real> dots;
  const NextImage next(p, span.image, image);
  locator.template for_each_chunk<true>(span.begin, span.end, [&](const auto& taps, int64_t at) {
    path.dot(taps, next.from(at), image, grad + at * p.channels, (span.end - at) * p.channels,
             dots);
    if (p.affine) {
      chain.add_to_theta(taps, dots);
    } else {
      const int64_t point = span.image * p.out_height * p.out_width + at;
      chain.write_grid(taps, dots, static_cast<Real*>(out) + 2 * point);
    }
  });
  if (p.affine) chain.write_theta(static_cast<double*>(out));
}

}  // namespace

const Kernels SAMPLER_KERNELS = {
    [](const Problem& p, Span span, const void* images, void* out) {
      with_path(p, [&](auto path) { sample(path, p, span, images, out); });
    },
    [](const Problem& p, Span rows, const void* grad, void* out) {
      with_path(p, [&](auto path) { images_grad(path, p, rows, grad, out); });
    },
    [](const Problem& p, Span span, const void* grad, const void* images, void* out) {
      with_path(p, [&](auto path) { coordinates_grad(path, p, span, grad, images, out); });
    },
};

}  // namespace tf1train::cpu
