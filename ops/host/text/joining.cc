// Ops that make one string of several.

#include <algorithm>

#include "weir/ops/geometry/loop_nest.h"
#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/text/families.h"

namespace weir::host {
namespace {

struct Joint {
  std::string separator;
  bool keep_dims;
};

Params ParseJoint(AttrReader& attrs) {
  return Params::Of(Joint{attrs.Get<std::string>("separator"), attrs.Optional("keep_dims", false)});
}

// Sets `text` to part(0), the separator, part(1) and so on.
Status JoinParts(int64_t count, const auto& part, std::string_view separator,
                 TextAllowance& allowance, std::string& text) {
  text.clear();
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view next = part(i);
    WEIR_RETURN_IF_ERROR(allowance.Add(separator.size() + next.size() + 1));
    if (i > 0) text += separator;
    text += next;
  }
  return {};
}

// A scalar goes with any shape, but nothing else is broadcast.
Result<Shape> JoinedStringsShape(const Inference& node) {
  Shape shape;
  bool may_grow = false;
  for (int i = 0; i < node.num_inputs(); ++i) {
    may_grow |= !node.shape(i).has_rank();
    if (node.shape(i).rank() <= 0) continue;
    WEIR_ASSIGN_OR_RETURN(shape, shape.rank() == 0 ? node.shape(i) : Merge(shape, node.shape(i)));
  }
  return may_grow && shape.rank() == 0 ? Shape::UnknownRank() : shape;
}

Status JoinInputs(const HostCall& call) {
  TextAllowance allowance;
  for (int64_t at = 0; std::string& text : call.out<std::string>(0)) {
    const auto part = [&](int i) -> auto& {
      return call.strings(i)[call.shape(i).rank() == 0 ? 0 : at];
    };
    WEIR_RETURN_IF_ERROR(
        JoinParts(call.num_inputs(), part, call.params<Joint>().separator, allowance, text));
    ++at;
  }
  return {};
}

Result<Shape> JoinedAxesShape(const Inference& node) {
  const Shape& input = node.shape(0);
  if (!input.has_rank() || node.value(1) == nullptr) return Shape::UnknownRank();
  WEIR_ASSIGN_OR_RETURN(const std::vector<bool> joined,
                        MarkAxes(ToIntegers(*node.value(1)), input.rank()));
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!joined[axis] || node.params<Joint>().keep_dims)
      shape.push_back(joined[axis] ? 1 : input[axis]);
  }
  return shape;
}

// The axis that is named first changes fastest.
Status JoinAlongAxes(const HostCall& call) {
  const Shape& shape = call.shape(0);
  const Ints strides = StridesOf(shape);
  Ints joined = ToIntegers(call.input(1)), kept;
  int64_t count = 1;
  for (int64_t& axis : joined)
    count *= shape[static_cast<int>(axis += axis < 0 ? shape.rank() : 0)];
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (std::ranges::count(joined, axis) == 0) kept.push_back(axis);
  }
  const auto offset = [&](const Ints& axes, int64_t position) {
    int64_t sum = 0;
    for (const int64_t axis : axes) {
      sum += position % shape.sizes()[axis] * strides[axis];
      position /= shape.sizes()[axis];
    }
    return sum;
  };
  TextAllowance allowance;
  for (int64_t at = 0; std::string& text : call.out<std::string>(0)) {
    const int64_t first = offset(kept, at++);
    const auto part = [&](int64_t i) -> auto& {
      return call.strings(0)[first + offset(joined, i)];
    };
    WEIR_RETURN_IF_ERROR(JoinParts(count, part, call.params<Joint>().separator, allowance, text));
  }
  return {};
}

Status InferSegmentJoin(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const int64_t count, SizeFrom(node, 2, "the number of segments"));
  const Shape &data = node.shape(0), &ids = node.shape(1);
  const bool ranked = data.has_rank() && ids.has_rank();
  if (ranked && (ids.rank() > data.rank() || !ids.CompatibleWith(AxesOf(data, 0, ids.rank()))))
    return InvalidArgument("the shape of the ids must be the start of the data's");
  node.AddOutput(kString,
                 ranked ? Joined({count}, AxesFrom(data, ids.rank())) : Shape::UnknownRank());
  return {};
}

Status JoinSegments(const HostCall& call) {
  const int64_t count = call.integers(2)[0];
  if (count < 0) return InvalidArgument("the number of segments is ", count);
  const Shape row = AxesFrom(call.shape(0), call.shape(1).rank());
  WEIR_RETURN_IF_ERROR(call.Make(0, Joined({count}, row)));
  const Integers ids = call.integers(1);
  const int64_t width = row.num_elements();
  const std::string& separator = call.params<Joint>().separator;
  std::vector<bool> begun(width == 0 ? 0 : count);
  TextAllowance allowance;
  for (int64_t i = 0; i < ids.size() && width != 0; ++i) {
    if (ids[i] < 0 || ids[i] >= count)
      return InvalidArgument("id ", i, " is ", ids[i], ", not in [0, ", count, ")");
    WEIR_RETURN_IF_ERROR(allowance.Add(width * separator.size()));
    for (int64_t j = 0; j < width; ++j)
      absl::StrAppend(&call.out<std::string>(0)[ids[i] * width + j], begun[ids[i]] ? separator : "",
                      call.strings(0)[i * width + j]);
    begun[ids[i]] = true;
  }
  return {};
}

