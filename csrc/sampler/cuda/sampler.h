// The sampler on a CUDA device. Callers need no CUDA header.
#pragma once

#include <cstddef>

#include "sampler/problem.h"

namespace tf1train::cuda {

// Pointers are to device memory, `stream` is a cudaStream_t, and the problem has no size_error.
// Each call queues work that writes all of `out`, and returns CUDA's error message or null.
const char* sample(void* stream, const Problem&, const void* images, void* out);
// Sums with atomic additions, so the last bits vary from run to run.
const char* images_grad(void* stream, const Problem&, const void* grad, void* out);
// Sums in a fixed order, with workspace_bytes of `workspace`.
const char* coordinates_grad(void* stream, const Problem&, const void* grad, const void* images,
                             void* workspace, void* out);
size_t workspace_bytes(const Problem&);

}  // namespace tf1train::cuda
