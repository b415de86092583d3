#pragma once

#include "tf1train_op/forced.h"
#include "tf1train_op/installed/tensorflow/core/framework/op_kernel.h"

// It used to bring these along.
#include "tensorflow/core/lib/core/errors.h"
#include "tensorflow/core/lib/core/stringpiece.h"
#include "tensorflow/core/lib/core/threadpool.h"
#include "tensorflow/core/lib/strings/strcat.h"

#if TF1TRAIN_HAS_CUDA
#include "tf1train_op/ordered_kernel.h"
#endif
