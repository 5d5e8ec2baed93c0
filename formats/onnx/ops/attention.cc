// The layers of language models. Heads are [batch, heads, positions, width].

#include <limits>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/control.h"
#include "weir/formats/onnx/ops/heads.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/formats/onnx/ops/sliding.h"
#include "weir/ops/gather.h"
#include "weir/ops/image_format.h"
#include "weir/ops/matmul.h"

namespace weir::onnx {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

// A tensor of three axes has its heads side by side in the last.
Output AsHeads(Call& call, const Output& x, std::string_view count_attribute) {
  const int64_t count = call.Int(count_attribute, 0);
  const Output like = x.shape().has_rank() ? x : call.input(0);
  if (like.shape().rank() != 3) return Knowing(x, Shape::UnknownSizes(4));
  if (count < 1) return Output(InvalidArgument("an input of 3 axes needs ", count_attribute));
  return SwapHeads(SplitHeads(call, x, call.Scalar(count)));
}

// Undoes AsHeads.
Output InFormOf(const Call& call, const Output& heads, const Output& like) {
  return like.shape().rank() == 3 ? JoinHeads(call, SwapHeads(heads)) : heads;
}

// What is added to the scores, or Output() if nothing is.
Output ScoreBiasOf(Call& call, const Output& query, const Output& keys) {
  const DType dtype = query.dtype();
  Output bias;
  const auto add = [&](const Output& term) {
    bias = GraphAccess::IsUnset(bias) ? term : bias + term;
  };
  const auto as_bias = [&](const Output& allowed) {
    return CastTo(Select(allowed, 0.0, kMasked), dtype);
  };
  if (call.has(3)) {
    const Output given = call.input(3);
    const Output mask = given.dtype() == kBool ? as_bias(given) : CastTo(given, dtype);
    // It may leave the last keys out.
    const Output none = Dims(Dims(mask)), zeros = Filled(call, none, Tensor::Scalar<int64_t>(0));
    const Output shortfall =
        call.opset() < 24 ? call.Scalar(0) : Maximum(Dim(keys, 2) - Dim(mask, -1), 0);
    add(PadOrCrop(call, mask, zeros, Join({SliceAlong(zeros, 0, 1, kEnd), shortfall}), kMasked));
  }
  const Output key_places = Iota(call, Dim(keys, 2));
  Output query_places = ExpandDims(Iota(call, Dim(query, 2)), 1);
  if (call.has(4)) query_places = query_places + Dim(call.input(4), 2);
  if (call.has(6)) {
    const Output lengths = AlongAxis(call.input(6), 0, 4);
    add(as_bias(Less(key_places, lengths)));
    query_places = query_places + (lengths - Dim(query, 2));
  }
  const Output ahead = key_places - query_places;
  const int64_t left = call.Int("left_window_size", -1), right = call.Int("right_window_size", -1);
  if (call.Flag("is_causal")) add(as_bias(LessEqual(ahead, 0)));
  if (left >= 0) add(as_bias(GreaterEqual(ahead, -left)));
  if (right >= 0) add(as_bias(LessEqual(ahead, right)));
  return bias;
}

Lowered LowerAttention(Call& call) {
  const DType dtype = call.input(0).dtype();
  WEIR_RETURN_IF_ERROR(KnownRank(call.input(0), 3).status());
  const Output query = Widened(AsHeads(call, call.input(0), "q_num_heads"));
  Output keys = AsHeads(call, call.input(1), "kv_num_heads");
  Output values = AsHeads(call, call.input(2), "kv_num_heads");
  if (call.has(4)) keys = Concat({call.input(4), keys}, 2);
  if (call.has(5)) values = Concat({call.input(5), values}, 2);
  // Several heads of the query may share a head of the keys and the values.
  const auto shared = [&](const Output& heads) {
    return RepeatAlong(call, CastTo(heads, query.dtype()), 1,
                       FloorDiv(Dim(query, 1), Dim(heads, 1)));
  };

  const Output products = BatchMatMul(query, shared(keys), {.transpose_b = true});
  const Output scores = call.has("scale") ? products * call.Float("scale", 1)
                                          : products * Rsqrt(Cast(Dim(query, 3), query.dtype()));
  const float cap = call.Float("softcap", 0);
  const Output capped = cap > 0 ? Tanh(scores / cap) * cap : scores;
  const Output bias = ScoreBiasOf(call, query, keys);
  const Output biased = GraphAccess::IsUnset(bias) ? capped : capped + bias;
  call.Ignore("softmax_precision");  // It is never below float32.
  Output shares;
  // A query that may see no key gives zeros. A softmax of NaN would spoil the gradient.
  if (call.has(3) || call.has(6) || call.Int("left_window_size", -1) >= 0) {
    const Output blind = Equal(Max(bias, -1, kKeepDims), kMasked);
    shares = Select(blind, 0, Softmax(capped + Select(blind, 0, bias)));
  } else {
    shares = Softmax(biased);
  }

  const Output stages[] = {scores, capped, biased, shares};
  const int64_t stage = call.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    return Unimplemented("with the output mode ", stage);
  const Output y = InFormOf(call, BatchMatMul(shares, shared(values)), call.input(0));
  return Outputs{CastTo(y, dtype), keys, values, CastTo(stages[stage], dtype)};
}

// Turns pairs of elements, as points of a plane, by angles that depend on their position.
Lowered LowerRotaryEmbedding(Call& call) {
  WEIR_RETURN_IF_ERROR(KnownRank(call.input(0), 3).status());
  const Output heads = Widened(AsHeads(call, call.input(0), "num_heads"));
  const int64_t width = call.Int("rotary_embedding_dim", 0);
  const auto table = [&](int input) {
    const Output all = call.has(3) ? Gather(call.input(input), call.input(3)) : call.input(input);
    const Output pairs = width > 0 ? call.Scalar(width / 2) : FloorDiv(Dim(heads, 3), 2);
    return Knowing(all, ListedShape(call, Join({call.Vector({kAny, kAny}), pairs})));
  };
  const Output y = Rotated(call, heads, 1, table(1), table(2), call.Flag("interleaved"));
  return CastTo(InFormOf(call, y, call.input(0)), call.input(0).dtype());
}

// A depthwise convolution along [batch, channels, time], which goes on from where it last stopped.
Lowered LowerCausalConvWithState(Call& call) {
  const Output x = call.input(0), filter = Widened(call.input(1));
  const int64_t dilation = call.Int("dilation", 1);
  const std::string activation = call.String("activation", "none");
  if (activation != "none" && activation != "silu" && activation != "swish") {
    return Unimplemented("with the activation '", activation, "'");
  }
  const Output kept = (Dim(filter, 2) - 1) * dilation;
  const Output past = call.has(3)
                          ? call.input(3)
                          : Filled(call, Join({Dims(x, 0, 2), kept}), Tensor::Zeros(x.dtype(), {}));
  const Output all = Concat({past, x}, 2);
  const Output taps = ExpandDims(Transpose(filter, {1, 2, 0}), 3);
  Output y =
      AsLine(AddWindowOp(call, "DepthwiseConv2dNative", {AsPlane(ToNhwc(Widened(all), 3), 1), taps},
                         {{Sweep{.dilation = dilation}}}),
             1);
  if (call.has(2)) y = BiasAdd(y, Widened(call.input(2)));
  if (activation != "none") y = y * Sigmoid(y);
  return Outputs{CastTo(ToNchw(y, 3), x.dtype()),
                 SliceAlong(call, all, 2, Dim(x, 2), call.Scalar(kEnd))};
}

// Each head has a [key width, value width] matrix, which each token decays, writes to and reads.
Lowered LowerLinearAttention(Call& call) {
  WEIR_RETURN_IF_ERROR(KnownRank(call.input(0), 3).status());
  const std::string rule = call.String("update_rule", "gated_delta");
  const bool gated = rule == "gated" || rule == "gated_delta";
  const bool delta = rule == "delta" || rule == "gated_delta";
  if (!gated && !delta && rule != "linear") return Unimplemented("with the rule '", rule, "'");
  call.Ignore("chunk_size");
  const auto heads = [&](int input, std::string_view count) {
    return AsHeads(call, Knowing(CastTo(call.input(input), kFloat32), Shape::UnknownSizes(3)),
                   count);
  };
  const std::string_view of_state = call.Int("v_num_heads", 0) > 0 ? "v_num_heads" : "kv_num_heads";
  const Output values = heads(2, of_state), count = Dim(values, 1);
  const auto repeated = [&](const Output& x, const Output& total) {
    return RepeatAlong(call, x, 1, FloorDiv(total, Dim(x, 1)));
  };
  const Output keys = repeated(heads(1, "kv_num_heads"), count), own = heads(0, "q_num_heads");
  const Output readers = Maximum(Dim(own, 1), count), query = repeated(own, readers);
  const Output decays = gated ? Exp(heads(4, of_state)) : Output();
  const Output rates =
      delta ? ExpandDims(Transpose(CastTo(call.input(5), kFloat32), {0, 2, 1}), 3) : Output();

  const auto step = [&](const Output& index,
                        const std::vector<Output>& state) -> Result<Iteration> {
    const auto row = [&](const Output& x) { return ExpandDims(Gather(x, index, {2}), 2); };
    const auto column = [&](const Output& x) { return ExpandDims(Gather(x, index, {2}), 3); };
    const Output old = gated ? state[0] * column(decays) : state[0];
    const Output news =
        delta ? (row(values) - BatchMatMul(row(keys), old)) * row(rates) : row(values);
    const Output next = old + column(keys) * news;
    Iteration iteration{{next}, {Squeeze(BatchMatMul(row(query), repeated(next, readers)), {2})}};
    if (call.wants(2)) iteration.items.push_back(next);
    return iteration;
  };
  const Output initial =
      call.has(3) ? CastTo(call.input(3), kFloat32)
                  : Filled(call, Join({Dims(keys, 0, 2), Dim(keys, 3), Dim(values, 3)}), 0.0);
  WEIR_ASSIGN_OR_RETURN(const Outputs ends, Iterate(call, Dim(keys, 2), {initial}, step));

  const float scale = call.Float("scale", 0);
  const Output read = MoveAxis(Stacked(call, ends[1]), 0, 2);
  const Output y = scale != 0 ? read * scale : read * Rsqrt(Cast(Dim(keys, 3), kFloat32));
  const DType dtype = call.input(0).dtype(), of_states = call.input(call.has(3) ? 3 : 0).dtype();
  Outputs outputs = {CastTo(InFormOf(call, y, call.input(0)), dtype), CastTo(ends[0], of_states)};
  if (call.wants(2)) outputs.push_back(CastTo(MoveAxis(Stacked(call, ends[2]), 0, 1), of_states));
  return outputs;
}

constexpr OpRow kAttentionRows[] = {
    {"Attention", {3, 7}, LowerAttention},
    {"CausalConvWithState", {2, 4}, LowerCausalConvWithState},
    {"LinearAttention", {3, 6}, LowerLinearAttention},
    {"RotaryEmbedding", {3, 4}, LowerRotaryEmbedding},
};

}  // namespace

std::span<const OpRow> AttentionRows() { return kAttentionRows; }

}  // namespace weir::onnx
