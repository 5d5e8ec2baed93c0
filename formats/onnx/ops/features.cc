// The ops of ai.onnx.ml that prepare features.

#include <cmath>

#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"
#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/check.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/classical.h"
#include "weir/ops/gather.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/positional.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"

namespace weir::onnx {
namespace {

template <typename T>
Output ListIn(Call& call, std::string_view name) {
  const auto list = call.Optional<std::vector<T>>(name, {});
  return list.empty() ? Output() : Const(call.graph(), Tensor::Of(list, {std::ssize(list)}));
}

// The vector in whichever of the attributes with this prefix is there.
Result<Output> AnyListIn(Call& call, std::string_view prefix) {
  const auto name = [&](std::string_view kind) { return absl::StrCat(prefix, "_", kind); };
  Output found;
  if (call.has(name("tensor"))) {
    WEIR_ASSIGN_OR_RETURN(found, call.TensorIn(name("tensor")));
  }
  for (const Output& list :
       {ListIn<int64_t>(call, name("int64s")), ListIn<float>(call, name("floats")),
        ListIn<std::string>(call, name("strings"))}) {
    if (list.ok()) found = list;
  }
  if (!found.ok() || found.shape().rank() != 1)
    return InvalidArgument("it has no list of ", prefix);
  return found;
}

Output AsKey(const Output& x) {
  return x.dtype() == kString ? x : CastTo(x, kFloats.contains(x.dtype()) ? kFloat64 : kInt64);
}

Lowered Translated(const Output& x, const Output& keys, const Output& values,
                   const Output& otherwise) {
  if (keys.shape() != values.shape())
    return InvalidArgument("it has ", keys.shape(), " keys for ", values.shape(), " values");
  return Gather(Concat({Reshape(otherwise, {1}), values}, 0), FindKeys(AsKey(x), AsKey(keys)) + 1);
}

Output DefaultOf(Call& call, DType dtype) {
  const Output text = Const(call.graph(), Tensor::Scalar(call.String("default_string", "_Unused")));
  const Output integer = call.Scalar(call.Int("default_int64", -1)),
               real = Const(call.graph(), Tensor::Scalar(call.Float("default_float", -0.0F)));
  return dtype == kString ? text : CastTo(kFloats.contains(dtype) ? real : integer, dtype);
}

// Strings become integers, and integers strings.
Lowered EitherWay(Call& call, const Output& names, const Output& numbers) {
  if (!names.ok() || !numbers.ok()) return InvalidArgument("it has no categories");
  const bool numbers_them = call.input(0).dtype() == kString;
  return Translated(call.input(0), numbers_them ? names : numbers, numbers_them ? numbers : names,
                    DefaultOf(call, numbers_them ? kInt64 : kString));
}

Lowered LowerCategoryMapper(Call& call) {
  return EitherWay(call, ListIn<std::string>(call, "cats_strings"),
                   ListIn<int64_t>(call, "cats_int64s"));
}

Lowered LowerLabelEncoder(Call& call) {
  if (const Output names = ListIn<std::string>(call, "classes_strings"); names.ok())
    return EitherWay(call, names, call.Vector(Consecutive(0, names.shape()[0])));
  WEIR_ASSIGN_OR_RETURN(const Output keys, AnyListIn(call, "keys"));
  WEIR_ASSIGN_OR_RETURN(const Output values, AnyListIn(call, "values"));
  Output otherwise = DefaultOf(call, values.dtype());
  if (call.has("default_tensor")) {
    WEIR_ASSIGN_OR_RETURN(otherwise, call.TensorIn("default_tensor"));
  }
  return Translated(call.input(0), keys, values, otherwise);
}

Lowered LowerOneHotEncoder(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output categories, AnyListIn(call, "cats"));
  const Output x = call.input(0);
  Output places = FindKeys(x.dtype() == kString ? x : CastTo(x, kInt64), categories);
  if (!call.Flag("zeros", true) && places.ok()) {
    const Output known = All(Reshape(GreaterEqual(places, 0), {-1}), 0);
    const ControlScope checked(
        call.graph(), {Assert(known, {Tensor::Scalar(std::string("a value is in no category"))})});
    places = Identity(places);
  }
  return OneHot(places, categories.shape()[0]);
}

Lowered LowerArrayFeatureExtractor(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(call.input(0), 1));
  return Gather(rank == 1 ? ExpandDims(call.input(0), 0) : call.input(0),
                Reshape(call.input(1), {-1}), {.axis = -1});
}

