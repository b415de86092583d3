// Cuts one side of a convolution, along one axis, into spans of positions that meet the same taps.
#pragma once

#include <vector>

#include "conv/tiling.h"

namespace tf1train::conv {

// A tap, and the position on the other side that it joins to a given one.
struct Meeting {
  int64_t tap, other;
};

// Forward, the given position is an output. Backward, it is an input.
inline void list_meetings(const Axis& axis, bool is_backward, int64_t at,
                          std::vector<Meeting>& meetings) {
  meetings.clear();
  for (int64_t tap = 0; tap < axis.window; ++tap) {
    if (!is_backward) {
      if (axis.holds(axis.source(at, tap))) meetings.push_back({tap, axis.source(at, tap)});
      continue;
    }
    const int64_t distance = at - axis.source(0, tap), output = distance / axis.stride;
    if (distance >= 0 && distance % axis.stride == 0 && output < axis.output) {
      meetings.push_back({tap, output});
    }
  }
}

struct Spans {
  struct Span {
    int64_t first, count;
    std::vector<Meeting> meetings;  // Of the first position.
  };

  Spans(const Axis& axis, bool is_backward)
      : size(is_backward ? axis.input : axis.output),
        other_size(is_backward ? axis.output : axis.input),
        step(is_backward ? axis.stride : 1),
        other_step(is_backward ? 1 : axis.stride) {
    const auto same_tap = [](const Meeting& a, const Meeting& b) { return a.tap == b.tap; };
    std::vector<Meeting> met;
    for (int64_t phase = 0; phase < std::min(step, size); ++phase) {
      for (int64_t at = phase; at < size; at += step) {
        list_meetings(axis, is_backward, at, met);
        if (at > phase && std::equal(met.begin(), met.end(), all.back().meetings.begin(),
                                     all.back().meetings.end(), same_tap)) {
          ++all.back().count;
        } else {
          all.push_back({at, 1, met});
        }
      }
    }
  }

  int64_t size, other_size;
  int64_t step, other_step;  // From one position of a span to the next.
  std::vector<Span> all;
};

}  // namespace tf1train::conv
