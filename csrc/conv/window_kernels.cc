#include "conv/window_kernels.h"

#include "conv/micro/depthwise.h"
#include "conv/micro/mixing.h"
#include "conv/micro/pooling.h"

namespace tf1train::conv::sliding {

const Kernels TF1TRAIN_KERNELS = {
    largest, to_largest,   to_ties,  //
    weigh,   weights_grad,           //
    mix,     interpolate,
};

}  // namespace tf1train::conv::sliding
