#include "weir/ops/fused/cache.h"
#include "weir/ops/gather.h"
#include "weir/ops/rewrites/match.h"
#include "weir/ops/rewrites/stateful/rules.h"

namespace weir {

Edit LeaveTableInFile(const Node& node, const Uses& /*uses*/) {
  constexpr int64_t kLeastBytes = 32 << 20;
  if (!node.Is("GatherV2") || node.params.as<GatherOptions>().batch_axes != 0) return {};
  const ConstantPtr& table = node.inputs[0].constant();
  if (table == nullptr || !table->part_reader() ||
      table->shape().num_elements() * SizeOf(table->dtype()) < kLeastBytes ||
      IntegersOf(node.inputs[2]) != std::vector<int64_t>{0}) {
    return {};
  }
  return {GatherFromFile(node.input(0), node.input(1))};
}

}  // namespace weir
