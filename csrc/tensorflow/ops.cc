// All ops are one unit, because TensorFlow's headers take most of the build time.
#include "tensorflow/batch_norm_ops.h"
#include "tensorflow/gate_ops.h"
#include "tensorflow/layout_ops.h"
#include "tensorflow/pool_ops.h"
#include "tensorflow/resize_ops.h"
#include "tensorflow/sampler_ops.h"
#include "tensorflow/steps/session_executor.h"
#include "tensorflow/window_ops.h"
