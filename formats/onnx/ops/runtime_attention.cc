// ONNX Runtime's ops for attention. Where their specifications are silent, they do as its CPU
// kernels.

#include <cmath>
#include <limits>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/heads.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/fused/cache.h"
#include "weir/ops/fused/transformer.h"
#include "weir/ops/gather.h"
#include "weir/ops/matmul.h"
#include "weir/ops/repeat.h"
#include "weir/ops/split.h"

namespace weir::onnx {
namespace {

Result<int64_t> HeadCount(Call& call, std::string_view name) {
  constexpr int64_t kMostHeads = 1 << 20;
  const auto count = call.Required<int64_t>(name);
  if (1 <= count && count <= kMostHeads) return count;
  return InvalidArgument(name, " is ", count, " but must be in [1, 2^20]");
}

// For inputs and attributes that Weir does not have, and that are harmless when absent or zero.
Status Lacks(Call& call, int first_input, std::initializer_list<std::string_view> flags) {
  for (int i = first_input; i < call.num_inputs(); ++i) {
    if (call.has(i)) return Unimplemented("with an input ", i);
  }
  for (const std::string_view flag : flags) {
    if (call.Flag(flag)) return Unimplemented("with the attribute '", flag, "'");
  }
  return {};
}

// Returns the factor of the scores. One that is not known yet goes into the queries instead.
float ScaleOf(Call& call, Output& queries) {
  if (const float scale = call.Float("scale", 0); scale != 0) return scale;
  const int64_t depth = queries.shape().rank() == 4 ? queries.shape()[3] : kAny;
  if (depth != kAny) return 1 / std::sqrt(static_cast<float>(depth));
  queries = queries * Rsqrt(Cast(Dim(queries, 3), queries.dtype()));
  return 1;
}

// Which keys a mask lets through, as bools that broadcast to the scores.
Result<Output> Unpadded(const Call& call, const Output& mask, const Output& batch,
                        const Output& places) {
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(mask, 1));
  if (rank > 3) return Unimplemented("with a mask of ", rank, " axes");
  if (rank > 1) return Greater(ExpandDims(rank == 2 ? ExpandDims(mask, 1) : mask, 1), 0);
  // It has the end of each sequence, and then perhaps the start of each.
  WEIR_ASSIGN_OR_RETURN(const Output given,
                        Provided(call, CastTo(mask, kInt64), LessEqual(Dim(mask, 0), batch * 2),
                                 "with a mask of running lengths"));
  const Output all = Concat({given, ZerosLike(given)}, 0), rows = Iota(call, batch);
  return LogicalAnd(Less(places, AlongAxis(Gather(all, rows), 0, 4)),
                    GreaterEqual(places, AlongAxis(Gather(all, rows + batch), 0, 4)));
}

// All three have their heads first. The keys and the values begin with `past` earlier ones.
Result<Output> Attend(Call& call, Output queries, const Output& keys, const Output& values,
                      const Output& past, int mask, int bias) {
  const DType dtype = queries.dtype();
  queries = Widened(queries);
  const float scale = ScaleOf(call, queries), filter = call.Float("mask_filter_value", -10000);
  Output scores = BatchMatMul(queries, Widened(keys), {.transpose_b = true}) * scale;
  const Output places = Iota(call, Dim(keys, 2));
  if (call.has(bias)) scores = scores + CastTo(call.input(bias), scores.dtype());
  if (call.has(mask)) {
    WEIR_ASSIGN_OR_RETURN(const Output kept,
                          Unpadded(call, call.input(mask), Dim(queries, 0), places));
    scores = scores + CastTo(Select(kept, 0.0, filter), scores.dtype());
  }
  if (call.Flag("unidirectional")) {
    const Output own = ExpandDims(Iota(call, Dim(queries, 2)), 1) + past;
    scores = Select(LessEqual(places, own), scores, -std::numeric_limits<float>::infinity());
  }
  return CastTo(JoinHeads(call, SwapHeads(BatchMatMul(Softmax(scores), Widened(values)))), dtype);
}

Lowered LowerProjectingAttention(Call& call) {
  enum Position : uint8_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kFirstLacking };
  WEIR_RETURN_IF_ERROR(Lacks(call, kFirstLacking, {"do_rotary", "past_present_share_buffer"}));
  call.Ignore("rotary_embedding_dim");
  WEIR_ASSIGN_OR_RETURN(const int64_t count, HeadCount(call, "num_heads"));
  const Ints widths = call.List("qkv_hidden_sizes");
  if (!widths.empty() && widths.size() != 3)
    return InvalidArgument("qkv_hidden_sizes must have 3 elements");
  const auto thirds = [&](int input, int axis) {
    return widths.empty() ? Split(call.input(input), 3, axis)
                          : SplitBySizes(call.input(input), widths, axis);
  };
  // The weights are split and not the product, as that is done once.
  std::vector<Output> heads = thirds(kWeights, 1);
  const std::vector<Output> biases = thirds(kBias, 0);
  for (size_t i = 0; i < heads.size(); ++i) {
    const Output product = BatchMatMul(call.input(kX), heads[i]);
    heads[i] = SwapHeads(
        SplitHeads(call, call.has(kBias) ? product + biases[i] : product, call.Scalar(count)));
  }
  for (int i = 1; call.has(kPast) && i < 3; ++i)
    heads[i] = Concat({Gather(call.input(kPast), i - 1), heads[i]}, 2);
  const Output past = call.has(kPast) ? Dim(call.input(kPast), 3) : call.Scalar(0);
  WEIR_ASSIGN_OR_RETURN(const Output y,
                        Attend(call, heads[0], heads[1], heads[2], past, kMask, kScoreBias));
  return call.wants(1) ? Outputs{y, Stack({heads[1], heads[2]})} : Outputs(y);
}

