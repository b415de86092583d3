#include "conv/triage.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "conv/survey.h"

namespace tf1train::conv {
namespace {

// Winograd's rounding errors follow the energy of the whole patch, which is usually 4 times a
// window's. They reach 2e-5 of its root, so at this ratio 1e-4 of the root of the window's.
constexpr float kMostExcess = 32;
// Beyond these, squares may have been flushed to zero, or sums may overflow.
constexpr float kLeastEnergy = 1e-30f, kMostEnergy = 1e30f;

enum class Way : uint8_t { kWinograd, kDirect, kCopy };

struct Window {
  float energy;
  uint32_t hash;
  Way way;
};

// Unlike factors for rows and columns keep a window's hash apart from its transpose's.
PixelSummary join(const PixelSummary& a, const PixelSummary& b, const PixelSummary& third,
                  int64_t count, uint32_t factor) {
  const PixelSummary c = count == 3 ? third : PixelSummary{};
  return {a.energy + b.energy + c.energy, (a.hash * factor + b.hash) * factor + c.hash,
          a.bits | b.bits | c.bits};
}

template <class Visit>
void for_each_pixel(const Tiles& tiles, Place corner, Visit visit) {
  const int64_t first = (corner.image * tiles.height + corner.y) * tiles.width + corner.x;
  for (int64_t r = 0; r < std::min<int64_t>(kTile, tiles.height - corner.y); ++r) {
    for (int64_t s = 0; s < std::min<int64_t>(kTile, tiles.width - corner.x); ++s) {
      visit(r, s, first + r * tiles.width + s);
    }
  }
}

// Returns the energy of the tile's patch.
float summarize_windows(const Survey& survey, const Padded& from, const Tiles& tiles, Place corner,
                        Window* windows) {
  PixelSummary rows[kPatch][kTile];
  float patch = 0;
  for (int r = 0; r < kPatch; ++r) {
    const PixelSummary* row = &survey[survey.place(corner) + r * survey.width];
    for (int s = 0; s < kTile; ++s) {
      rows[r][s] = join(row[s], row[s + 1], row[s + 2], from.window_width, 0x85ebca6b);
    }
    patch += rows[r][0].energy + rows[r][3].energy;
    if (from.window_width < 3) patch += row[2].energy + row[5].energy;
  }
  for_each_pixel(tiles, corner, [&](int64_t r, int64_t s, int64_t pixel) {
    const PixelSummary own =
        join(rows[r][s], rows[r + 1][s], rows[r + 2][s], from.window_height, 0xc2b2ae35);
    const bool is_plain = own.energy > kLeastEnergy && own.energy < kMostEnergy;
    const Way way = is_plain && !is_coarse(own.bits) ? Way::kWinograd : Way::kDirect;
    windows[pixel] = {own.energy, own.hash, way};
  });
  return patch;
}

// The loudest pixels of a patch, as many as leave at most `allowed` energy.
uint64_t pixels_to_hide(const Survey& survey, Place corner, float allowed) {
  const PixelSummary* patch = &survey[survey.place(corner)];
  float energy[kPlanes], rest = 0;
  uint64_t hidden = 0;
  for (int r = 0, i = 0; r < kPatch; ++r) {
    for (int s = 0; s < kPatch; ++s, ++i) {
      const float own = patch[r * survey.width + s].energy;
      const bool stays = own <= allowed;  // A NaN does not.
      hidden |= uint64_t{!stays} << i;
      rest += energy[i] = stays ? own : 0;
    }
  }
  while (rest > allowed) {
    float* loudest = std::max_element(energy, energy + kPlanes);
    hidden |= uint64_t{1} << (loudest - energy);
    rest -= std::exchange(*loudest, 0.f);
  }
  return hidden;
}

void plan_tile(const Survey& survey, const Padded& from, const Tiles& tiles, int64_t tile,
               float patch_energy, const Window* windows, Triage& steps) {
  const Place corner = tiles.corner(tile);
  float faintest = INFINITY;
  for_each_pixel(tiles, corner, [&](int64_t, int64_t, int64_t pixel) {
    const Window& window = windows[pixel];
    if (window.way == Way::kWinograd) faintest = std::min(faintest, window.energy);
    if (window.way == Way::kDirect) steps.direct.push_back({pixel, 0777, true});
  });
  if (faintest == INFINITY) return;
  const float allowed = kMostExcess * faintest;
  const uint64_t hidden = patch_energy <= allowed ? 0 : pixels_to_hide(survey, corner, allowed);
  steps.tiles.push_back({tile, hidden});
  if (!hidden) return;
  for_each_pixel(tiles, corner, [&](int64_t r, int64_t s, int64_t pixel) {
    const int64_t width = from.window_width;
    uint16_t reads = 0;
    for (int64_t i = 0; i < from.window_height; ++i) {
      reads |= (hidden >> ((r + i) * kPatch + s) & ((1 << width) - 1)) << width * i;
    }
    if (reads && windows[pixel].way == Way::kWinograd)
      steps.direct.push_back({pixel, reads, false});
  });
}

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

bool have_equal_windows(const Tiles& tiles, const Padded& from, const float* zeros, int64_t one,
                        int64_t other) {
  const auto place = [&](int64_t i) {
    return Place{i / tiles.width / tiles.height, i / tiles.width % tiles.height, i % tiles.width};
  };
  const Place a = place(one), b = place(other);
  for (int64_t tap = 0; tap < 9; ++tap) {
    if (tap / 3 >= from.window_height || tap % 3 >= from.window_width) continue;
    const float* ours = from.pixel(a.image, a.y + tap / 3, a.x + tap % 3, zeros);
    const float* theirs = from.pixel(b.image, b.y + tap / 3, b.x + tap % 3, zeros);
    // Comparing bytes is quick, but tells -0 from 0.
    const int64_t count = from.images.channels;
    if (std::memcmp(ours, theirs, count * sizeof(float)) == 0) continue;
    if (!std::equal(ours, ours + count, theirs)) return false;
  }
  return true;
}

// Finds the repeated windows among `pixels`, which are in order and hold all that share a hash.
void find_copies(const Tiles& tiles, const Padded& from, const uint32_t* pixels, int64_t count,
                 Window* windows, std::vector<Triage::Copy>& copies) {
  const float* zeros = Scratch::of_this_thread().zero_pixel(from.images.channels);
  constexpr uint32_t kFree = UINT32_MAX;
  std::vector<uint32_t> table(4 * count, kFree);
  for (const uint32_t* pixel = pixels; pixel < pixels + count; ++pixel) {
    Window& window = windows[*pixel];
    const auto is_another = [&](uint32_t first) {
      return windows[first].hash != window.hash ||
             !have_equal_windows(tiles, from, zeros, first, *pixel);
    };
    uint64_t slot = uint64_t{window.hash * 0x9e3779b1u} * table.size() >> 32;
    while (table[slot] != kFree && is_another(table[slot])) slot = (slot + 1) % table.size();
    if (table[slot] == kFree) {
      table[slot] = *pixel;
    } else {
      windows[table[slot]].way = Way::kDirect, window.way = Way::kCopy;
      copies.push_back({table[slot], *pixel});
    }
  }
}

// Each thread takes the windows with some of the hashes.
std::vector<Triage::Copy> find_all_copies(const Executor& executor, const Tiles& tiles,
                                          const Padded& from, int64_t pixels, Window* windows) {
  const int64_t parts = std::clamp<int64_t>(pixels >> 12, 1, executor.threads);
  std::vector<std::vector<Triage::Copy>> found(parts);
  executor.for_each(parts, parts, [&](int64_t part) {
    const std::unique_ptr<uint32_t[]> own(new uint32_t[pixels]);
    int64_t count = 0;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      own[count] = pixel;
      // A window with a NaN equals no other, though many may share its hash.
      const Window& window = windows[pixel];
      count += !std::isnan(window.energy) & (int64_t{window.hash} * parts >> 32 == part);
    }
    find_copies(tiles, from, own.get(), count, windows, found[part]);
  });
  for (int64_t part = 1; part < parts; ++part) append(found[0], found[part]);
  return std::move(found[0]);
}

// What is known of the weights that read each channel, and of those that make each filter.
struct FilterSummary {
  std::vector<WeightSummary> channels, filters;
};

FilterSummary summarize_filter(const Executor& executor, const Convolution& c,
                               const float* filter) {
  FilterSummary summary{std::vector<WeightSummary>(c.channels),
                        std::vector<WeightSummary>(c.filters)};
  const Blocks blocks = Blocks::of_at_most(32, {0, c.channels});
  const int64_t stride = round_up(c.filters, kLine);
  std::vector<float> energy(blocks.count() * stride);
  std::vector<uint32_t> ones(energy.size()), zeros(energy.size());
  executor.for_each(blocks.count(), threads_for_elements(c.filter_size()), [&](int64_t i) {
    const WeightColumns columns{&energy[i * stride], &ones[i * stride], &zeros[i * stride]};
    for (int64_t channel = blocks[i].begin; channel < blocks[i].end; ++channel) {
      const Planes<const float> taps{filter + channel * c.filters, c.channels * c.filters};
      summary.channels[channel] = kernels_of(executor).weigh(taps, c.taps(), c.filters, columns);
    }
  });
  for (int64_t first = 0; first < blocks.count() * stride; first += stride) {
    for (int64_t k = 0; k < c.filters; ++k) {
      WeightSummary& sum = summary.filters[k];
      sum.energy += energy[first + k], sum.ones |= ones[first + k], sum.zeros |= zeros[first + k];
    }
  }
  return summary;
}

}  // namespace

