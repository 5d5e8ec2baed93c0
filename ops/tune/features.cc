#include "weir/ops/tune/features.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weir::tune {
namespace {

float Log(auto size) { return std::log2(static_cast<float>(size)); }

float Flag(bool set) { return set ? 1 : 0; }

// What tiles of `unit` waste, which a network could not find in the logarithm of the size.
float Waste(int64_t size, int64_t unit) { return Log((size + unit - 1) / unit * unit) - Log(size); }

float TileWaste(const Workload& w, int64_t side) {
  if (!w.convolves) return 0;
  return Waste(w.geometry.height.output, side) + Waste(w.geometry.width.output, side);
}

// Rows that lie a large power of two apart fall into few of a cache's sets.
float Alignment(int64_t stride) {
  return static_cast<float>(std::min(std::countr_zero(static_cast<uint64_t>(stride)), 10));
}

using W = const Workload&;

constexpr Feature kFeatures[] = {
    {"matrices", [](W w) { return Log(w.matrices()); }},
    {"rows", [](W w) { return Log(w.rows()); }},
    {"depth", [](W w) { return Log(w.depth()); }},
    {"columns", [](W w) { return Log(w.columns()); }},
    {"multiply_adds", [](W w) { return Log(w.multiply_adds()); }},
    {"weights", [](W w) { return Log(w.weights); }},
    {"channels", [](W w) { return Log(w.geometry.in_channels); }},
    {"width", [](W w) { return w.kind() == Kind::kProduct ? 0 : Log(w.geometry.width.output); }},
    {"filter_height", [](W w) { return Log(w.geometry.height.size); }},
    {"filter_width", [](W w) { return Log(w.geometry.width.size); }},
    {"stride", [](W w) { return Log(w.geometry.height.stride * w.geometry.width.stride); }},
    {"dilation", [](W w) { return Log(w.geometry.height.dilation * w.geometry.width.dilation); }},
    {"groups", [](W w) { return Log(w.geometry.groups); }},
    {"padded",
     [](W w) { return Flag(w.geometry.width.pad_before + w.geometry.width.pad_after > 0); }},
    {"waste_rows_6", [](W w) { return Waste(w.rows(), 6); }},
    {"waste_rows_64", [](W w) { return Waste(w.rows(), 64); }},
    {"waste_columns_16", [](W w) { return Waste(w.columns(), 16); }},
    {"waste_columns_64", [](W w) { return Waste(w.columns(), 64); }},
    {"waste_columns_128", [](W w) { return Waste(w.columns(), 128); }},
    {"waste_tiles_2", [](W w) { return TileWaste(w, 2); }},
    {"waste_tiles_4", [](W w) { return TileWaste(w, 4); }},
    {"alignment_a",
     [](W w) { return Alignment(w.transpose_a ? w.rows() : w.geometry.in_channels); }},
    {"alignment_c", [](W w) { return Alignment(w.columns()); }},
    {"convolves", [](W w) { return Flag(w.convolves); }},
    {"transpose_a", [](W w) { return Flag(w.transpose_a); }},
    {"transpose_b", [](W w) { return Flag(w.transpose_b); }},
    {"constant", [](W w) { return Flag(w.constant); }},
    {"prologue", [](W w) { return Flag(w.prologue); }},
    {"bias", [](W w) { return Flag(w.bias); }},
    {"residual", [](W w) { return Flag(w.residual); }},
    {"activation", [](W w) { return Flag(w.activation != Activation::kNone); }},
    {"slow_activation",
     [](W w) {
       return Flag(w.activation > Activation::kRelu6 && w.activation != Activation::kSaturate);
     }},
    {"threads", [](W w) { return Log(w.threads); }},
};

}  // namespace

std::span<const Feature> Features() { return kFeatures; }

}  // namespace weir::tune
