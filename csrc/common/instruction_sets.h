// Run-time dispatch. Kernels are compiled once for each set, with TF1TRAIN_KERNELS as their name.
#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

namespace tf1train::cpu {

enum class InstructionSet { kGeneric, kAvx2, kAvx512 };

inline const char* name_of(InstructionSet set) {
  constexpr const char* kNames[] = {"generic", "avx2", "avx512"};
  return kNames[int(set)];
}

// Those that this processor runs, fastest first.
inline const std::vector<InstructionSet>& instruction_sets() {
  static const auto* const sets = [] {
    auto* found = new std::vector<InstructionSet>;
#ifdef __x86_64__
    __builtin_cpu_init();
    // Every processor with AVX2 and FMA has F16C too.
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      found->push_back(InstructionSet::kAvx512);
    }
    if (avx2) found->push_back(InstructionSet::kAvx2);
#endif
    found->push_back(InstructionSet::kGeneric);
    return found;
  }();
  return *sets;
}

// The set of this name, if the processor runs it. No name stands for the fastest.
inline std::optional<InstructionSet> find_instruction_set(std::string_view name) {
  for (const InstructionSet set : instruction_sets()) {
    if (name.empty() || name == name_of(set)) return set;
  }
  return std::nullopt;
}

// The one that TF1TRAIN_KERNELS names, or else the fastest.
inline InstructionSet preferred_instruction_set() {
  const char* name = std::getenv("TF1TRAIN_KERNELS");
  return find_instruction_set(name ? name : "").value_or(instruction_sets().front());
}

}  // namespace tf1train::cpu
