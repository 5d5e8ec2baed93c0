#include "weir/formats/output_names.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace weir {
namespace {

// The names, and the ops that have them. Any other op has the one name "output".
constexpr std::pair<std::string_view, std::string_view> kNames[] = {
    {"activations", "Elu LeakyRelu Relu Relu6 Selu Softplus Softsign"},
    {"backprops", "EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad SoftplusGrad SoftsignGrad"},
    {"band", "MatrixBandPart"},
    {"components", "OptionalGetValue"},
    {"elem", "StackPopV2"},
    {"element_shape", "TensorListElementShape"},
    {"flow_out", "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayWriteV3"},
    {"grad_handle flow_out", "TensorArrayGradV3"},
    {"handle", "EmptyTensorList StackV2 TensorListReserve"},
    {"handle flow", "TensorArrayV3"},
    {"has_value", "OptionalHasValue"},
    {"index", "Where"},
    {"is_initialized", "IsVariableInitialized VarIsInitializedOp"},
    {"item", "TensorListGetItem"},
    {"key counter", "StatelessRandomGetKeyCounter"},
    {"length", "TensorListLength"},
    {"logsoftmax", "LogSoftmax"},
    {"loss backprop", "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"},
    {"merged", "DynamicStitch ParallelDynamicStitch"},
    {"offset", "ConcatOffset"},
    {"optional", "OptionalFromValue OptionalNone"},
    {"out", "ApplyAdam ApplyGradientDescent ApplyMomentum Cumprod Cumsum"},
    {"out idx", "ListDiff"},
    {"output value_index", "Merge RefMerge"},
    {"output_false output_true", "RefSwitch Switch"},
    {"output_handle",
     "TensorListFromTensor TensorListPushBack TensorListResize TensorListScatterIntoExistingList "
     "TensorListScatterV2 TensorListSetItem TensorListSplit"},
    {"output_handle tensor", "TensorListPopBack"},
    {"output_ref", "Assign AssignAdd AssignSub ScatterAdd ScatterSub ScatterUpdate"},
    {"outputs", "DynamicPartition"},
    {"patches", "ExtractImagePatches"},
    {"precision", "InTopKV2"},
    {"product", "MatMul"},
    {"r0", "BroadcastArgs"},
    {"r0 r1", "BroadcastGradientArgs"},
    {"ref", "VariableV2"},
    {"resized_images", "ResizeBilinear ResizeNearestNeighbor"},
    {"resource", "VarHandleOp"},
    {"selected_indices", "NonMaxSuppressionV3"},
    {"size", "TensorArraySizeV3"},
    {"softmax", "Softmax"},
    {"sum", "AddN"},
    {"tensor", "TensorListStack"},
    {"tensor lengths", "TensorListConcatV2"},
    {"value", "ReadVariableOp TensorArrayGatherV3 TensorArrayReadV3"},
    {"value lengths", "TensorArrayConcatV3"},
    {"values", "TensorListGather"},
    {"values indices", "TopKV2"},
    {"x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4",
     "FusedBatchNormGrad FusedBatchNormGradV2"},
    {"x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5",
     "FusedBatchNormGradV3"},
    {"y",
     "Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Cos Cosh Erf Erfc Exp Expm1 Floor "
     "InvertPermutation IsFinite IsInf IsNan Log Log1p LogicalNot Neg OnesLike Reciprocal Rint "
     "Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh Transpose ZerosLike"},
    {"y batch_mean batch_variance reserve_space_1 reserve_space_2",
     "FusedBatchNorm FusedBatchNormV2"},
    {"y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
     "FusedBatchNormV3"},
    {"y idx", "Unique"},
    {"y idx count", "UniqueWithCounts"},
    {"z",
     "Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod Greater "
     "GreaterEqual LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul MulNoNan "
     "NotEqual Pow RealDiv ReciprocalGrad RightShift RsqrtGrad SigmoidGrad SqrtGrad "
     "SquaredDifference Sub TanhGrad TruncateDiv TruncateMod Xdivy Xlogy"},
};

}  // namespace

std::vector<std::string_view> OutputNames(std::string_view op) {
  static const auto* const by_op = [] {
    auto* table = new absl::flat_hash_map<std::string_view, std::string_view>;
    for (const auto& [names, ops] : kNames) {
      for (const std::string_view name : absl::StrSplit(ops, ' ')) table->emplace(name, names);
    }
    return table;
  }();
  const auto found = by_op->find(op);
  return absl::StrSplit(found == by_op->end() ? "output" : found->second, ' ');
}

std::string NameInFunction(std::string_view node, std::string_view op, int index) {
  const std::vector<std::string_view> outputs = OutputNames(op);
  const int named = std::min(index, static_cast<int>(outputs.size()) - 1);
  return absl::StrCat(node, ":", outputs[named], ":", index - named);
}

}  // namespace weir
