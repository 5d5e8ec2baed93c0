#include "weir/ops/cuda/launch.h"

#include <bit>
#include <ranges>

#include "absl/strings/str_join.h"
#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"

namespace weir::cuda {

Status TooLarge(std::string_view what) {
  return Unimplemented(what, " is too large for the GPU's kernels, which ", "index with 32 bits");
}

Candidates Refusal(const Status& error) {
  return {{"none", [error] { return error; }}};
}

Candidate ZerosCandidate(const Problem& problem) {
  const Operand& result = problem.output(0);
  return {"weir:zeros", [bytes = result.shape.num_elements() * SizeOf(result.dtype)] {
            return MakeKernel({}, [bytes](Stream& stream, const KernelArgs& args) {
              return stream.Fill(args.outputs[0], 0, bytes);
            });
          }};
}

LoopParams ParamsOf(const LoopNest& nest) {
  LoopParams params = {.count = static_cast<int>(nest.size())};
  for (const auto& [size, strides] : nest.loops() | std::views::reverse) {
    params.loops[params.depth++] = {Divisor(static_cast<int>(size)),
                                    {static_cast<int>(strides[0]), static_cast<int>(strides[1])}};
  }
  return params;
}

std::string_view StorageOf(DType dtype) {
  constexpr std::string_view kTypes[] = {"unsigned char", "unsigned short", "unsigned",
                                         "unsigned long long"};
  return kTypes[std::countr_zero(SizeOf(dtype))];
}

std::string_view TypeOf(DType dtype) {
  constexpr std::string_view kSigned[] = {"signed char", "short", "int", "long long"};
  if (kSignedIntegers.contains(dtype)) return kSigned[std::countr_zero(SizeOf(dtype))];
  if (kIntegers.contains(dtype)) return StorageOf(dtype);
  if (kHalves.contains(dtype)) return dtype == kFloat16 ? "Float16" : "BFloat16";
  return dtype == kBool ? "bool" : dtype == kFloat32 ? "float" : "double";
}

std::string MovedTypes(std::initializer_list<DType> dtypes) {
  const bool converts = std::ranges::count(dtypes, *dtypes.begin()) != std::ssize(dtypes);
  return absl::StrJoin(dtypes, ", ", [&](std::string* out, DType dtype) {
    absl::StrAppend(out, converts ? TypeOf(dtype) : StorageOf(dtype));
  });
}

}  // namespace weir::cuda
