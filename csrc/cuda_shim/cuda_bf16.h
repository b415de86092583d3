#pragma once

#include "cuda_fp16.h"

using __nv_bfloat16 = ShimHalf<tf1train::cpu::Bfloat16>;
