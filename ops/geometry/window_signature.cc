#include "weir/ops/geometry/window_signature.h"

#include <algorithm>
#include <ranges>

namespace weir {
namespace {

using enum Role;

constexpr std::string_view kDepthwise = "DepthwiseConv2dNative";

// Of the ops of a family that have one output, the last is linear and so serves as an adjoint.
// clang-format off
constexpr WindowSignature kSignatures[] = {
    {"Conv2D",                 "Conv2D", kResult, {kImage, kFilter}},
    {"Conv2DBackpropInput",    "Conv2D", kImage,  {kImageSizes, kFilter, kResult}},
    {"Conv2DBackpropFilter",   "Conv2D", kFilter, {kImage, kFilterSizes, kResult}},
    {"Conv3D",                 "Conv3D", kResult, {kImage, kFilter}},
    {"Conv3DBackpropInputV2",  "Conv3D", kImage,  {kImageSizes, kFilter, kResult}},
    {"Conv3DBackpropFilterV2", "Conv3D", kFilter, {kImage, kFilterSizes, kResult}},

    {"DepthwiseConv2dNative",               kDepthwise, kResult, {kImage, kFilter}},
    {"DepthwiseConv2dNativeBackpropInput",  kDepthwise, kImage,  {kImageSizes, kFilter, kResult}},
    {"DepthwiseConv2dNativeBackpropFilter", kDepthwise, kFilter, {kImage, kFilterSizes, kResult}},

    {"AvgPool",           "AvgPool",   kResult, {kImage}},
    {"AvgPoolGrad",       "AvgPool",   kImage,  {kImageSizes, kResult}},
    {"AvgPool3D",         "AvgPool3D", kResult, {kImage}},
    {"AvgPool3DGrad",     "AvgPool3D", kImage,  {kImageSizes, kResult}},
    {"MaxPool",           "MaxPool",   kResult, {kImage}},
    {"MaxPoolGrad",       "MaxPool",   kImage,  {kPooledImage, kMaxima, kResult}},
    {"MaxPoolGradGrad",   "MaxPool",   kResult, {kPooledImage, kMaxima, kImage}},
    {"MaxPool3D",         "MaxPool3D", kResult, {kImage}},
    {"MaxPool3DGrad",     "MaxPool3D", kImage,  {kPooledImage, kMaxima, kResult}},
    {"MaxPool3DGradGrad", "MaxPool3D", kResult, {kPooledImage, kMaxima, kImage}},
    {"MaxPoolV2",         "MaxPoolV2", kResult, {kImage, kWindowSizes, kStrides}},
    {"MaxPoolGradV2",     "MaxPoolV2", kImage,  {kPooledImage, kMaxima, kResult,
                                                 kWindowSizes, kStrides}},
    {"MaxPoolGradGradV2", "MaxPoolV2", kResult, {kPooledImage, kMaxima, kImage,
                                                 kWindowSizes, kStrides}},

    {"_IntegerConv", "_IntegerConv", kResult, {kImage, kFilter}},

    {"ExtractImagePatches", "ExtractImagePatches", kResult, {kImage}},
};
// clang-format on

}  // namespace

std::optional<int> WindowSignature::Find(Role role) const {
  const auto* found = std::ranges::find(inputs, role);
  if (found == inputs.end()) return std::nullopt;
  return static_cast<int>(found - inputs.begin());
}

Window::Names WindowSignature::attr_names() const {
  if (has_filter()) return Window::kConvolution;
  return Find(kWindowSizes) ? Window::Names() : Window::kPooling;
}

const WindowSignature* SignatureOf(std::string_view op) {
  const auto* found = std::ranges::find(kSignatures, op, &WindowSignature::op);
  return found == std::end(kSignatures) ? nullptr : found;
}

const WindowSignature& WindowSignature::Adjoint(Role role) const {
  return *std::ranges::find_if(std::views::reverse(kSignatures), [&](const WindowSignature& other) {
    return other.family == family && other.output == role;
  });
}

}  // namespace weir
