// What the regressors and the classifiers of ai.onnx.ml share.

#ifndef WEIR_FORMATS_ONNX_OPS_SCORES_H_
#define WEIR_FORMATS_ONNX_OPS_SCORES_H_

#include <string>
#include <string_view>
#include <vector>

#include "weir/formats/onnx/ops/call.h"

namespace weir::onnx {

// The input as [rows, features] in `dtype`. A vector is one row.
Result<Output> FeatureMatrix(const Call& call, DType dtype);

// The attribute as a list, or else as a tensor with "_as_tensor" after its name, or with none.
Result<std::vector<double>> NumbersIn(Call& call, const std::string& name);

// The vector of a classifier's labels. `integers` names the attribute that they have unless they
// are strings.
Result<Output> ClassLabels(Call& call, std::string_view integers);

enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
Result<Transform> TransformOf(Call& call);
Output Transformed(const Output& scores, Transform transform);

// Each row's best label, and its transformed scores.
Outputs Classified(const Output& labels, const Output& scores, Transform transform);

// Likewise for two classes with one score, which is the second's. It is a probability, or else is
// positive for that class.
Outputs ClassifiedByOne(const Output& labels, const Output& score, bool is_probability,
                        Transform transform);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_SCORES_H_
