// Writes an A100's cudaDeviceProp, as the CUDA headers on the include path lay it out.
#include <cstdio>

#include "driver_types.h"

int main() {
  cudaDeviceProp p{};
  p.major = 8, p.warpSize = 32, p.maxThreadsPerBlock = 1024, p.clockRate = 1410000;
  p.multiProcessorCount = 108, p.maxThreadsPerMultiProcessor = 2048;
  p.deviceOverlap = p.concurrentKernels = p.ECCEnabled = p.unifiedAddressing = 1;
  p.pciBusID = 7, p.asyncEngineCount = 3, p.memoryClockRate = 1215000, p.memoryBusWidth = 5120;
  p.l2CacheSize = 40 << 20, p.persistingL2CacheMaxSize = 30 << 20;
  fwrite(&p, sizeof p, 1, stdout);
}
