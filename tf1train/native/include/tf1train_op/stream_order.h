// Old ops launch on CUDA's default stream, which TensorFlow's streams no longer wait for.
#pragma once

// It needs cuda_runtime.h, which forced.h has found.
namespace tf1train {

// Makes what `later` is given from now on wait for what `earlier` has been given. The host does not
// wait, and CUDA keeps a destroyed event until it has happened.
inline cudaError_t order_streams(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event;
  cudaError_t error = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  if (error != cudaSuccess) return error;
  error = cudaEventRecord(event, earlier);
  if (error == cudaSuccess) error = cudaStreamWaitEvent(later, event, 0);
  cudaEventDestroy(event);
  return error;
}

// Puts what `compute` launches on the default stream between the past and future work of `stream`.
template <class Compute>
cudaError_t in_order_with(cudaStream_t stream, Compute compute) {
  const cudaError_t error = order_streams(stream, cudaStreamLegacy);
  if (error != cudaSuccess) return error;
  compute();
  return order_streams(cudaStreamLegacy, stream);
}

}  // namespace tf1train
