// An LSTM over a whole sequence. The arrays have the names and the layouts of BlockLSTM's.
#pragma once

#include "common/executor.h"

namespace tf1train::conv {

struct Lstm {
  int64_t steps, batch, inputs, units;
  bool forget_gate_is_second;  // Among the weights' columns. Otherwise the candidate is.
  const float *x, *cs_prev, *h_prev, *w;
  const float *wci, *wcf, *wco;  // All null, or none.
  // Written by the way forward, and read by the way back.
  float *i, *cs, *f, *o, *ci, *co, *h;
};

// A clip that is not positive is none.
void lstm(const cpu::Executor&, const Lstm&, const float* bias, float forget_bias, float clip);

// Each is the gradient of the array of that name. All but `cs`, `h` and `x` must start as zeros.
struct LstmGrad {
  const float *cs, *h;
  float *x, *cs_prev, *h_prev, *w, *wci, *wcf, *wco, *bias;
};

void lstm_grad(const cpu::Executor&, const Lstm&, const LstmGrad&);

}  // namespace tf1train::conv