Lowered LowerMultiHeadAttention(Call& call) {
  enum Position : uint8_t {
    kQueries,
    kKeys,
    kValues,
    kBias,
    kMask,
    kScoreBias,
    kPastKeys,
    kPastValues,
    kFirstLacking
  };
  WEIR_RETURN_IF_ERROR(Lacks(call, kFirstLacking, {}));
  if (!call.has(kKeys) || !call.has(kValues)) return Unimplemented("with packed inputs");
  if (call.wants(3)) return Unimplemented("that gives its scores");
  WEIR_ASSIGN_OR_RETURN(const int64_t count, HeadCount(call, "num_heads"));
  std::vector<Output> heads;
  for (const int i : {kQueries, kKeys, kValues}) {
    Output x = call.input(i);
    WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 3));
    if (call.has(kBias) && rank == 3) {
      const Output first = Dim(call.input(kQueries), 2) * i;
      x = x + SliceAlong(call, call.input(kBias), 0, first, first + Dim(x, 2));
    }
    x = rank == 3 ? SwapHeads(SplitHeads(call, x, call.Scalar(count)))
                  : Knowing(x, {kAny, count, kAny, kAny});
    const int past = kPastKeys + i - kKeys;
    heads.push_back(i != kQueries && call.has(past) ? Concat({call.input(past), x}, 2) : x);
  }
  const Output past = call.has(kPastKeys) ? Dim(call.input(kPastKeys), 2) : call.Scalar(0);
  WEIR_ASSIGN_OR_RETURN(heads[0],
                        Attend(call, heads[0], heads[1], heads[2], past, kMask, kScoreBias));
  return Outputs(heads);
}

