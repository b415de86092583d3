// How each of TensorFlow's ops for a dense update lays out its inputs.
#pragma once

#include <string_view>

#include "updates/updates.h"

namespace tf1train::updates {

// The variables come first. The settings follow, with the gradient among them.
struct Layout {
  std::string_view op;
  Rule rule;
  int variables, settings, grad;
};

inline constexpr Layout kLayouts[] = {
    {"ApplyGradientDescent", Rule::kGradientDescent, 1, 1, 2},
    {"ApplyMomentum", Rule::kMomentum, 2, 2, 3},
    {"ApplyKerasMomentum", Rule::kKerasMomentum, 2, 2, 3},
    {"ApplyAdagrad", Rule::kAdagrad, 2, 1, 3},
    {"ApplyAdagradV2", Rule::kAdagradV2, 2, 2, 4},
    {"ApplyAdadelta", Rule::kAdadelta, 3, 3, 6},
    {"ApplyRMSProp", Rule::kRmsProp, 3, 4, 7},
    {"ApplyCenteredRMSProp", Rule::kCenteredRmsProp, 4, 4, 8},
    {"ApplyAdam", Rule::kAdam, 3, 6, 9},
};

// Of an op for either kind of variable, or null.
inline const Layout* layout_of(std::string_view op) {
  constexpr std::string_view kResource = "Resource";
  if (op.substr(0, kResource.size()) == kResource) op.remove_prefix(kResource.size());
  for (const Layout& layout : kLayouts) {
    if (layout.op == op) return &layout;
  }
  return nullptr;
}

}  // namespace tf1train::updates
