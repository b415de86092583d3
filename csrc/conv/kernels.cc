#include "conv/kernels.h"

#include "conv/micro/dots.h"
#include "conv/micro/lstm.h"
#include "conv/micro/normalization.h"
#include "conv/micro/products.h"
#include "conv/micro/surveys.h"
#include "conv/micro/transforms.h"

namespace tf1train::conv {

const Kernels TF1TRAIN_KERNELS = {
    kStrip,     multiply,       multiply_rows,  //
    pack,       pack_transposed, add,           //
    lstm_row,   lstm_row_grad,                  //
    from_patch, from_tile_grad, from_filter,   to_tile,         to_filter_grad,
    summarize,  mark_nonzero,   meet,          weigh,           //
    moments,    normalize,      sum_gradients, normalize_grad,  //
};

}  // namespace tf1train::conv
