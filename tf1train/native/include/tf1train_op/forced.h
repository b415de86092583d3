// Comes before every source. It includes nothing of TensorFlow's or Eigen's, since a source may
// define EIGEN_USE_GPU first: the headers under tensorflow/ restore the rest, when it asks for
// them.
#pragma once

// gcc may get C files in the same command.
#ifdef __cplusplus

// TensorFlow's headers lay some classes out otherwise without it.
#ifndef NDEBUG
#define NDEBUG
#endif

// Old scripts choose the old std::string, often after TensorFlow's flags. That can be taken back
// until the standard library has read it.
#ifndef _GLIBCXX_CXX_CONFIG_H
#undef _GLIBCXX_USE_CXX11_ABI
#define _GLIBCXX_USE_CXX11_ABI 1
#endif

// TensorFlow 1's headers and older compilers brought these along.
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <numeric>
#include <unordered_map>
#include <vector>

// Not GOOGLE_CUDA, which many scripts give only to nvcc, though their C++ registers the GPU kernel.
#if __has_include("cuda/include/cuda_runtime.h")
#define TF1TRAIN_HAS_CUDA 1
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#else
#include "cuda/include/cuda_runtime.h"
#endif

#if __has_include("tf1train_op/tensorflows_cuda.h")
#include "tf1train_op/device_properties.h"
#endif

#if CUDART_VERSION >= 13000
inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
#endif
#endif

// From Volta on, a warp's functions take a mask. Templates, so that any that CUDA still has win.
#ifdef __CUDACC__
#define TF1TRAIN_WITH_MASK(name)                      \
  template <class... Arguments>                       \
  __device__ auto name(Arguments... arguments) {      \
    return name##_sync(__activemask(), arguments...); \
  }
TF1TRAIN_WITH_MASK(__shfl)
TF1TRAIN_WITH_MASK(__shfl_up)
TF1TRAIN_WITH_MASK(__shfl_down)
TF1TRAIN_WITH_MASK(__shfl_xor)
#undef TF1TRAIN_WITH_MASK

// CUDA still declares these, and its assembler then refuses them. The macros only rename, since
// libraries use the same names for their own types.
__device__ inline unsigned tf1train_ballot(int vote) { return __ballot_sync(__activemask(), vote); }
__device__ inline int tf1train_any(int vote) { return __any_sync(__activemask(), vote); }
__device__ inline int tf1train_all(int vote) { return __all_sync(__activemask(), vote); }
#define __ballot tf1train_ballot
#define __any tf1train_any
#define __all tf1train_all
#endif

#endif  // __cplusplus
