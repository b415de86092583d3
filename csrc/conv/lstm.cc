#include "conv/lstm.h"

#include "conv/matmul.h"
#include "conv/tiling.h"

namespace tf1train::conv {
namespace {

// Only the products with the state go step by step. The others take a run of steps at once.
class Runs {
 public:
  explicit Runs(const Lstm& l)
      : blocks(Blocks::of_at_most(kRows / l.batch, {0, l.steps})),
        width(4 * l.units),
        l_(l),
        gates_(buffer_.reserve(std::min(std::max(kRows, l.batch), l.steps * l.batch) * width)) {}

  float* gates(Range run, int64_t step) const {
    return gates_ + (step - run.begin) * l_.batch * width;
  }

  const float* before(int64_t step, const float* start, const float* states) const {
    return step ? states + (step - 1) * l_.batch * l_.units : start;
  }

  LstmRow row(Range run, int64_t step, int64_t member) const {
    const Lstm& l = l_;
    float* first = gates(run, step) + member * width;
    float *candidate = first + l.units, *forget = first + 2 * l.units;
    if (l.forget_gate_is_second) std::swap(candidate, forget);
    const int64_t at = (step * l.batch + member) * l.units;
    const float* cs_prev = before(step, l.cs_prev, l.cs) + member * l.units;
    return {first,    candidate, forget,    first + 3 * l.units, l.i + at, l.ci + at,
            l.f + at, l.o + at,  l.cs + at, l.co + at,           cs_prev,  l.wci,
            l.wcf,    l.wco};
  }

  const Blocks blocks;
  const int64_t width;

 private:
  static constexpr int64_t kRows = 384;
  const Lstm& l_;
  Buffer buffer_;
  float* gates_;
};

}  // namespace

void lstm(const Executor& executor, const Lstm& l, const float* bias, float forget_bias,
          float clip) {
  if (l.batch == 0) return;
  const Kernels& kernels = kernels_of(executor);
  const Runs runs(l);
  const int64_t width = runs.width;
  const Operand of_inputs = Operand::stored(l.w, width), of_state = of_inputs.from(l.inputs, 0);
  runs.blocks.each([&](Range run) {
    const Operand x = Operand::stored(l.x, l.inputs).from(run.begin * l.batch, 0);
    multiply_matrices(executor, {run.size() * l.batch, l.inputs, width, x, of_inputs,
                                 runs.gates(run, run.begin), width, bias});
    for (int64_t step = run.begin; step < run.end; ++step) {
      const Operand h = Operand::stored(runs.before(step, l.h_prev, l.h), l.units);
      float* gates = runs.gates(run, step);
      multiply_matrices(executor,
                        {l.batch, l.units, width, h, of_state, gates, width, gates, width});
      executor.for_each(l.batch, threads_for_elements(4 * l.batch * width), [&](int64_t member) {
        kernels.lstm_row(runs.row(run, step, member), l.units, forget_bias, clip,
                         l.h + (step * l.batch + member) * l.units);
      });
    }
  });
}

void lstm_grad(const Executor& executor, const Lstm& l, const LstmGrad& grad) {
  if (l.batch == 0) return;
  const Kernels& kernels = kernels_of(executor);
  const Runs runs(l);
  const int64_t width = runs.width;
  const Operand to_inputs = Operand::stored(l.w, width, true),
                to_state = to_inputs.from(0, l.inputs);
  for (int64_t i = runs.blocks.count() - 1; i >= 0; --i) {
    const Range run = runs.blocks[i];
    const auto gates = [&](int64_t step) { return Operand::stored(runs.gates(run, step), width); };
    for (int64_t step = run.end - 1; step >= run.begin; --step) {
      for (int64_t member = 0; member < l.batch; ++member) {
        const int64_t state = member * l.units, at = step * l.batch * l.units + state;
        const LstmRow row = runs.row(run, step, member);
        kernels.lstm_row_grad(row,
                              {grad.cs + at, grad.h + at, grad.h_prev + state, grad.cs_prev + state,
                               grad.wci, grad.wcf, grad.wco},
                              l.units);
        kernels.add(row.input_gate, width, grad.bias);
      }
      multiply_matrices(executor,
                        {l.batch, width, l.units, gates(step), to_state, grad.h_prev, l.units});
    }
    const int64_t first = run.begin * l.batch;
    multiply_matrices(executor, {run.size() * l.batch, width, l.inputs, gates(run.begin), to_inputs,
                                 grad.x + first * l.inputs, l.inputs});
    const auto add_to_weights = [&](Range steps, const float* from, int64_t size, float* to) {
      if (steps.size() == 0) return;
      multiply_matrices(executor,
                        {size, steps.size() * l.batch, width, Operand::stored(from, size, true),
                         gates(steps.begin), to, width, to, width});
    };
    add_to_weights(run, l.x + first * l.inputs, l.inputs, grad.w);
    // The state before the first step lies apart from the others.
    const int64_t later = std::max<int64_t>(run.begin, 1);
    for (const Range steps : {Range{run.begin, later}, Range{later, run.end}}) {
      add_to_weights(steps, runs.before(steps.begin, l.h_prev, l.h), l.units,
                     grad.w + l.inputs * width);
    }
  }
}

}  // namespace tf1train::conv
