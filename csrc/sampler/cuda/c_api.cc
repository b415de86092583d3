// The CUDA sampler under C names, for benchmarks/sampler_gpu.py to call through ctypes.
#include "sampler/cuda/sampler.h"

using tf1train::Problem;
namespace sampler = tf1train::cuda;

extern "C" {

const char* sample(void* stream, const Problem* p, const void* images, void* out) {
  return sampler::sample(stream, *p, images, out);
}

const char* images_grad(void* stream, const Problem* p, const void* grad, void* out) {
  return sampler::images_grad(stream, *p, grad, out);
}

const char* coordinates_grad(void* stream, const Problem* p, const void* grad, const void* images,
                             void* workspace, void* out) {
  return sampler::coordinates_grad(stream, *p, grad, images, workspace, out);
}

size_t workspace_bytes(const Problem* p) { return sampler::workspace_bytes(*p); }
}