// Each sequence has its own length, and its new keys follow its old ones, wherever those end.
Lowered LowerGroupQueryAttention(Call& call) {
  enum Position : uint8_t {
    kQueries,
    kKeys,
    kValues,
    kPastKeys,
    kPastValues,
    kLast,
    kTotal,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kFirstLacking
  };
  WEIR_RETURN_IF_ERROR(Lacks(call, kFirstLacking, {"qk_output"}));
  WEIR_ASSIGN_OR_RETURN(const int64_t count, HeadCount(call, "num_heads"));
  WEIR_ASSIGN_OR_RETURN(const int64_t groups, HeadCount(call, "kv_num_heads"));
  const DType dtype = call.input(kQueries).dtype();
  const auto split = [&](int input, int64_t heads) {
    return SplitHeads(call, CastTo(call.input(input), kFloat32), call.Scalar(heads));
  };
  std::vector<Output> heads =
      call.has(kKeys)
          ? std::vector{split(kQueries, count), split(kKeys, groups), split(kValues, groups)}
          : SplitBySizes(split(kQueries, count + 2 * groups), {count, groups, groups}, 2);
  WEIR_RETURN_IF_ERROR(heads[0].status());

  // A prompt starts at 0 and is padded on the right.
  const Output added = Dim(heads[0], 1), total = CastTo(AsScalar(call.input(kTotal)), kInt64),
               is_prompt = Equal(added, total);
  const Output starts =
      Select(is_prompt, 0, CastTo(Reshape(call.input(kLast), {-1}), kInt64) + (1 - added));
  const Output places = ExpandDims(starts, 1) + Iota(call, added);
  const bool interleaved = call.Flag("rotary_interleaved");
  if (call.Flag("do_rotary")) {
    const Output given = call.input(kPositions);
    const Output positions = call.has(kPositions)
                                 ? Select(is_prompt, places + At(Reshape(given, {-1}), 0), given)
                                 : places;
    const Output cos = Gather(call.input(kCos), positions),
                 sin = Gather(call.input(kSin), positions);
    for (const int i : {kQueries, kKeys})
      heads[i] = Rotated(call, heads[i], 2, cos, sin, interleaved);
  }
  for (const int i : {kKeys, kValues}) {
    const Output rows = CastTo(SwapHeads(heads[i]), dtype);
    const int past = kPastKeys + i - kKeys;
    const Output old = call.has(past) ? Knowing(call.input(past), Shape::UnknownSizes(4))
                                      : SliceAlong(rows, 2, 0, 0);
    heads[i] = WriteAt(Extend(old, total, 2), rows, starts, 2);
  }

  const int64_t window = call.Int("local_window_size", -1);
  const GroupedAttentionParams params = {.scale = ScaleOf(call, heads[0]),
                                         .softcap = call.Float("softcap", 0)};
  GroupedOperands operands = {heads[0], heads[1], heads[2],
                              Const(call.graph(), Tensor::Zeros(kInt64, {1, 1})), places + 1};
  if (window > 0) operands.begins = operands.ends - window;
  if (call.has(kBias))
    operands.bias = Knowing(CastTo(call.input(kBias), kFloat32), Shape::UnknownSizes(4));
  if (call.Int("smooth_softmax", 0) == 1) operands.sinks = Filled(call, call.Vector({count}), 0.0);
  if (call.has(kSinks)) operands.sinks = CastTo(call.input(kSinks), kFloat32);
  return Outputs{CastTo(JoinHeads(call, GroupedAttention(operands, params)), dtype), heads[1],
                 heads[2]};
}

Lowered LowerRuntimeRotaryEmbedding(Call& call) {
  enum Position : uint8_t { kX, kPositions, kCos, kSin, kFirstLacking };
  WEIR_RETURN_IF_ERROR(Lacks(call, kFirstLacking, {"is_packed_batching"}));
  if (call.Float("scale", 1) != 1) return Unimplemented("with a scale");
  const Output x = Widened(call.input(kX));
  WEIR_ASSIGN_OR_RETURN(const int rank, KnownRank(x, 3));
  WEIR_ASSIGN_OR_RETURN(const int listed, KnownRank(call.input(kPositions)));
  const int64_t count = call.Int("num_heads", 0), turned = call.Int("rotary_embedding_dim", 0);
  const Output heads =
      rank != 3 ? x
                : SplitHeads(call, x,
                             count > 0 ? call.Scalar(count)
                                       : FloorDiv(Dim(x, 2), Dim(call.input(kCos), 1) * 2));
  // A single position is that of the first.
  const Output positions =
      listed == 2 ? call.input(kPositions)
                  : ExpandDims(Iota(call, Dim(x, rank - 2)) + AsScalar(call.input(kPositions)), 0);
  const auto table = [&](int input) {
    const Output rows = Gather(call.input(input), positions);
    return turned > 0 ? SliceAlong(rows, 2, 0, turned / 2) : rows;
  };
  const Output y =
      Rotated(call, heads, rank == 3 ? 2 : 1, table(kCos), table(kSin), call.Flag("interleaved"));
  return CastTo(rank == 3 ? JoinHeads(call, y) : y, call.input(kX).dtype());
}

constexpr OpRow kRuntimeAttentionRows[] = {
    {"com.microsoft.Attention", {2, 7}, LowerProjectingAttention},
    {"com.microsoft.GroupQueryAttention", {1, 14}, LowerGroupQueryAttention},
    {"com.microsoft.MultiHeadAttention", {1, 10}, LowerMultiHeadAttention},
    {"com.microsoft.RotaryEmbedding", 4, LowerRuntimeRotaryEmbedding},
};

}  // namespace

std::span<const OpRow> RuntimeAttentionRows() { return kRuntimeAttentionRows; }

}  // namespace weir::onnx
