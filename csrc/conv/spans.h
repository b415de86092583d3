// Cuts one side of a convolution, along one axis, into spans of positions that meet the same taps.
#pragma once

#include <vector>

#include "conv/tiling.h"
#include "conv/window_kernels.h"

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
      : is_backward(is_backward),
        window(axis.window),
        size(is_backward ? axis.input : axis.output),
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

  bool is_backward;
  int64_t window, size, other_size;
  int64_t step, other_step;  // From one position of a span to the next.
  std::vector<Span> all;
};

// Cuts rows of one side into runs of windows, which read the other side. `Weight` may be const.
template <class Weight>
class RowRuns {
 public:
  // A row of `from` is a pixel, and a row of `weights` a tap.
  RowRuns(const Axis& rows, const Spans& columns, Rows<const float> from, Rows<Weight> weights)
      : rows_(rows), columns_(columns), from_(from), weights_(weights) {}

  // Calls visit(run, the weights of its taps, its first pixel on its own side).
  template <class Visit>
  void each(Range rows, Visit visit) {
    const int64_t height = columns_.is_backward ? rows_.input : rows_.output;
    const int64_t other_height = columns_.is_backward ? rows_.output : rows_.input;
    std::vector<Meeting> downs;
    std::vector<const float*> pixels(rows_.window * columns_.window);
    std::vector<Weight*> taps(pixels.size());
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      list_meetings(rows_, columns_.is_backward, row % height, downs);
      const int64_t first_row = row / height * other_height;
      for (const Spans::Span& span : columns_.all) {
        int64_t count = 0;
        for (const Meeting& down : downs) {
          const float* line =
              from_.base + (first_row + down.other) * columns_.other_size * from_.stride;
          Weight* weights = weights_.base + down.tap * columns_.window * weights_.stride;
          for (const Meeting& across : span.meetings) {
            pixels[count] = line + across.other * from_.stride;
            taps[count++] = weights + across.tap * weights_.stride;
          }
        }
        visit(sliding::Run{pixels.data(), count, from_.stride, span.count,
                           columns_.other_step * from_.stride},
              taps.data(), row * columns_.size + span.first);
      }
    }
  }

 private:
  const Axis& rows_;
  const Spans& columns_;
  Rows<const float> from_;
  Rows<Weight> weights_;
};

}  // namespace tf1train::conv
