#include <algorithm>

#include "weir/ops/host/host_rows.h"
#include "weir/ops/host/signals/families.h"

namespace weir::host {
namespace {

struct Transcription {
  bool merges_repeats;
  int64_t blank;
};

Params ParseTranscription(AttrReader& attrs) {
  return Params::Of(
      Transcription{attrs.Get<bool>("merge_repeated"), attrs.Get<int64_t>("blank_index")});
}

Status InferTranscripts(Inference& node) {
  WEIR_ASSIGN_OR_RETURN(const Shape logits, Expect(node, 0, "the logits", Shape::UnknownSizes(3)));
  WEIR_ASSIGN_OR_RETURN(const Shape batch, Expect(node, 1, "the lengths", {logits[1]}));
  node.AddOutput(kInt64, {kAny, 2});
  node.AddOutput(kInt64, {kAny});
  node.AddOutput(kInt64, {2});
  node.AddOutput(node.dtype(0), {batch[0], 1});
  return {};
}

// The best class at each time, without the blanks. The logits are [time, batch, classes].
Status Transcribe(const HostCall& call) {
  const auto [merges_repeats, given] = call.params<Transcription>();
  const int64_t steps = call.shape(0)[0], batch = call.shape(0)[1], classes = call.shape(0)[2],
                blank = given < 0 ? given + classes : given;
  if (blank < 0 || blank >= classes)
    return InvalidArgument("the blank is ", given, ", but there are ", classes, " classes");
  Ints labels, splits = {0};
  for (int64_t row = 0; row < batch; ++row) {
    const int32_t length = call.in<int32_t>(1)[row];
    if (length > steps)
      return InvalidArgument("row ", row, " has the length ", length, ", but there are ",
                             Counted(steps, "step"));
    float& cost = call.out<float>(3)[row] = 0;
    for (int64_t time = 0, last = -1; time < length; ++time) {
      const std::span logits = call.in<float>(0).subspan((time * batch + row) * classes, classes);
      const int64_t best = std::ranges::max_element(logits) - logits.begin();
      cost -= logits[best];
      if (best != blank && (best != last || !merges_repeats)) labels.push_back(best);
      last = best;
    }
    splits.push_back(std::ssize(labels));
  }
  WEIR_RETURN_IF_ERROR(GiveIndices(call, 0, splits));
  WEIR_RETURN_IF_ERROR(call.GiveIntegers(1, labels));
  return call.GiveIntegers(2, Ints{batch, LongestRow(splits)});
}

constexpr OpDef kTranscriptionOps[] = {
    InFloat32(Measured<InferTranscripts, Transcribe>(
        "CTCGreedyDecoder",
        {"inputs: T, sequence_length: int32 -> decoded_indices: int64, decoded_values: int64, "
         "decoded_shape: int64, log_probability: T; merge_repeated: bool = false, blank_index: int "
         "= -1, T: type = float32",
         kFloats - DTypeSet{kFloat64}},
        ParseTranscription)),
};

}  // namespace

std::span<const OpDef> TranscriptionOps() { return kTranscriptionOps; }

}  // namespace weir::host