std::optional<std::vector<float>> importance_of_channels(const Executor& executor,
                                                         const Convolution& c, const float* filter,
                                                         bool is_backward) {
  const FilterSummary summary = summarize_filter(executor, c, filter);
  // A large filter that was drawn uniformly has a zero or two by chance.
  constexpr int64_t kChanceBlanks = 8;
  int64_t blanks = 0;
  for (const WeightSummary& channel : summary.channels) blanks += channel.blanks;
  if (blanks > kChanceBlanks) return std::nullopt;
  for (const WeightSummary& made : is_backward ? summary.channels : summary.filters) {
    const bool has_both_signs = (made.ones & made.zeros) >> 31;
    if (!has_both_signs || is_coarse(made.ones) || !std::isfinite(made.energy)) return std::nullopt;
  }
  std::vector<float> importance;
  for (const WeightSummary& read : is_backward ? summary.filters : summary.channels) {
    importance.push_back(read.energy);
  }
  return importance;
}

Triage triage(const Executor& executor, const Tiles& tiles, const Padded& from,
              const float* importance) {
  const Survey survey(executor, tiles, from, importance, false);
  const int64_t pixels = tiles.batch * tiles.height * tiles.width;
  const std::unique_ptr<Window[]> windows(new Window[pixels]);
  std::vector<float> patch_energies(tiles.count);
  const Blocks blocks = Blocks::of_at_most(256, {0, tiles.count});
  executor.for_each(blocks.count(), blocks.count(), [&](int64_t task) {
    for (int64_t tile = blocks[task].begin; tile < blocks[task].end; ++tile) {
      patch_energies[tile] =
          summarize_windows(survey, from, tiles, tiles.corner(tile), windows.get());
    }
  });

  Triage steps;
  steps.copies = find_all_copies(executor, tiles, from, pixels, windows.get());
  std::vector<Triage> parts(blocks.count());
  executor.for_each(blocks.count(), blocks.count(), [&](int64_t task) {
    for (int64_t tile = blocks[task].begin; tile < blocks[task].end; ++tile) {
      plan_tile(survey, from, tiles, tile, patch_energies[tile], windows.get(), parts[task]);
    }
  });
  for (const Triage& part : parts) {
    append(steps.tiles, part.tiles);
    append(steps.direct, part.direct);
  }
  return steps;
}

}  // namespace tf1train::conv
