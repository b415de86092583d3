// Prints what an old op reads from TensorFlow's cudaDeviceProp, and from one that it asks CUDA for.
#include <cuda_runtime.h>

// These stand for the toolkit's runtime, so they have its layout.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int device) {
  *p = {};
  p->name[0] = 'H', p->multiProcessorCount = 132 + device, p->maxGridSize[2] = 65535;
#if CUDART_VERSION < 13000
  p->clockRate = 1980000;
#endif
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrClockRate ? 1980000 : 0;
  return cudaSuccess;
}

#include "tf1train_op/forced.h"

int main() {
  struct cudaDeviceProp p;
  const size_t size = fread(&p, 1, sizeof p, stdin);
  printf("%d %d %d %d\n", size == sizeof p && getchar() == EOF, p.multiProcessorCount,
         p.maxThreadsPerMultiProcessor, p.clockRate);
  ::cudaGetDeviceProperties(&p, 0);
  printf("%s %d %d %d\n", p.name, p.multiProcessorCount, p.maxGridSize[2], p.clockRate);
}