Lowered LowerBinarizer(Call& call) {
  const Output x = call.input(0), wide = kFloats.contains(x.dtype()) ? x : Cast(x, kFloat64);
  return Cast(Greater(wide, call.Float("threshold", 0)), x.dtype());
}

Lowered LowerImputer(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const Output values, AnyListIn(call, "imputed_value"));
  const Output x = call.input(0);
  const float real = call.Float("replaced_value_float", 0);
  const int64_t integer = call.Int("replaced_value_int64", 0);
  const Output missing = !kFloats.contains(x.dtype()) ? Equal(CastTo(x, kInt64), integer)
                         : std::isnan(real)           ? IsNan(x)
                                                      : Equal(x, real);
  return Select(missing, CastTo(values, x.dtype()), x);
}

Lowered LowerScaler(Call& call) {
  const Output offsets = ListIn<float>(call, "offset"), scales = ListIn<float>(call, "scale");
  const DType dtype = call.input(0).dtype() == kFloat64 ? kFloat64 : kFloat32;
  Output y = CastTo(call.input(0), dtype);
  if (offsets.ok()) y = y - CastTo(offsets, dtype);
  return CastTo(scales.ok() ? y * CastTo(scales, dtype) : y, kFloat32);
}

Lowered LowerNormalizer(Call& call) {
  const std::string kind = call.String("norm", "MAX");
  if (kind != "MAX" && kind != "L1" && kind != "L2")
    return Unimplemented("with the norm '", kind, "'");
  const Output x = CastTo(call.input(0), kFloat32);
  const Output norm = kind == "MAX"  ? Max(x, -1, kKeepDims)
                      : kind == "L1" ? Sum(Abs(x), -1, kKeepDims)
                                     : Sqrt(Sum(Square(x), -1, kKeepDims));
  return x / Select(Equal(norm, 0), 1, norm);
}

// Each input is cut, or padded with zeros, to its width.
Lowered LowerFeatureVectorizer(Call& call) {
  const Ints widths = call.List("inputdimensions");
  if (std::ssize(widths) != call.num_inputs())
    return InvalidArgument("inputdimensions must have a width for each input");
  std::vector<Input> parts;
  for (const Output& x : call.inputs()) {
    WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 1));
    const Output rows = rank == 1   ? ExpandDims(x, 0)
                        : rank == 2 ? x
                                    : Reshaped(call, x, Join({Dim(x, 0), Prod(Dims(x, 1), 0)}));
    const Output added = call.Scalar(widths[parts.size()]) - Dim(rows, 1);
    parts.emplace_back(PadOrCrop(call, CastTo(rows, kFloat32), call.Vector({0, 0}),
                                 Join({call.Scalar(0), added}), 0));
  }
  return parts.size() == 1 ? *GraphAccess::OutputOf(parts[0]) : Concat(parts, 1);
}

// Weir has no maps, so the scores stay a matrix, with a column for each label.
Lowered LowerZipMap(Call& call) {
  for (const char* labels : {"classlabels_int64s", "classlabels_strings"}) call.Ignore(labels);
  return call.input(0);
}

constexpr OpRow kFeatureRows[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", 2, LowerArrayFeatureExtractor},
    {"ai.onnx.ml.Binarizer", 1, LowerBinarizer},
    {"ai.onnx.ml.CategoryMapper", 1, LowerCategoryMapper},
    {"ai.onnx.ml.FeatureVectorizer", {1, kMany}, LowerFeatureVectorizer},
    {"ai.onnx.ml.Imputer", 1, LowerImputer},
    {"ai.onnx.ml.LabelEncoder", 1, LowerLabelEncoder},
    {"ai.onnx.ml.Normalizer", 1, LowerNormalizer},
    {"ai.onnx.ml.OneHotEncoder", 1, LowerOneHotEncoder},
    {"ai.onnx.ml.Scaler", 1, LowerScaler},
    {"ai.onnx.ml.ZipMap", 1, LowerZipMap},
};

}  // namespace

std::span<const OpRow> FeatureRows() { return kFeatureRows; }

}  // namespace weir::onnx
