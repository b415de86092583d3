// What an LSTM does to each unit between its products.
#pragma once

#include "common/elementary.h"
#include "conv/micro/floats.h"

namespace tf1train::conv {
namespace {

void lstm_row(const LstmRow& r, int64_t units, float forget_bias, float clip, float* h) {
  using namespace cpu::elementary;
  for_each_vector(units, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    const auto gate = [&](Floats sum, const float* peephole, Floats memory) TF1TRAIN_INLINED {
      return sigmoid(peephole ? sum + memory * lanes.load(peephole + at) : sum);
    };
    const Floats cs_prev = lanes.load(r.cs_prev + at);
    const Floats i = gate(lanes.load(r.input_gate + at), r.wci, cs_prev);
    const Floats f = gate(lanes.load(r.forget_gate + at) + forget_bias, r.wcf, cs_prev);
    const Floats ci = tanh(lanes.load(r.candidate + at));
    Floats cs = i * ci + f * cs_prev;
    if (clip > 0) cs = at_least(at_most(cs, clip), -clip);
    const Floats co = tanh(cs), o = gate(lanes.load(r.output_gate + at), r.wco, cs);
    lanes.store(r.i + at, i), lanes.store(r.ci + at, ci), lanes.store(r.f + at, f);
    lanes.store(r.o + at, o), lanes.store(r.cs + at, cs), lanes.store(r.co + at, co);
    lanes.store(h + at, o * co);
  });
}

// As in TensorFlow, the gradient takes no notice of the clip.
void lstm_row_grad(const LstmRow& r, const LstmRowGrad& grad, int64_t units) {
  for_each_vector(units, [&](int64_t at, auto lanes) TF1TRAIN_INLINED {
    const auto of = [&](const float* array) TF1TRAIN_INLINED { return lanes.load(array + at); };
    const Floats i = of(r.i), ci = of(r.ci), f = of(r.f), o = of(r.o), co = of(r.co);
    const Floats cs_prev = of(r.cs_prev), to_h = of(grad.h) + of(grad.h_prev);
    const Floats to_output = to_h * co * (o * (1 - o));
    Floats to_cs = of(grad.cs) + of(grad.cs_prev) + to_h * o * (1 - co * co);
    if (r.wco) to_cs += to_output * of(r.wco);
    const Floats to_input = to_cs * ci * (i * (1 - i)), to_forget = to_cs * cs_prev * (f * (1 - f));
    Floats to_cs_prev = to_cs * f;
    if (r.wco) {
      to_cs_prev += to_input * of(r.wci) + to_forget * of(r.wcf);
      lanes.store(grad.wci + at, of(grad.wci) + to_input * cs_prev);
      lanes.store(grad.wcf + at, of(grad.wcf) + to_forget * cs_prev);
      lanes.store(grad.wco + at, of(grad.wco) + to_output * of(r.cs));
    }
    lanes.store(r.input_gate + at, to_input), lanes.store(r.forget_gate + at, to_forget);
    lanes.store(r.candidate + at, to_cs * i * (1 - ci * ci));
    lanes.store(r.output_gate + at, to_output), lanes.store(grad.cs_prev + at, to_cs_prev);
  });
}

}  // namespace
}  // namespace tf1train::conv
