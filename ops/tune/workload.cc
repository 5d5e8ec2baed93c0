#include "weir/ops/tune/workload.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "weir/core/dtype_table.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/geometry/group.h"
#include "weir/ops/geometry/product.h"
#include "weir/ops/matmul.h"

namespace weir::tune {
namespace {

bool Multiplies(const Operation& operation) {
  return operation.op == "Conv2D" || operation.op == "MatMul" ||
         operation.op.starts_with("BatchMatMul");
}

void ReadProduct(const Problem& product, Workload& workload) {
  const auto [rows, depth, columns, a_strides, b_strides] = ProductOf(product);
  const auto [transpose_a, transpose_b] = product.params<MatMulOptions>();
  const int64_t count = product.output(0).shape.num_elements() / (rows * columns);
  // A batch that shares its second factor is one product with more rows.
  workload.geometry = workload.weights == depth * columns && !transpose_a
                          ? Workload::Matrices(1, count * rows, depth, columns)
                          : Workload::Matrices(count, rows, depth, columns);
  workload.transpose_a = transpose_a;
  workload.transpose_b = transpose_b;
}

}  // namespace

std::optional<Workload> Workload::Of(const Problem& problem, int threads) {
  std::span<const Operation> layer(std::ranges::find_if(problem.operations, Multiplies),
                                   problem.operations.end());
  const auto is_half = [](const Operand& operand) { return kHalves.contains(operand.dtype); };
  if (layer.empty() || problem.factors != kFloat32 ||
      std::ranges::any_of(problem.operands, is_half))
    return std::nullopt;
  if (layer.back().op == "_Place") layer = layer.first(layer.size() - 1);
  const Problem alone = Alone(problem, layer.front());
  const auto usable = [](const Operand& operand) {
    return operand.dtype == kFloat32 && operand.shape.num_elements() > 0;
  };
  const std::optional<Epilogue> epilogue = EpilogueOf(problem, layer);
  if (!epilogue || !std::ranges::all_of(alone.operands, usable)) return std::nullopt;

  Workload workload = {.convolves = alone.op() == "Conv2D",
                       .weights = alone.input(1).shape.num_elements(),
                       .constant = alone.input(1).constant != nullptr,
                       .prologue = layer.data() != problem.operations.data(),
                       .bias = epilogue->bias.has_value(),
                       .residual = epilogue->residual.has_value(),
                       .activation = epilogue->activation,
                       .threads = threads};
  if (workload.convolves) {
    workload.geometry = GeometryOf(alone);
  } else {
    ReadProduct(alone, workload);
  }
  return workload;
}

WindowGeometry Workload::Matrices(int64_t count, int64_t rows, int64_t depth, int64_t columns) {
  return {count, depth, columns, 1, {.input = rows, .output = rows}, {.input = 1, .output = 1}};
}

Kind Workload::kind() const {
  return cpu::IsPointwise(geometry) ? Kind::kProduct : Kind::kConvolution;
}

std::string Workload::Sizes() const {
  if (!convolves) {
    return absl::StrCat(matrices() > 1 ? absl::StrCat(matrices(), " of ") : "", rows(), "x",
                        depth(), transpose_a ? "'" : "", " by ", depth(), "x", columns(),
                        transpose_b ? "'" : "");
  }
  const Sweep &down = geometry.height, &across = geometry.width;
  std::string text =
      absl::StrCat(geometry.batch, "x", down.input, "x", across.input, "x", geometry.in_channels,
                   " by ", down.size, "x", across.size, "x", columns());
  if (down.stride * across.stride > 1) {
    absl::StrAppend(&text, ", stride ", down.stride, " ", across.stride);
  }
  if (down.dilation * across.dilation > 1) {
    absl::StrAppend(&text, ", dilation ", down.dilation, " ", across.dilation);
  }
  if (down.pad_before + down.pad_after + across.pad_before + across.pad_after > 0) {
    absl::StrAppend(&text, ", pad ", down.pad_before, " ", down.pad_after, " ", across.pad_before,
                    " ", across.pad_after);
  }
  if (geometry.groups > 1) absl::StrAppend(&text, ", ", geometry.groups, " groups");
  return text;
}

std::string Workload::ToString() const {
  return absl::StrCat(Sizes(), ", ", weights, constant ? " constant" : " fed", " weights",
                      prologue ? ", prologue" : "", bias ? ", bias" : "",
                      residual ? ", residual" : "", ", activation ", static_cast<int>(activation),
                      ", threads ", threads);
}

}  // namespace weir::tune
