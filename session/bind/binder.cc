#include "weir/session/bind/binder.h"

#include "weir/core/errors.h"
#include "weir/session/runtime/key.h"

namespace weir {
namespace {

constexpr size_t kBindingsPerSegment = 32;
constexpr size_t kKernelsPerGroup = 64;

}  // namespace

Binder::Binder(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      bindings_(program_->runtime->cache(), kBindingsPerSegment * program_->segments.size()),
      kernels_(program_->runtime->cache(),
               kKernelsPerGroup *
                   program_->CountGroups(0, static_cast<int>(program_->instructions.size()))) {
  for (const Program::Segment& segment : program_->segments) {
    for (const Program::HostStep& step : segment.host_steps) {
      for (const Program::Callee& callee : step.callees) {
        if (callee.program) callees_[&callee] = std::make_shared<Binder>(callee.program);
      }
    }
  }
}

void Binder::MakeKey(int segment, std::span<const Tensor> ports, std::string& key) const {
  key.clear();
  AppendToKey(key, segment);
  for (const auto& [value, read] : program_->segments[segment].incoming) {
    const Tensor& tensor = ports[program_->values[value].port];
    AppendToKey(key, int64_t{tensor.shape().rank()} << 16 |
                         static_cast<int64_t>(tensor.dtype()) << 8 |
                         static_cast<int64_t>(tensor.device()));
    AppendToKey(key, tensor.shape().sizes());
    if (read && tensor.ok())
      key.append(static_cast<const char*>(tensor.data()), tensor.num_bytes());
  }
}

Result<std::shared_ptr<const Binding>> Binder::Bind(int segment, std::span<const Tensor> ports,
                                                    std::string_view key, bool with_flops) {
  const auto make = [&] {
    const BudgetScope own_folding(program_->runtime->budget());
    return BindSegment(*program_, segment, ports, kernels_, with_flops);
  };
  if (!with_flops) return bindings_.Get<Binding>(key, make);
  WEIR_ASSIGN_OR_RETURN(Binding binding, make());
  return std::make_shared<const Binding>(std::move(binding));
}

}  // namespace weir
