#include "weir/ops/cpu/gemm/prologue.h"

#include <algorithm>

#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/elementwise.h"

namespace weir::cpu {

std::optional<Prologue> Prologue::Of(const Problem& problem,
                                     std::span<const Operation> operations) {
  const Shape& shape = problem.operands[operations.back().outputs[0]].shape;
  Prologue prologue;
  prologue.pixels_per_scale_ = shape[0] * shape[1] * shape[2];
  const Operation& first = operations.front();
  int image = first.outputs[0];
  if (first.op == "ConcatV2") {
    int64_t channel = 0;
    for (const int input : std::span(first.inputs).first(first.inputs.size() - 1)) {
      const int64_t count = problem.input(input).shape[3];
      prologue.pieces_.push_back({input, {channel, channel + count}});
      channel += count;
    }
    operations = operations.subspan(1);
  } else {
    image = problem.input(0).shape == shape ? 0 : 1;
    prologue.pieces_ = {{image, {0, shape[3]}}};
  }
  for (const Operation& operation : operations) {
    if (problem.operands[image].shape != shape || !prologue.Take(problem, operation, image)) {
      return std::nullopt;
    }
    image = operation.outputs[0];
  }
  return prologue;
}

// Adds an operation on operand `image`, if that may follow those that it has.
bool Prologue::Take(const Problem& problem, const Operation& operation, int image) {
  if (bounds_.low == 0) return false;
  if (const std::optional<float> ceiling = CeilingOf(ActivationOf(operation.op))) {
    bounds_ = {.low = 0, .high = *ceiling};
    return true;
  }
  if (shift_ || operation.inputs.size() != 2) return false;
  const int other = operation.inputs[operation.inputs[0] == image ? 1 : 0];
  const Shape &shape = problem.operands[image].shape, &given = problem.operands[other].shape;
  const bool per_channel = given == Shape{shape[3]} || given == Shape{1, 1, 1, shape[3]};
  if (operation.op == "Mul" && !scale_) {
    scale_ = other;
    if (!per_channel) pixels_per_scale_ = shape[1] * shape[2];
    return per_channel || given == Shape{shape[0], 1, 1, shape[3]};
  }
  shift_ = other;
  return per_channel &&
         (operation.op == "AddV2" ||
          (operation.op == "BiasAdd" && operation.params.as<BiasAddOptions>().format == kNHWC));
}

void Prologue::Compute(const KernelArgs& args, Stretch pixels, Stretch channels,
                       Strided<float> to) const {
  const int64_t all_channels = pieces_.back().channels.end;
  for (int64_t pixel = pixels.begin, end = 0; pixel < pixels.end; pixel = end) {
    const int64_t which = pixel / pixels_per_scale_;
    end = std::min((which + 1) * pixels_per_scale_, pixels.end);
    for (const auto& [input, own] : pieces_) {
      const Stretch part{std::max(own.begin, channels.begin), std::min(own.end, channels.end)};
      if (part.size() <= 0) continue;
      const Strided<const float> from{args.input<float>(input), own.size()};
      const float* scale =
          scale_ ? args.input<float>(*scale_) + which * all_channels + part.begin : nullptr;
      TileEpilogue rest = bounds_;
      if (shift_) rest.bias = args.input<float>(*shift_) + part.begin;
      loops_.scale(from.From(pixel, part.begin - own.begin), end - pixel, part.size(), scale, rest,
                   to.From(pixel - pixels.begin, part.begin - channels.begin));
    }
  }
}

}  // namespace weir::cpu
