// Loops and lists, for the lowerings that repeat something as often as a run decides.

#ifndef WEIR_FORMATS_ONNX_OPS_CONTROL_H_
#define WEIR_FORMATS_ONNX_OPS_CONTROL_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weir/formats/onnx/ops/call.h"
#include "weir/ops/list.h"

namespace weir::onnx {

// Notes what is known of `list`, and returns it.
Output Described(const Call& call, const Output& list, Sequence sequence);

// What has been noted of `list`. It is an error if that is no list.
Result<Sequence> SequenceOf(const Call& call, const Output& list);

// What holds for a value that is either of these.
Sequence Either(const Sequence& a, const Sequence& b);

// Describes each list among the `outputs` of an If or a Case, given the results of its branches.
Status DescribeAsEither(const Call& call, std::span<const Output> outputs,
                        std::span<const Outputs> branches);

ItemType ItemTypeOf(const Sequence& sequence);

// What one iteration hands to the next, and what it adds to each of the loop's lists.
struct Iteration {
  std::vector<Output> state;
  std::vector<Output> items;
  std::optional<Output> proceed;  // A scalar bool. It may be left out if it is always true.
};

// The state after the last iteration, and then the lists.
//
// `step` is given the scalar int64 index, which stays below `count`. It may be called several
// times, until it is clear which of the state's sizes change. `start` is the first `proceed`.
Lowered Iterate(
    const Call& call, const Output& count, const std::vector<Output>& initial,
    absl::FunctionRef<Result<Iteration>(const Output& index, const std::vector<Output>& state)>
        step,
    const std::optional<Output>& start = std::nullopt);

// The items of a list along a new first axis. If there are none, `declared` gives the sizes that
// they would have had, and any that are still unknown are 0.
Output Stacked(const Call& call, const Output& list, const Shape& declared = Shape::UnknownRank());

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_CONTROL_H_
