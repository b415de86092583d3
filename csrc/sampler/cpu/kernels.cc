#include "sampler/cpu/kernels.h"

#include "sampler/cpu/chain.h"
#include "sampler/cpu/narrow.h"
#include "sampler/cpu/nearest.h"
#include "sampler/cpu/prefetch.h"
#include "sampler/cpu/quads.h"
#include "sampler/cpu/wide.h"

namespace tf1train::cpu {
namespace {

template <class Format, int C = 1, class Function>
void with_channels(const Problem& p, Function function) {
  constexpr int L = kLanes<typename Format::Real>;
  // Each count is compiled apart, so only the usual type goes past four.
  constexpr int kMost = std::is_same_v<Format, Plain<float>> ? 8 : 4;
  // Narrow is ahead only with AVX-512's shuffles.
  constexpr bool kInQuads = kMost == 8 && C >= 3 && kVectorBytes < 64;
  if constexpr (C <= kMost && (kInQuads || 2 * C <= L)) {
    using Path = std::conditional_t<kInQuads, Quads<C>, Narrow<Format, C>>;
    if (p.channels == C && p.height > 1 && p.width > 1) return function(Path(p));
    with_channels<Format, C + 1>(p, function);
  } else {
    function(Wide<Format, L>(p));
  }
}

template <class Function>
void with_bilinear(const Problem& p, Function function) {
  with_format(p.element, [&](auto format) { with_channels<decltype(format)>(p, function); });
}

template <int... kSizes, class Function>
void with_copy_among(const Problem& p, Function function) {
  const int64_t bytes = p.channels * p.element_bytes();
  if (p.element == Element::kFloat64) {
    return bytes == 8 ? function(NearestCopy<double, 8>(p)) : function(NearestCopy<double, 0>(p));
  }
  if (((bytes == kSizes && (function(NearestCopy<float, kSizes>(p)), true)) || ...)) return;
  function(NearestCopy<float, 0>(p));
}

template <class Function>
void with_sum(const Problem& p, Function function) {
  if (p.element == Element::kFloat32) {
    if (p.channels == 1) return function(NearestSum<Plain<float>, 1>(p));
    if (p.channels == 3) return function(NearestSum<Plain<float>, 3>(p));
  }
  with_format(p.element, [&](auto format) { function(NearestSum<decltype(format), 0>(p)); });
}

// The image of a batch that a span belongs to. A pixel is `pitch` values of T.
template <class T>
T* input_image(const Problem& p, Span span, int64_t pitch, T* images) {
  return images + span.image * p.height * p.width * pitch;
}

template <class T>
T* output_image(const Problem& p, Span span, int64_t pitch, T* images) {
  return images + span.image * p.out_height * p.out_width * pitch;
}

// Calls visit(taps, lookahead, first pixel) for each chunk of the output pixels [begin, end).
template <Needs kNeeds, class Path, class Real, class Visit>
void for_each_chunk(const Locator<Real>& locator, NextImage next, int64_t begin, int64_t end,
                    Visit visit) {
  const NextImage while_locating = Path::kFetchesNextImage ? NextImage() : next;
  locator.template for_each_chunk<kNeeds>(
      begin, end, while_locating, [&](const auto& taps, int64_t at) {
        visit(taps, Lookahead{next.from(at), next.active() ? 0 : locator.lead(at)}, at);
      });
}

template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void sample(Path path, const Problem& p, Span span, const void* images, void* outputs) {
  const int64_t pitch = p.channels * p.element_bytes() / sizeof(Stored);
  const Stored* image = input_image(p, span, pitch, static_cast<const Stored*>(images));
  Stored* out = output_image(p, span, pitch, static_cast<Stored*>(outputs));
  const Locator<Real> locator(p, span.image, Path::kOutsideOffset);
  const NextImage next(p, span.image, pitch, image);
  for_each_chunk<Path::kNeeds, Path>(
      locator, next, span.begin, span.end, [&](const auto& taps, Lookahead ahead, int64_t at) {
        path.sample(taps, ahead, image, out + at * pitch, (span.end - at) * pitch);
      });
}

template <class Real>
bool touches(const Taps<Real>& taps, Band band, int32_t width) {
  int found = 0;
  for (int i = 0; i < taps.count; ++i) {
    found += band.holds(taps.offset[i]) + band.holds(taps.offset[i] + uint32_t(width));
  }
  return found;
}

// Every band visits all samples in one order, so each sum is the same however rows are shared out.
template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void images_grad(Path path, const Problem& p, Span rows, const void* grads, void* images) {
  const Stored* grad = output_image(p, rows, p.channels, static_cast<const Stored*>(grads));
  Real* image = input_image(p, rows, p.channels, static_cast<Real*>(images));
  const Band band{uint32_t(rows.begin * p.width), uint32_t((rows.end - rows.begin) * p.width)};
  std::memset(image + band.first * p.channels, 0, band.count * p.channels * sizeof(Real));
  const Locator<Real> locator(p, rows.image, kNowhere);
  const NextImage next(p, rows.image, p.channels, image);
  const int64_t end = p.out_height * p.out_width;
  for_each_chunk<Path::kNeeds, Path>(
      locator, next, 0, end, [&](const auto& taps, Lookahead ahead, int64_t at) {
        if (!touches(taps, band, int32_t(p.width))) return;
        path.scatter(taps, ahead, grad + at * p.channels, (end - at) * p.channels, band, image);
      });
}

template <class Path, class Stored = typename Path::Stored, class Real = typename Path::Real>
void coordinates_grad(Path path, const Problem& p, Span span, const void* grads, const void* images,
                      void* out) {
  const Stored* image = input_image(p, span, p.channels, static_cast<const Stored*>(images));
  const Stored* grad = output_image(p, span, p.channels, static_cast<const Stored*>(grads));
  const Locator<Real> locator(p, span.image, Path::kOutsideOffset);
  Chain<Real> chain(locator);
  Dots<Real> dots;
  const NextImage next(p, span.image, p.channels, image);
  for_each_chunk<Needs::kSlopes, Path>(
      locator, next, span.begin, span.end, [&](const auto& taps, Lookahead ahead, int64_t at) {
        path.dot(taps, ahead, image, grad + at * p.channels, (span.end - at) * p.channels, dots);
        if (p.map == Map::kAffine) return chain.template add_to_theta<false>(taps, dots);
        if (p.map == Map::kProjective) return chain.template add_to_theta<true>(taps, dots);
        chain.write_grid(taps, dots, output_image(p, span, 2, static_cast<Real*>(out)) + 2 * at);
      });
  chain.write_theta(p.theta_size(), static_cast<double*>(out));
}

}  // namespace

const Kernels TF1TRAIN_KERNELS = {
    [](const Problem& p, Span span, const void* images, void* out) {
      const auto run = [&](auto path) { sample(path, p, span, images, out); };
      p.nearest() ? with_copy_among<1, 2, 3, 4, 8, 12, 16>(p, run) : with_bilinear(p, run);
    },
    [](const Problem& p, Span rows, const void* grad, void* out) {
      const auto run = [&](auto path) { images_grad(path, p, rows, grad, out); };
      p.nearest() ? with_sum(p, run) : with_bilinear(p, run);
    },
    [](const Problem& p, Span span, const void* grad, const void* images, void* out) {
      with_bilinear(p, [&](auto path) { coordinates_grad(path, p, span, grad, images, out); });
    },
};

}  // namespace tf1train::cpu
