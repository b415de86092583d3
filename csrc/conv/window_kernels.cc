#include "conv/window_kernels.h"

#include "conv/micro/depthwise.h"
#include "conv/micro/mixing.h"
#include "conv/micro/pooling.h"
#include "conv/micro/sparse.h"
#include "conv/micro/transposing.h"

namespace tf1train::conv::sliding {

const Kernels TF1TRAIN_KERNELS = {
    largest,
    to_largest,
    to_ties,  //
    weigh,
    weights_grad,
    dot,  //
    is_finite,
    nonzeros,
    add_sparse_product,
    transpose_matrix,  //
    mix,
    interpolate,
};

}  // namespace tf1train::conv::sliding