struct Grams {
  std::string separator;
  Ints widths;
  std::string left;
  std::string right;
  int64_t padding;  // Negative for as much as a width allows.
  bool keeps_short_rows;

  int64_t PaddingFor(int64_t width) const {
    return padding < 0 ? width - 1 : std::min(padding, width - 1);
  }

  // Calls visit(width, padding, count) for each kind of gram in a row of `length` tokens.
  void ForEachKind(int64_t length, const auto& visit) const {
    bool any = false;
    for (const int64_t width : widths) {
      const int64_t count = length + 2 * PaddingFor(width) - width + 1;
      if (count > 0) visit(width, PaddingFor(width), count);
      any |= count > 0;
    }
    const int64_t pad = std::max<int64_t>(padding, 0);
    if (!any && keeps_short_rows && length > 0) visit(length + 2 * pad, pad, 1);
  }
};

Params ParseGrams(AttrReader& attrs) {
  Grams grams = {attrs.Get<std::string>("separator"),  attrs.Get<Ints>("ngram_widths"),
                 attrs.Get<std::string>("left_pad"),   attrs.Get<std::string>("right_pad"),
                 ParseAtLeast(attrs, "pad_width", -1), attrs.Get<bool>("preserve_short_sequences")};
  if (std::ranges::any_of(
          grams.widths, [](int64_t width) { return width < 1 || !std::in_range<int32_t>(width); }))
    attrs.Fail("ngram_widths", "must be in [1, 2^31)");
  return Params::Of(std::move(grams));
}

Status InferGrams(Inference& node) {
  WEIR_RETURN_IF_ERROR(Expect(node, 0, "the tokens", {kAny}).status());
  WEIR_ASSIGN_OR_RETURN(const Shape splits, Expect(node, 1, "the row splits", {kAny}));
  node.AddOutput(kString, {kAny});
  node.AddOutput(node.dtype(1), splits);
  return {};
}

Status MakeGrams(const HostCall& call) {
  const auto& grams = call.params<Grams>();
  const std::span tokens = call.strings(0);
  const Integers splits = call.integers(1);
  if (splits.size() != 0) WEIR_RETURN_IF_ERROR(CheckSplits(splits, std::ssize(tokens)));
  const int64_t rows = tokens.empty() ? 0 : splits.size() - 1;
  Ints ends(splits.size());
  for (int64_t row = 0; row < rows; ++row) {
    ends[row + 1] = ends[row];
    grams.ForEachKind(splits[row + 1] - splits[row],
                      [&](int64_t, int64_t, int64_t count) { ends[row + 1] += count; });
    WEIR_RETURN_IF_ERROR(CheckTensor(kString, {ends[row + 1]}));
  }
  WEIR_RETURN_IF_ERROR(call.Make(0, {ends.empty() ? 0 : ends.back()}));
  std::string* to = call.out<std::string>(0).data();
  TextAllowance allowance;
  Status status;
  for (int64_t row = 0; row < rows; ++row) {
    grams.ForEachKind(
        splits[row + 1] - splits[row], [&](int64_t width, int64_t padding, int64_t count) {
          for (int64_t first = splits[row] - padding; count-- > 0 && status.ok(); ++first) {
            const auto part = [&](int64_t i) -> auto& {
              return first + i < splits[row]       ? grams.left
                     : first + i < splits[row + 1] ? tokens[first + i]
                                                   : grams.right;
            };
            status = JoinParts(width, part, grams.separator, allowance, *to++);
          }
        });
  }
  return status.ok() ? call.GiveIntegers(1, ends) : status;
}

constexpr OpDef kJoiningOps[] = {
    Computed<InferWithShape<JoinedAxesShape>, JoinAlongAxes>(
        "ReduceJoin",
        "inputs: string, reduction_indices: int32 -> output: string; keep_dims: bool = false, "
        "separator: string = ''",
        ParseJoint, {1, 1}),
    Computed<InferWithShape<JoinedStringsShape>, JoinInputs>(
        "StringJoin", "inputs: string*N -> output: string; separator: string = ''", ParseJoint),
    Measured<InferGrams, MakeGrams>(
        "StringNGrams",
        "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits; separator: "
        "string, ngram_widths: [int], left_pad: string, right_pad: string, pad_width: int, "
        "preserve_short_sequences: bool, Tsplits: type = int64",
        ParseGrams),
    Measured<InferSegmentJoin, JoinSegments>(
        "UnsortedSegmentJoin",
        "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string; "
        "separator: string = '', Tnumsegments: type = int32",
        ParseJoint, {2, 2}),
};

}  // namespace

std::span<const OpDef> JoiningOps() { return kJoiningOps; }

Output JoinStrings(const Output& a, const Output& b) {
  return AddNode(OpNamed(kJoiningOps, "StringJoin"), {a, b}, {{"N", int64_t{2}}});
}

}  // namespace weir::host
