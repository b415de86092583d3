// Reuses the memory of small tensors. They are aligned, which takes malloc's slow and locked path.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <utility>

#include "tensorflow/core/common_runtime/device.h"
#include "tensorflow/core/framework/allocator.h"

namespace tf1train::steps {

namespace tf = tensorflow;

class RecyclingAllocator : public tf::Allocator {
 public:
  // Tensors outlive their sessions, so it is never destroyed.
  static RecyclingAllocator* instance() {
    static auto* const only = new RecyclingAllocator;
    return only;
  }

  std::string Name() override { return source_->Name(); }

  tf::AllocatorMemoryType GetMemoryType() const override { return source_->GetMemoryType(); }

  void* AllocateRaw(size_t alignment, size_t bytes) override {
    Header header{nullptr, std::max(alignment, kLine), 0, kUnsorted};
    if (bytes <= kLargest && alignment <= kLine) {
      // There are eight sizes to each doubling.
      const size_t last_line = (std::max<size_t>(bytes, 1) - 1) / kLine;
      const int shift = 60 - __builtin_clzll(last_line | 8);
      header.bin = 8 * shift + (last_line >> shift);
      header.bytes = bytes = (((last_line >> shift) + 1) << shift) * kLine;
      if (Header* kept = take(header.bin)) return kept + 1;
    }
    if (bytes > SIZE_MAX - header.offset) return nullptr;
    auto* block = static_cast<char*>(source_->AllocateRaw(header.offset, header.offset + bytes));
    if (!block) return nullptr;
    return new (block + header.offset - sizeof(Header)) Header(header) + 1;
  }

  void DeallocateRaw(void* memory) override {
    if (!memory) return;
    Header* header = static_cast<Header*>(memory) - 1;
    if (header->bin == kUnsorted || !keep(header)) release(header);
  }

 private:
  static constexpr size_t kLine = 64, kLargest = 128 << 10, kMostOnAShelf = 16 << 20;
  static constexpr int kUnsorted = -1, kBins = 72, kShelves = 4;

  // It lies just before the tensor's memory.
  struct Header {
    Header* next;
    size_t offset, bytes;
    int bin;
  };

  // Cores mostly have one each, so a block comes back to the core that has it in its cache. A
  // thread that finds its shelf in use does without, and so none ever waits, not even after a fork.
  struct alignas(kLine) Shelf {
    std::atomic<bool> is_in_use{false};
    size_t bytes = 0;
    std::array<Header*, kBins> bins{};
  };

  Shelf* claim_shelf() {
    Shelf& shelf = shelves_[unsigned(sched_getcpu()) % kShelves];
    return shelf.is_in_use.exchange(true, std::memory_order_acquire) ? nullptr : &shelf;
  }

  Header* take(int bin) {
    Shelf* shelf = claim_shelf();
    if (!shelf) return nullptr;
    Header* header = shelf->bins[bin];
    if (header) {
      shelf->bins[bin] = header->next;
      shelf->bytes -= kLine + header->bytes;
    }
    shelf->is_in_use.store(false, std::memory_order_release);
    return header;
  }

  bool keep(Header* header) {
    Shelf* shelf = claim_shelf();
    if (!shelf) return false;
    // Otherwise sizes that are no longer asked for would fill it for good.
    if (shelf->bytes > kMostOnAShelf) empty(*shelf);
    header->next = std::exchange(shelf->bins[header->bin], header);
    shelf->bytes += kLine + header->bytes;
    shelf->is_in_use.store(false, std::memory_order_release);
    return true;
  }

  void empty(Shelf& shelf) {
    for (Header*& first : shelf.bins) {
      while (first) release(std::exchange(first, first->next));
    }
    shelf.bytes = 0;
  }

  void release(Header* header) {
    source_->DeallocateRaw(reinterpret_cast<char*>(header + 1) - header->offset);
  }

  tf::Allocator* const source_ = tf::cpu_allocator();
  std::array<Shelf, kShelves> shelves_;
};

// A session's CPU, with that allocator.
class RecyclingDevice : public tf::Device {
 public:
  explicit RecyclingDevice(tf::Device& real) : Device(real.env(), real.attributes()), real_(real) {}

  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    // Only memory for a GPU's copies, or on a chosen NUMA node, has another allocator.
    tf::Allocator* real = real_.GetAllocator(attributes);
    return real == usual_ ? RecyclingAllocator::instance() : real;
  }

  const DeviceBase* UnderlyingDevice() const override { return real_.UnderlyingDevice(); }
  DeviceBase* UnderlyingDevice() override { return real_.UnderlyingDevice(); }
  const Eigen::ThreadPoolDevice* eigen_cpu_device() override { return real_.eigen_cpu_device(); }
  bool has_eigen_cpu_device() const override { return real_.has_eigen_cpu_device(); }
  tf::ResourceMgr* resource_manager() override { return real_.resource_manager(); }
  absl::Status Sync() override { return real_.Sync(); }

  const CpuWorkerThreads* tensorflow_cpu_worker_threads() const override {
    return real_.tensorflow_cpu_worker_threads();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto,
                                   const tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    return real_.MakeTensorFromProto(proto, attributes, tensor);
  }

 private:
  tf::Device& real_;
  const tf::Allocator* const usual_ = tf::cpu_allocator();
};

}  // namespace tf1train::steps
